"""What a capture and a look-back add to a real step, by the wall clock, beside torch.profiler.

Short blocks of steps take turns in one process, in an order that changes each round, so that the machine's
changes of speed fall on all alike. Goals: a fifth of torch.profiler for a capture; 0.3% for a look-back.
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

CAPTURE_ROUNDS = int(os.environ.get("ROUNDS", "60"))
LOOK_BACK_ROUNDS = 10 * CAPTURE_ROUNDS  # its goal is far smaller
STEPS = 2
RESAMPLES = 2000


@contextmanager
def only_asking():
    """Runs profctl as the look-back's blocks do, and records nothing."""
    profctl("ps")
    yield
    profctl("ps")


def block_ns(train, context):
    with context():
        train(1)  # `profctl` has just run, and has left the caches cold
        began = time.perf_counter_ns()
        train(STEPS)
        return (time.perf_counter_ns() - began) / STEPS


def median_and_interval(values):
    """The interval holds 95% of the medians of resamples."""
    medians = [statistics.median(random.choices(values, k=len(values))) for _ in range(RESAMPLES)]
    low, *_, high = statistics.quantiles(medians, n=40)
    return statistics.median(values), low, high


def compare(train, contexts, rounds):
    """Prints and returns what each context adds to the one named "none"."""
    times = {name: [] for name in contexts}
    for _ in range(rounds):
        for name in random.sample(list(contexts), len(contexts)):
            times[name].append(block_ns(train, contexts[name]))
    plain = times.pop("none")
    print(f"Added to a step of {statistics.median(plain) / 1e6:.1f} ms, in {rounds} rounds")
    added = {}
    for name, blocks in times.items():
        added[name], low, high = median_and_interval([ns / base - 1 for ns, base in zip(blocks, plain)])
        print(f"  {name:<16}{added[name]:+8.2%}  ({low:+.2%} to {high:+.2%})", flush=True)
    return added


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
