"""Runs one script under torch.profiler and under profd.compat.torch, and prints what each gave."""

import copy
import functools
import gzip
import inspect
import json
import os
import pickle
import re
import shutil
import socket
import sys
import unittest.mock
import warnings
from fractions import Fraction
from pathlib import Path

import torch
import torch.profiler
from torch import nn
from torch._C._profiler import _RecordFunctionFast
from torch.autograd.profiler_util import EventList, MemRecordsAcc
from torch.utils.data.datapipes.iter import IterableWrapper

import profd.compat.torch

AVERAGE = "key count input_shapes flops is_user_annotation is_async node_id is_legacy overload_name stack"
MEMORY = "cpu_memory_usage self_cpu_memory_usage device_memory_usage self_device_time_total"
EVENT = "name trace_name input_shapes concrete_inputs input_dtypes flops is_user_annotation thread scope"


def mend_rounding_of_memory_records():
    """Older releases round an operator's edges to 256 ns, in a float of microseconds. In about one run of
    thirty, that gives an allocation to the wrong operator."""
    in_microseconds = MemRecordsAcc.in_interval
    if "start_us" not in inspect.signature(in_microseconds).parameters:
        return

    def in_exact_interval(records, _start_us, _end_us):
        event = sys._getframe(1).f_locals["kineto_event"]
        return in_microseconds(records, Fraction(event.start_ns(), 1000), Fraction(event.end_ns(), 1000))

    MemRecordsAcc.in_interval = in_exact_interval


def trainer(api):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Conv2d(4, 6, 3, groups=2), nn.ReLU(), nn.Flatten(), nn.Linear(216, 5))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    data = torch.utils.data.TensorDataset(torch.randn(64, 4, 8, 8), torch.randint(5, [64]))
    batches = iter(torch.utils.data.DataLoader(data, batch_size=2))

    @api.record_function("loss")
    def loss_of(inputs, labels):
        return nn.functional.cross_entropy(model(inputs), labels)

    def train():
        loss = loss_of(*next(batches))
        with api.record_function("update"):
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()

    train()
    return train


def known_to(function, **options):
    """Those of the options that this PyTorch has."""
    return {name: value for name, value in options.items() if name in inspect.signature(function).parameters}


@functools.cache
def real_attributes():
    """By class, those that this PyTorch's own events and averages have."""
    with torch.profiler.profile() as prof:
        torch.ones(1)
    return {type(item): dir(item) for item in (prof.events()[0], prof.key_averages()[0])}


def fields(items, names):
    return [
        {name: getattr(item, name) for name in names.split() if name in real_attributes()[type(item)]}
        for item in items
    ]


def counts(prof):
    return {row.key: row.count for row in prof.key_averages()}


def layout(table):
    """Without the times, which differ, but with the place of every column."""
    return re.sub(r" *[\d.]+(%|us|ms|s)(?= |$)", lambda cell: "#" * len(cell[0]), table.rpartition(":")[0])


def run(prof, train, steps):
    actions = [prof.current_action.name]
    with prof:
        for _ in range(steps):
            train()
            prof.step()
            actions.append(prof.current_action.name)
    return [*actions, prof.current_action.name, prof.step_num]


def schedules(api, folder):
    none, warm, record, save = list(api.ProfilerAction)[:4]
    seen = []
    for schedule in (
        api.schedule(wait=1, warmup=1, active=3, repeat=2),
        api.schedule(wait=2, warmup=0, active=2, skip_first=1, **known_to(api.schedule, skip_first_wait=1)),
        api.schedule(wait=0, warmup=0, active=5),
        lambda step: [none, warm, none, record, none, save, save, warm, record, record, record, save, warm][
            step
        ],
        None,
    ):

        def ready(prof):
            steps = [event.trace_name for event in prof.events() if event.name == "ProfilerStep*"]
            seen.append([prof.step_num, prof.current_action.name, steps, counts(prof)])

        seen.append(run(api.profile(schedule=schedule, on_trace_ready=ready), trainer(api), 12))
    return seen


def tables(api, folder):
    schedule = api.schedule(wait=0, warmup=1, active=2, repeat=1)
    prof = api.profile(schedule=schedule, record_shapes=True, profile_memory=True, with_flops=True)
    run(prof, trainer(api), 4)
    plain, by_shape = prof.key_averages(), prof.key_averages(group_by_input_shape=True)
    return {
        "plain": fields(plain, f"{AVERAGE} {MEMORY}"),
        "by shape": fields(by_shape, f"{AVERAGE} {MEMORY}"),
        "total": fields([plain.total_average()], "key count flops"),
        "layouts": [
            layout(table).splitlines()
            for table in (
                plain.table(),
                str(by_shape),
                plain.table(sort_by="count", row_limit=7, header="Mine", max_name_column_width=20),
                plain.table(
                    sort_by="self_cpu_memory_usage", row_limit=-1, **known_to(EventList.table, time_unit="ms")
                ),
                plain.table(sort_by="cuda_time_total", top_level_events_only=True),
            )
        ],
    }


def events(api, folder):
    train = trainer(api)
    with api.profile(record_shapes=True, profile_memory=True, with_flops=True) as prof:
        train()
    listed = prof.events()
    tree = [[event.cpu_parent and event.cpu_parent.name, len(event.cpu_children)] for event in listed]
    described = [
        {key: value for key, value in each.items() if value} for each in fields(listed, f"{EVENT} {MEMORY}")
    ]
    return {"events": described, "tree": tree}


def accumulation(api, folder):
    prof = api.profile(schedule=api.schedule(wait=1, warmup=1, active=2), acc_events=True)
    run(prof, trainer(api), 9)
    return counts(prof), len(prof.events())


def toggling(api, folder):
    with api.profile() as prof:
        torch.ones(1)
        prof.toggle_collection_dynamic(False, [api.ProfilerActivity.CPU])
        torch.zeros(1)
        prof.toggle_collection_dynamic(True, [api.ProfilerActivity.CPU])
        torch.eye(1)
    return counts(prof)


def restart(api, folder):
    train, seen = trainer(api), []
    prof = api.profile(
        schedule=api.schedule(wait=1, warmup=1, active=2), on_trace_ready=lambda p: seen.append(counts(p))
    )
    for _ in range(5):  # with no start()
        train()
        prof.step()
    prof.stop()
    return seen, run(prof, train, 2)


def resuming(api, folder):
    """As torchtitan does after loading a checkpoint."""
    seen = []

    def ready(prof):
        seen.append([prof.step_num, [each.trace_name for each in prof.events() if "Step" in each.name]])

    prof = api.profile(schedule=api.schedule(wait=2, warmup=1, active=2), on_trace_ready=ready)
    with prof:
        prof.start()  # a common slip, which the original allows while it waits
        prof.step_num = 1000
        for _ in range(6):
            prof.step()
    return seen, prof.step_num


def renumbering(api, folder):
    """As Lightning does: its schedule keeps a count of its own, and it sets the handler late."""
    asked, seen = [], []
    plan = api.schedule(wait=1, warmup=1, active=2)
    with api.profile(schedule=lambda step: asked.append(step) or plan(len(asked) - 1)) as prof:
        for _ in range(5):
            prof.on_trace_ready = lambda prof: seen.append(counts(prof))
            prof.step_num = 0
            torch.ones(1)
            prof.step()
    return asked, seen


def by_hand(api, folder):
    seen = []
    prof = api.profile(on_trace_ready=seen.append, experimental_config=api._ExperimentalConfig())
    for make in torch.ones, torch.eye:
        prof.prepare_trace()
        torch.rand(1)
        prof.start_trace()
        make(1)
        prof.stop_trace()
        seen.append(counts(prof))
    inner = prof.profiler
    return seen, layout(inner.table()), inner.self_cpu_time_total > 0


def short(api, folder):
    with api.profile(schedule=api.schedule(wait=1, warmup=2, active=2)) as prof:
        prof.step()
    prof.export_chrome_trace(str(folder / "empty.json.gz"))
    spans = [each for each in read(folder / "empty.json.gz")["traceEvents"] if each.get("cat") == "cpu_op"]
    return len(prof.events()), prof.key_averages().table(), spans


def copies(api, folder):
    seen = []
    fresh, label = api.profile(record_shapes=True), api.record_function("label", "why")
    for make in copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value)):
        with make(fresh) as prof, make(label):
            torch.ones(2)
        seen.append([counts(prof), prof.events()[1].input_shapes, fresh.profiler, make(label).args])
    with fresh:
        copy.deepcopy({"held by a model": fresh})
        torch.eye(1)
    return seen, counts(fresh), counts(copy.copy(fresh))


def attributes(api, folder):
    """Each window goes by the options of its own time."""
    seen = []

    def ready(prof):
        rows = prof.key_averages(group_by_input_shape=True)
        seen.append([[row.key, row.input_shapes, row.cpu_memory_usage] for row in rows])
        prof.profile_memory = True

    prof, label = api.profile(), api.record_function("old name")
    prof.schedule, prof.record_steps = api.schedule(wait=0, warmup=1, active=1), True
    prof.on_trace_ready, prof.record_shapes, label.name = ready, True, "new name"
    with prof:
        for _ in range(4):
            with label:
                kept = torch.ones(2).neg()
            del kept
            prof.step()
    return seen


def guarded(api, folder):
    def flags():
        return [torch.autograd._profiler_enabled(), torch.autograd.profiler._is_profiler_enabled]

    seen = []
    with api.profile(schedule=api.schedule(wait=1, warmup=0, active=1, repeat=1), record_shapes=True) as prof:
        for _ in range(3):
            seen.append(flags())
            list(IterableWrapper(range(4)).map(abs))
            with _RecordFunctionFast("kernel", [torch.ones(2, 3)], {"stream": 7}):
                pass
            prof.step()
    (kernel,) = (each for each in prof.events() if each.name == "kernel")
    return seen, flags(), counts(prof), kernel.input_shapes, kernel.is_user_annotation


def compiled(api, folder):
    function = torch.compile(lambda x: x.sin().sum(), backend="aot_eager")
    function(torch.ones(2))
    with api.profile() as prof:
        function(torch.ones(2))
    return counts(prof)


def from_environment(api, folder):
    with unittest.mock.patch.dict(os.environ, ENABLE_PYTORCH_EXECUTION_TRACE="1"), api.profile() as prof:
        torch.ones(1)
    if not prof.execution_trace_observer:
        return "this version has no such variable"
    path = Path(shutil.move(prof.execution_trace_observer.get_output_file_path(), folder))
    return sorted(node["name"] for node in read(path)["nodes"] if "aten::" in node["name"])


def categories(api, folder):
    """What is alive at the end, by category, and the largest activation."""
    model = nn.Sequential(nn.Linear(37, 41), nn.Tanh(), nn.Linear(41, 3))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    with api.profile(record_shapes=True, profile_memory=True, with_stack=True) as prof:
        for _ in range(2):
            optimizer.zero_grad()
            inputs = torch.ones(50, 37)
            model(inputs).sum().backward()
            optimizer.step()
    prof.export_memory_timeline(str(folder / "sizes.json"), "cpu")
    prof.export_memory_timeline(str(folder / "changes.raw.json.gz"), "cpu")
    activations = [size for _, _, size, category in read(folder / "changes.raw.json.gz") if category == 4]
    return read(folder / "sizes.json")[1][-1], max(activations)


def failure(api, folder):
    train, seen = trainer(api), []
    schedule = api.schedule(wait=0, warmup=1, active=5)
    try:
        with api.profile(schedule=schedule, on_trace_ready=lambda prof: seen.append(counts(prof))) as prof:
            prof.step()
            train()
            with api.record_function("fails"):
                raise KeyError("on purpose")
    except KeyError:
        return seen


def files(api, folder):
    schedule = api.schedule(wait=0, warmup=1, active=1, repeat=2)
    for name, options in {"plain": {}, "named": {"worker_name": "me", "use_gzip": True}}.items():
        handler = api.tensorboard_trace_handler(str(folder / name / "deep"), **options)
        run(api.profile(schedule=schedule, on_trace_ready=handler), trainer(api), 5)
    found = []
    for path in sorted(folder.rglob("*.json*")):
        name = re.sub(r"\.\d{19}\.", ".TIME.", str(path.relative_to(folder)))
        steps = [
            each["name"] for each in read(path)["traceEvents"] if each["name"].startswith("ProfilerStep")
        ]
        found.append([name.replace(f"{socket.gethostname()}_{os.getpid()}", "HOST_PID"), steps])
    return found


def read(path):
    return json.loads(gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes())


def metadata(api, folder):
    naming = known_to(torch.profiler.profile, custom_trace_id_callback=lambda: "my id")
    prof = api.profile(record_shapes=True, **naming)
    prof.preset_metadata_json("early", "[1, 2]")
    with prof:
        prof.add_metadata("text", "some é")
        prof.add_metadata_json("config", '{"lr": 0.5, "deep": {"on": true}}')
        torch.ones(1)
    prof.export_chrome_trace(str(folder / "first.json.gz"))
    with api.profile() as other:
        torch.ones(1)
    other.export_chrome_trace(str(folder / "second.json"))
    first, second = read(folder / "first.json.gz"), read(folder / "second.json")
    keys = ("early", "text", "config", "record_shapes")
    ids = [first["trace_id"], prof.get_trace_id()] if naming else None
    return [first[key] for key in keys], [key in second for key in keys], ids


def stacks(api, folder):
    def outer():
        return torch.relu(torch.ones(300, 300))

    verbose = torch._C._profiler._ExperimentalConfig(verbose=True)
    with api.profile(with_stack=True, experimental_config=verbose) as prof:
        outer()
    prof.export_stacks(str(folder / "stacks"))
    lines = {
        line.rpartition(" ")[0].rpartition("_outer;")[2]
        for line in (folder / "stacks").open()
        if "_outer;" in line
    }
    rows = prof.key_averages(group_by_stack_n=2)
    return {
        "lines": sorted(re.sub("_of_type_object_at_0x[0-9a-f]+", "", line) for line in lines),
        "rows": {
            row.key: [re.sub(" of type object at 0x[0-9a-f]+|.*/", "", each) for each in row.stack]
            for row in rows
            if "aten::" in row.key
        },
        "column": "Source Location" in rows.table(),
    }


def observer(api, folder):
    watcher = api.ExecutionTraceObserver().register_callback(str(folder / "trace.json"))
    schedule = api.schedule(wait=1, warmup=1, active=1, repeat=1)
    with api.profile(schedule=schedule, execution_trace_observer=watcher) as prof:
        for make in (torch.ones, torch.zeros, torch.eye, torch.rand):
            make(1)
            prof.step()
    return sorted({node["name"] for node in read(folder / "trace.json")["nodes"] if "aten::" in node["name"]})


def refusals(api, folder):
    def raised(action):
        try:
            action()
        except Exception as error:
            return type(error).__name__

    with api.profile() as prof:
        torch.ones(1)
    # Older versions fail on these only once they start.
    wrong = [{"activities": []}, {"activities": [api.ProfilerActivity.CPU, "cpu"]}]
    wrong = [each for each in wrong if raised(functools.partial(torch.profiler.profile, **each))]
    return [
        *(raised(functools.partial(api.profile, **each)) for each in wrong),
        raised(lambda: api.profile(schedule=lambda step: api.ProfilerAction.DEVICE_STOPPED)),
        raised(lambda: api.profile(no_such_option=1)),
        raised(lambda: api.schedule(wait=0, warmup=1, active=0)),
        raised(lambda: prof.key_averages().table(sort_by="nothing")),
        raised(lambda: prof.export_stacks(str(folder / "stacks"))),
        raised(lambda: prof.export_memory_timeline(str(folder / "memory.json"))),
    ]


def timeline(api, folder):
    with api.profile(record_shapes=True, profile_memory=True, with_stack=True) as prof:
        kept = torch.ones(100_000) + torch.ones(100_000)
    prof.export_memory_timeline(str(folder / "sizes.json"))
    prof.export_memory_timeline(str(folder / "changes.raw.json.gz"))
    times, sizes = read(folder / "sizes.json")
    changes = [change[1:] for change in read(folder / "changes.raw.json.gz")]
    return len(times) == len(sizes), max(sizes, key=sum), sizes[-1], changes, kept.nbytes


def mixtures(api):
    for name, make, handler in (
        ("native", api.profile, profd.export_handler),
        ("theirs", api.profile, torch.profiler.tensorboard_trace_handler),
        ("ours", torch.profiler.profile, api.tensorboard_trace_handler),
    ):
        with make(on_trace_ready=handler(f"mixed/{name}", worker_name="w")):
            torch.ones(1)
    with api.profile(profile_memory=True) as prof:
        torch.ones(1)
    prof.export_memory_timeline("page.html")
    found = {
        path.name: sorted(name.split(".", 2)[2] for name in os.listdir(path))
        for path in Path("mixed").iterdir()
    }
    return {**found, "page": os.path.abspath("page.html")}


def start_twice(api):
    with api.profile() as prof:
        prof.start()


def complaints(api):
    with api.profile(profile_memory=True) as prof:
        torch.ones(1)
    actions = {
        "filter": lambda: api.profile(activities=[{api.ProfilerActivity.CPU: ["CPU_OP"]}]),
        "XPU": lambda: api.profile(activities=[api.ProfilerActivity.XPU]),
        "use_cuda": lambda: api.profile(use_cuda=False),
        "experimental": lambda: api.profile(
            experimental_config=torch.profiler._ExperimentalConfig(enable_cuda_sync_events=True)
        ),
        "timeout": lambda: api.profile(post_processing_timeout_s=1),
        "overloads": lambda: prof.key_averages(group_by_overload_name=True),
        "own key": lambda: api.profile().add_metadata("rank", "3"),
        "late key": lambda: prof.add_metadata("late", "3"),
        "lanes": lambda: prof.export_chrome_trace("trace.json", graph_lanes="all"),
        "python export": lambda: prof.export_chrome_trace("trace.json", use_python_export=True),
        "second start": lambda: start_twice(api),
        "foreign profile": lambda: api.tensorboard_trace_handler("log")(torch.profiler.profile()),
    }
    found = {}
    warnings.simplefilter("error")
    for name, action in actions.items():
        try:
            action()
        except Warning as complaint:
            found[name] = str(complaint)
    return found


def times(api):
    """Those of profd's analysis, and those that PyTorch's own code sums from the same events."""
    prof = api.profile(
        schedule=api.schedule(wait=0, warmup=1, active=5), with_stack=True, profile_memory=True
    )
    run(prof, trainer(api), 3)
    operators = EventList(each for each in prof.events() if not each.is_python_function)
    for each in operators:
        each.cpu_parent, each.cpu_children = None, []
    operators._build_tree()
    return [
        {
            row.key: [row.count, row.cpu_time_total, row.self_cpu_time_total, row.self_cpu_memory_usage]
            for row in rows
        }
        for rows in (prof.key_averages(include_python_functions=False), operators.key_averages())
    ]


def functions(api):
    def tokenize():
        return torch.ones(4)

    with api.profile(with_stack=True, profile_memory=True) as prof:
        kept = tokenize(), tokenize()
    (row,) = (each for each in prof.key_averages() if each.key.endswith(": tokenize"))
    operator = next(each for each in prof.events() if each.name == "aten::ones")
    callers = operator.cpu_parent.name, operator.cpu_parent.cpu_parent.name.rpartition(" ")[2]
    return row.count, row.cpu_memory_usage, callers, len(kept)


def outcomes(api):
    found = {}
    for case in sys.argv[1:]:
        folder = Path(api.__name__, case)
        folder.mkdir(parents=True)
        try:
            found[case] = globals()[case](api, folder)
        except Exception as error:  # an older torch.profiler lacks what some cases use
            found[case] = {"raised": repr(error)}
    return found


mend_rounding_of_memory_records()
warnings.simplefilter("ignore")
both = {"torch": outcomes(torch.profiler), "profd": outcomes(profd.compat.torch)}
print(
    json.dumps(
        {
            **both,
            **{part.__name__: part(profd.compat.torch) for part in (times, functions, mixtures, complaints)},
        }
    )
)
