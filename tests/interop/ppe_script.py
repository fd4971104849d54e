"""Uses the profiler of pytorch-pfn-extras and prints what it saw: `ppe_script.py MODULE FOLDER`."""

import contextlib
import importlib
import inspect
import json
import sys
import threading
import time
from pathlib import Path

import pytorch_pfn_extras as extras
import torch

profiler = importlib.import_module(sys.argv[1])
folder = Path(sys.argv[2])
seen = {}


def counts(timers):
    timers.synchronize()
    with timers.summary(clear=True) as (statistics, _):
        return {tag: state["_n"] for tag, state in statistics.state_dict().items()}


def error_of(action):
    try:
        action()
    except Exception as error:
        return type(error).__name__
    return None


def values():
    timers = profiler.TimeSummary(max_queue_size=10)
    for tag, value in [("b", 10), ("a", 0.5), ("b", 5), ("b", 15)]:
        timers.add(tag, value)
    timers.finalize()
    with timers.summary(clear=True) as (statistics, extremes):
        other = type(statistics)()
        other.load_state_dict(statistics.state_dict())
        other.add({"b": (20, 2), "c": torch.tensor(4.0), "d": lambda: 3, "e": [1, 2]})
        tables = [statistics.compute_mean(), statistics.make_statistics(), extremes]
        tables += [(statistics + other).make_statistics(), *other.state_dict().values()]
        rows = [[[key, round(float(value), 9)] for key, value in table.items()] for table in tables]
    with timers.summary() as (statistics, extremes):
        return [rows, statistics.make_statistics(), extremes]


def reports():
    timers = profiler.TimeSummary()
    with contextlib.suppress(KeyError), timers.report("raises"):
        raise KeyError
    with timers.report("twice") as report:
        report.complete()
    with timers.report("never") as report:
        report.defer()
    with timers.report("deferred", use_cuda=False) as report:
        report.defer()
    timers.report("decorated")(dict)()
    before = counts(timers)
    report.complete()
    timers.complete_report("given", False, None, time.time() - 3600)
    timers.synchronize()
    with timers.summary() as (statistics, _):
        hours = round(statistics.compute_mean()["given"] / 3600)
    return [before, counts(timers), hours]


def workers():
    timers = profiler.TimeSummary()

    def collate(batch):
        with timers.report("collate"):
            return batch

    list(torch.utils.data.DataLoader(range(12), 2, collate_fn=collate, num_workers=2))
    return counts(timers)


def errors():
    idle = profiler.TimeSummary(auto_init=False)
    in_worker = torch.utils.data.DataLoader([0], collate_fn=lambda _: idle.initialize(), num_workers=1)
    return [
        error_of(lambda: idle.add("x", 1)),
        error_of(lambda: list(in_worker)),
        error_of(lambda: profiler.TimeSummary(10)),
        torch.cuda.is_available() or error_of(lambda: idle.report("x", use_cuda=True).__enter__()),
    ]


def threads():
    summaries = [profiler.get_time_summary(), profiler.get_time_summary()]
    thread = threading.Thread(target=lambda: summaries.append(profiler.get_time_summary()))
    thread.start()
    thread.join()
    return [summary is summaries[0] for summary in summaries]


def record_all(**options):
    with profiler.record("block", "metric", **options), profiler.record(None, **options) as report:
        report.defer()
    report.complete()
    profiler.record_function(None, **options)(record_all.__repr__)()
    list(profiler.record_iterable("joined", "ab", **options))
    list(profiler.record_iterable(None, "ab", divide_metric=True, **options))
    return counts(profiler.get_time_summary())


def ranges():
    with torch.profiler.profile() as session:
        seen["samples"] = record_all()
    return [event.name for event in session.events()]


def tracer():
    seen["samples when disabled"] = record_all(enable=False, trace=True)
    writer = extras.writing.SimpleWriter(out_dir=str(folder))
    profiler.get_tracer().initialize_writer("trace.json", writer)
    profiler.get_tracer().flush("trace.json", writer)
    return [event["name"] for event in profiler.load_chrome_trace_as_json(str(folder / "trace.json"))]


def extension():
    manager = extras.training.ExtensionsManager({}, {}, 2, iters_per_epoch=2, out_dir=str(folder))
    manager.extend(getattr(profiler, "ProfileReport", extras.training.extensions.ProfileReport)())
    while not manager.stop_trigger:
        with manager.run_iteration():
            profiler.get_time_summary().add("iteration time", manager.iteration)
    return [{**line, "elapsed_time": 0} for line in json.loads((folder / "log").read_text())]


def signatures():
    methods = ["report", "add", "complete_report", "summary", "synchronize", "initialize", "finalize"]
    functions = [profiler.TimeSummary, profiler.record, profiler.record_function, profiler.record_iterable]
    functions += [getattr(profiler.TimeSummary(), method) for method in methods]
    return [
        [
            [each.name, each.kind, repr(each.default)]
            for each in inspect.signature(function).parameters.values()
        ]
        for function in functions
    ]


for part in (values, reports, workers, errors, threads, ranges, tracer, extension, signatures):
    seen[part.__name__] = part()
print(json.dumps(seen))
