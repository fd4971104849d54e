"""What a capture and a look-back add to a real step, by the wall clock, beside torch.profiler.

Short blocks of steps take turns in one process, in an order that changes each round, so that the machine's
changes of speed fall on all alike. Goals: a fifth of torch.profiler for a capture; 0.3% for a look-back.
"""

import os
import random
import statistics
import time
from contextlib import nullcontext

from python_bench import become_job, capture, history, report_losses

become_job()

import torch  # noqa: E402

from callbacks import empty_callback  # noqa: E402
from transformer import language_model, wait_for_adapter  # noqa: E402

ROUNDS = int(os.environ.get("ROUNDS", "150"))
STEPS = 5
RESAMPLES = 2000
CONTEXTS = {
    "none": nullcontext,
    "none again": nullcontext,
    "look-back": history,
    "empty callback": empty_callback,
    "capture": capture,
    "torch.profiler": torch.profiler.profile,
}


def step_ns(train):
    began = time.perf_counter_ns()
    train(1)
    return time.perf_counter_ns() - began


def block_ns(train, context):
    with context():
        train(2)  # `profctl` has just run, and has left the caches cold
        return statistics.median(step_ns(train) for _ in range(STEPS))


def median_and_interval(values):
    """The interval holds 95% of the medians of resamples."""
    medians = [statistics.median(random.choices(values, k=len(values))) for _ in range(RESAMPLES)]
    low, *_, high = statistics.quantiles(medians, n=40)
    return statistics.median(values), low, high


def main():
    torch.set_num_threads(1)
    wait_for_adapter()
    train = language_model()
    train(10)
    times = {name: [] for name in CONTEXTS}
    for _ in range(ROUNDS):
        for name in random.sample(list(CONTEXTS), len(CONTEXTS)):
            times[name].append(block_ns(train, CONTEXTS[name]))
    plain = times.pop("none")
    print(f"Added to a step of {statistics.median(plain) / 1e6:.1f} ms, in {ROUNDS} rounds")
    added = {}
    for name, blocks in times.items():
        added[name], low, high = median_and_interval([ns / base - 1 for ns, base in zip(blocks, plain)])
        print(f"  {name:<16}{added[name]:+8.2%}  ({low:+.2%} to {high:+.2%})")
    print(f"  capture / torch.profiler: {added['capture'] / added['torch.profiler']:.2f}")
    report_losses()


main()
