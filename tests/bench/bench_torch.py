"""What profd costs a PyTorch job, beside torch.profiler and an empty callback."""

import contextlib
import functools
import os
import resource
import site
import statistics
import subprocess
import tempfile
import time
import types
from contextlib import nullcontext
from pathlib import Path

from python_bench import (
    CACHE,
    PROFCTL,
    become_job,
    capture,
    cpu_ns,
    interleave,
    lost,
    profctl,
    ratio,
    report,
    report_losses,
)

become_job()

import torch  # noqa: E402
from torch.profiler import profile  # noqa: E402

from callbacks import empty_callback, operators  # noqa: E402
from profd import _native  # noqa: E402
from profd._frameworks.torch import steps  # noqa: E402
from transformer import language_model, wait_for_adapter  # noqa: E402

MILLION = 1_000_000
STOPS = 9


def per_operator(count, rounds):
    contexts = {
        "none": nullcontext,
        "empty callback": lambda: empty_callback(False),
        "profd": capture,
        "torch.profiler": profile,
        "empty callback with inputs": lambda: empty_callback(True),
        "profd --shapes": lambda: capture("--shapes"),
        "torch.profiler with shapes": lambda: profile(record_shapes=True),
    }
    contenders = {name: (context, operators().operators_run) for name, context in contexts.items()}
    medians = report(f"One operator of {count:,}", interleave(contenders, count, rounds), "none")
    ratio(medians, "profd", "torch.profiler", 0.6)
    clock_ns = statistics.median(cpu_ns(operators().clock_pairs_read, count) for _ in range(rounds))
    print(f"  two clock reads: {clock_ns:.0f} ns")
    medians["callback and clock"] = medians["empty callback"] + clock_ns
    medians["callback with inputs and clock"] = medians["empty callback with inputs"] + clock_ns
    ratio(medians, "profd", "callback and clock", 1.15)
    ratio(medians, "profd --shapes", "callback with inputs and clock", 1.5)


@contextlib.contextmanager
def viztracer():
    site.addsitedir(next((CACHE / "samplers/lib").glob("*/site-packages")))
    from viztracer import VizTracer

    tracer = VizTracer(verbose=0)
    tracer.start()
    yield
    tracer.stop()


def with_stacks():
    layer = torch.nn.TransformerEncoderLayer(16, 2, 32, batch_first=True)
    optimizer = torch.optim.Adam(layer.parameters())
    batch = torch.randn(2, 4, 16)

    def train(count):
        for _ in range(count):
            optimizer.zero_grad()
            layer(batch).sum().backward()
            optimizer.step()

    contexts = {
        "none": nullcontext,
        "profd": capture,
        "profd --stacks --modules": lambda: capture("--stacks", "--modules"),
        "torch.profiler with_stack": lambda: profile(with_stack=True),
        "profd --sources stacks": lambda: capture("--sources", "stacks"),
        "VizTracer": viztracer,
    }
    contenders = {name: (context, train) for name, context in contexts.items()}
    medians = report("One step of a tiny transformer", interleave(contenders, 20, rounds=9), "none")
    ratio(medians, "profd --stacks --modules", "torch.profiler with_stack", 1)
    ratio(medians, "profd --sources stacks", "VizTracer", 1)


def always_on():
    """The hooks go around calls that do nothing, since PyTorch's own vary by more than the hooks cost."""
    sampler = types.SimpleNamespace(batch_size=8)
    loader = types.SimpleNamespace(_auto_collation=True, _index_sampler=sampler)
    batch, optimizer = [torch.ones(8, 2), torch.ones(8)], torch.nn.Identity()

    def nothing(_):
        return batch

    def loop(load, backward, update, count):
        for _ in range(count):
            load(loader), backward(None), update(optimizer)

    hooks = (
        steps._timed_batches(nothing),
        _native.Phase(nothing, "backward", "Backward"),
        steps._ending_step(nothing),
    )
    contenders = {
        "none": (nullcontext, functools.partial(loop, nothing, nothing, nothing)),
        "profd (goal: under 5,000)": (nullcontext, functools.partial(loop, *hooks)),
    }
    report("One step with no capture", interleave(contenders, 20_000, rounds=15), "none")


def per_step(train, count, *options):
    """The events and the bytes of the trace, for each step."""
    profctl("start", *options)
    train(count)
    folder = Path(tempfile.mkdtemp(dir="."))
    (trace,) = profctl("stop", "-o", folder, "--format", "none")["traces"]
    lost.append(trace["dropped"])
    return trace["events"] / count, next(folder.glob("*.profd")).stat().st_size / count


def bytes_of_events():
    train = language_model()
    train(3)
    for count in 20, 200:
        events, size = per_step(train, count, "--shapes")
        print(f"{count} steps with shapes: {events:,.0f} events each, of {size / events:.2f} bytes (goal: 8)")


def resident_mb():
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 1e6


def longest_gaps(go_on):
    """Runs operators. Returns the longest time between two: in all, and less the time spent queuing."""
    with open("/proc/thread-self/schedstat", "rb") as stats:

        def queued_ns():
            return int(os.pread(stats.fileno(), 100, 0).split()[1])

        def now():
            while True:  # until both readings are from the same turn on a core
                queued, time_ns = queued_ns(), time.perf_counter_ns()
                if queued == queued_ns():
                    return time_ns, time_ns - queued

        longest, last = (0, 0), now()
        while go_on():
            operators().operators_run(1)
            previous, last = last, now()
            longest = [max(most, end - begin) for most, begin, end in zip(longest, previous, last)]
    return longest


def pauses_at_stop():
    """In ms: at a stop, the same with the waits for a core, and over as long with no capture."""
    profctl("start")
    operators().operators_run(MILLION)
    command = [PROFCTL, "stop", "-o", "million", "--format", "none"]
    start = time.monotonic()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as stop:
        gap, pause = longest_gaps(lambda: stop.poll() is None)
    until = 2 * time.monotonic() - start
    _, noise = longest_gaps(lambda: time.monotonic() < until)
    return pause / 1e6, gap / 1e6, noise / 1e6


def after_a_million():
    print(f"After a million operators: the longest pause, as the median and worst of {STOPS}")
    before = resident_mb()
    labels = "profd at stop (goal: 1)", "with its waits for a core", "with no capture"
    for label, ms in zip(labels, zip(*(pauses_at_stop() for _ in range(STOPS)))):
        print(f"  {label:<28}{statistics.median(ms):6.2f} ms {max(ms):6.2f} ms")
    print(f"  profd grew {resident_mb() - before:.0f} MB (goal: 32)")


def after_a_million_in_torch():
    before = resident_mb()
    with profile():
        operators().operators_run(MILLION)
        start = time.perf_counter()
    pause = time.perf_counter() - start
    print(f"  torch.profiler: paused {pause * 1e3:,.0f} ms, grew {resident_mb() - before:,.0f} MB")


torch.set_num_threads(1)
wait_for_adapter()
after_a_million()
after_a_million_in_torch()
per_operator(20_000, rounds=25)
per_operator(200_000, rounds=5)
with_stacks()
always_on()
bytes_of_events()
report_losses()
