"""What a capture and a look-back add to a real step, by the wall clock, beside torch.profiler.

Blocks of steps take turns in one process, in an order that changes each round, so that the machine's
changes of speed fall on all alike. The first steps of a block are timed apart, as they pay for the start.
Goals: a fifth of torch.profiler for a capture; 0.3% for a look-back.
"""

import os
import random
import statistics
import time
from contextlib import contextmanager, nullcontext

from python_bench import become_job, capture, history, profctl, report_losses

become_job()

import torch  # noqa: E402

from callbacks import empty_callback  # noqa: E402
from transformer import language_model, wait_for_adapter  # noqa: E402

CAPTURE_ROUNDS = int(os.environ.get("ROUNDS", "40"))
LOOK_BACK_ROUNDS = 10 * CAPTURE_ROUNDS  # its goal is far smaller
FIRST_STEPS = 4
LATER_STEPS = 16
RESAMPLES = 2000


@contextmanager
def only_asking():
    """Runs profctl as the look-back's blocks do, and records nothing."""
    profctl("ps")
    yield
    profctl("ps")


def step_ns(train, count):
    began = time.perf_counter_ns()
    train(count)
    return (time.perf_counter_ns() - began) / count


def block_ns(train, context):
    with context():
        return step_ns(train, FIRST_STEPS), step_ns(train, LATER_STEPS)


def median_and_interval(values):
    """The interval holds 95% of the medians of resamples."""
    medians = [statistics.median(random.choices(values, k=len(values))) for _ in range(RESAMPLES)]
    low, *_, high = statistics.quantiles(medians, n=40)
    return statistics.median(values), low, high


def report(title, times):
    """Prints and returns what each context adds to the one named "none"."""
    plain = times.pop("none")
    print(f"Added to {title}, of {statistics.median(plain) / 1e6:.1f} ms each, in {len(plain)} rounds")
    added = {}
    for name, blocks in times.items():
        added[name], low, high = median_and_interval([ns / base - 1 for ns, base in zip(blocks, plain)])
        print(f"  {name:<16}{added[name]:+8.2%}  ({low:+.2%} to {high:+.2%})", flush=True)
    return added


def compare(train, contexts, rounds):
    first, later = ({name: [] for name in contexts} for _ in range(2))
    for _ in range(rounds):
        for name in random.sample(list(contexts), len(contexts)):
            first_ns, later_ns = block_ns(train, contexts[name])
            first[name].append(first_ns)
            later[name].append(later_ns)
    report(f"the first {FIRST_STEPS} steps", first)
    return report(f"the next {LATER_STEPS} steps", later)


def main():
    torch.set_num_threads(1)
    wait_for_adapter()
    train = language_model()
    train(10)
    contexts = {
        "none": nullcontext,
        "none again": nullcontext,
        "empty callback": empty_callback,
        "capture": capture,
        "torch.profiler": torch.profiler.profile,
    }
    added = compare(train, contexts, CAPTURE_ROUNDS)
    print(f"  capture / torch.profiler: {added['capture'] / added['torch.profiler']:.2f}")
    compare(train, {"none": only_asking, "look-back": history}, LOOK_BACK_ROUNDS)
    report_losses()


main()
