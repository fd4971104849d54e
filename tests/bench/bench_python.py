"""`with profd.span("x")` beside a `with` on a lock and PyTorch's record_function."""

import threading
from contextlib import nullcontext

from python_bench import become_job, capture, interleave, ratio, report, report_losses

become_job()

import profd  # noqa: E402


def spans(count):
    for _ in range(count):
        with profd.span("x"):
            pass


def locks(count):
    lock = threading.Lock()
    for _ in range(count):
        with lock:
            pass


def ranges(count):
    import torch  # last, as it may set off a compilation in the background

    for _ in range(count):
        with torch.profiler.record_function("x"):
            pass


def steps(count):
    for _ in range(count):
        profd.step(32)


contenders = {
    "lock": (nullcontext, locks),
    "span, off": (nullcontext, spans),
    "span": (capture, spans),
    "step, off": (nullcontext, steps),
}
times = interleave(contenders, 200_000, rounds=15)
times |= interleave({"record_function, off": (nullcontext, ranges)}, 5_000, rounds=15)
medians = report("One `with` block or call", times)
ratio(medians, "span", "lock", 1.5)
ratio(medians, "span", "record_function, off", 1 / 20)
longer = interleave({name: contenders[name] for name in ("lock", "span")}, 2_000_000, rounds=5)
ratio(report("With ten times as many in a capture", longer), "span", "lock", 1.5)
report_losses()
