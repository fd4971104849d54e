"""Uses the profiler module that is named, Paddle's or profd's, and prints what happened as JSON."""

import collections
import contextlib
import importlib
import io
import itertools
import json
import os
import sys
import timeit
import warnings
from unittest import mock

import numpy as np
import paddle

profiler = importlib.import_module(sys.argv[1])
State, Target, View = profiler.ProfilerState, profiler.ProfilerTarget, profiler.SummaryView


class Points(paddle.io.Dataset):
    def __len__(self):
        return 200

    def __getitem__(self, index):
        return np.ones(8, "float32")


model = paddle.nn.Sequential(paddle.nn.Linear(8, 6), paddle.nn.ReLU(), paddle.nn.Linear(6, 1))
optimizer = paddle.optimizer.Adam(parameters=model.parameters())


@profiler.RecordEvent("decorated")
def train(batch):
    with profiler.RecordEvent("a memcpy"):
        batch = batch.clone()
    with profiler.RecordEvent("exchange allreduce", profiler.TracerEventType.PythonOp):
        loss = model(batch).mean()
    event = profiler.RecordEvent("begun")
    event.begin()
    loss.backward()
    event.end()
    optimizer.step()
    optimizer.clear_grad()
    paddle.broadcast_tensors([batch, batch])  # which Paddle's tables take for communication


def printed(function, *values, **keywords):
    with contextlib.redirect_stdout(io.StringIO()) as output:
        function(*values, **keywords)
    return output.getvalue()


def names(node):
    for child in node.children_node:
        yield child.name
        yield from names(child)


def counts(result):
    return collections.Counter(name for root in result.get_data().values() for name in names(root))


def state(prof):
    return prof.step_num, prof.previous_state.name, prof.current_state.name


def run(steps, **options):
    """Returns the profiler, and its states, callbacks and warnings."""
    log = []

    def ready(prof):
        steps = sorted(name for name in counts(prof.profiler_result) if name.startswith("ProfileStep"))
        log.append(["ready", state(prof), steps])

    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        prof = profiler.Profiler(**{"on_trace_ready": ready, **options})
        log.append(["made", state(prof), len(warned)])
        with prof:
            for batch in itertools.islice(loader, steps):
                train(batch)
                prof.step(4)
                log.append(["step", state(prof), len(warned)])
    log.append(["stopped", state(prof), len(warned), sorted(target.name for target in prof.targets)])
    return prof, log


def schedules():
    improper = [State.READY, State.CLOSED, State.RECORD, State.CLOSED, State.RECORD_AND_RETURN, State.READY]
    cases = {
        "cycles": (
            9,
            {"scheduler": profiler.make_scheduler(closed=1, ready=1, record=2, repeat=2, skip_first=1)},
        ),
        "range": (4, {"scheduler": (1, 3), "targets": [Target.CPU]}),
        "range from zero": (3, {"scheduler": [-1, 2]}),
        "none": (2, {}),
        "every step": (2, {"scheduler": lambda step: State.RECORD_AND_RETURN}),
        "improper": (5, {"scheduler": improper.__getitem__}),
        "timer only": (2, {"timer_only": True, "on_trace_ready": None}),
    }
    return {name: run(steps, **options)[1] for name, (steps, options) in cases.items()}


def resumed():
    seen = []
    prof = profiler.Profiler(
        scheduler=profiler.make_scheduler(closed=1, ready=1, record=1),
        on_trace_ready=lambda prof: seen.append(
            [name for name in counts(prof.profiler_result) if "Step#" in name]
        ),
    )
    for skipped in 0, 30:
        with prof:
            prof.step_num += skipped
            for _ in range(3):
                prof.step()
    return seen


def files():
    run(2, scheduler=(1, 2), on_trace_ready=None)
    run(2, scheduler=(1, 2), on_trace_ready=profiler.export_chrome_tracing("json", "worker"))
    run(2, scheduler=(1, 2), on_trace_ready=profiler.export_protobuf("pb"))
    return {folder: os.listdir(folder) for folder in ("profiler_log", "json", "pb")}


def tables():
    prof, _ = run(4, scheduler=(1, 4), profile_memory=True, with_flops=True)
    whole = printed(prof.summary)
    prof.with_flops = False
    prof.export("export.pb", "pb")
    return {
        "counts": counts(prof.profiler_result),
        "extra": sorted(prof.profiler_result.get_extra_info()),
        "whole": whole,
        "threads": printed(
            prof.summary, profiler.SortedKeys.CPUMin, False, True, "ns", [View.OperatorView, View.UDFView]
        ),
        "one": printed(prof.summary, time_unit="s", views=View.ModelView),
    }


def stopped_while_recording():
    return printed(run(2)[0].summary, views=[View.OverView, View.ModelView, View.UDFView])


def timer(samples):
    """On a clock by which step N takes N seconds, and loading a quarter of one."""
    now, infos = 0, []

    def load(*_):
        nonlocal now
        now += 0.25

    with mock.patch.object(timeit, "default_timer", lambda: now):
        prof = profiler.Profiler(timer_only=True)
        prof.start()
        for step in range(1, 15):
            clock = paddle.profiler.timer.benchmark()
            clock.before_reader(), load(), clock.after_reader()
            now += step - 0.25
            prof.step(samples)
            infos += [prof.step_info("images"), prof.step_info()] if step % 7 == 0 else []
        return infos, printed(prof.stop)


def missing_targets():
    return run(0, targets=[Target.CPU, Target.GPU, Target.XPU])[1][-1]


def refusals():
    def outcome(function, *values, **keywords):
        with warnings.catch_warnings(record=True) as warned:
            warnings.simplefilter("always")
            try:
                printed(function, *values, **keywords)
            except Exception as error:
                return f"{type(error).__name__}: {error}"
        return " ".join(str(each.message) for each in warned)

    def started(again=False, **options):
        with profiler.Profiler(on_trace_ready=id, **options) as prof:
            if again:
                prof.start()

    prof, idle = run(1)[0], profiler.Profiler()
    return {
        "format": outcome(prof.export, "x", "yaml"),
        "path": outcome(prof.export),
        "unit": outcome(prof.summary, time_unit="h"),
        "sort": outcome(prof.summary, "CPUTotal"),
        "views": outcome(prof.summary, views=["OverView"]),
        "early export": outcome(idle.export, "x"),
        "early summary": outcome(idle.summary),
        "early step": outcome(idle.step),
        "early step_info": outcome(idle.step_info),
        "scheduler": outcome(profiler.Profiler, scheduler=3),
        "range": outcome(profiler.Profiler, scheduler=(3, 3)),
        "state": outcome(profiler.Profiler, scheduler=lambda step: 2),
        "targets": outcome(profiler.Profiler, targets=["cpu"]),
        "timer only": outcome(profiler.Profiler, timer_only=True, record_shapes=True),
        "types alone": outcome(profiler.Profiler, targets=[Target.CPU], custom_device_types=["npu"]),
        "custom device": outcome(started, targets=[Target.CPU, Target.CUSTOM_DEVICE]),
        "second start": outcome(started, again=True),
        "device type": outcome(started, custom_device_types=["npu"]),
    }


loader = iter(paddle.io.DataLoader(Points(), batch_size=4))
train(next(loader))  # the first update also makes the optimizer's state
report = {part.__name__: part() for part in (schedules, resumed, files, tables, missing_targets)}
report["tables"]["open"] = stopped_while_recording()
report["timer"] = [timer(28), timer(None)]
if profiler is not paddle.profiler:
    report["refusals"] = refusals()
print(json.dumps(report))
