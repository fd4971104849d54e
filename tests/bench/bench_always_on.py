"""What the statistics that are always on cost: a step in the job, and 64 processes or none in the daemon."""

import argparse
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "rigs/pytest"))

from harness import Rig
from live_jobs import PYTHON_PATH, python_job, resident_bytes, wake_ups

# Each job defines `work`, and prints its cost in microseconds whenever it reads a line.
TIMING = """
import sys, timeit
for _ in sys.stdin:
    print(min(timeit.repeat(work, globals=globals(), number=200, repeat=10)) / 200 * 1e6, flush=True)
"""
BY_HAND = {
    "profd.step(32)": "import profd\nwork = 'profd.step(32)'",
    "with a loading span, an exchange mark and a timer": """
import profd
work = '''
with profd.span("load", kind="loading"): pass
profd.mark_exchange()
profd.timer_add("timer", 1000)
profd.step(32)'''""",
    "peer: torch.profiler's step() while it records nothing": """
import torch
profiler = torch.profiler.profile(schedule=torch.profiler.schedule(wait=10**9, warmup=1, active=1))
profiler.start()
work = 'profiler.step()'""",
}
# The four functions that profd hooks are emptied first: the noise in PyTorch's own cost exceeds the hooks'.
EMPTY_TRAINING = """
import torch
batch = [torch.zeros(32, 4)]
torch.utils.data.dataloader._BaseDataLoaderIter.__next__ = lambda self: batch
torch.nn.Module._call_impl = lambda self, batch: batch
torch.autograd._engine_run_backward = lambda: None
torch.optim.Optimizer.profile_hook_step = staticmethod(lambda step: step)
{attach}
class Optimizer(torch.optim.Optimizer):
    def step(self): pass
model, optimizer = torch.nn.Module(), Optimizer(batch, dict())
batches = iter(torch.utils.data.DataLoader(range(32), batch_size=32))
work = 'model(next(batches)); torch.autograd._engine_run_backward(); optimizer.step()'
"""
ATTACH = """
import profd, threading
profd.attach()
[thread.join() for thread in threading.enumerate() if thread.name == "profd adapter"]
"""
TRAINER = """
import threading
def train():
    while True:
        for kind in ("loading", "forward", "backward", "optimizer"):
            with profd.span(kind, kind=kind):
                time.sleep(0.1 * (kind == "backward"))
        profd.timer_add("timer", 1000)
        profd.step(32)
threading.Thread(target=train, daemon=True).start()
"""


def least_costs(rig, programs, rounds):
    """The programs take turns, so that all meet the same machine."""
    jobs = [rig.spawn(sys.executable, "-c", program + TIMING, env=PYTHON_PATH) for program in programs]

    def cost(job):
        print(file=job.stdin, flush=True)
        return float(job.stdout.readline())

    costs = [[cost(job) for job in jobs] for _ in range(rounds)]
    for job in jobs:
        rig.kill(job)
    return [min(column) for column in zip(*costs, strict=True)]


def measure_job(rig, rounds):
    print("A step from Python, in microseconds (goal: under 5)")
    costs = least_costs(rig, BY_HAND.values(), rounds)
    for label, cost in zip(BY_HAND, costs, strict=True):
        print(f"  {label:58} {cost:6.2f}  {cost / costs[-1]:.2f}x the peer")
    plain, hooked = least_costs(rig, [EMPTY_TRAINING.format(attach=code) for code in ("", ATTACH)], rounds)
    print(
        f"  {'all the PyTorch hooks':58} {hooked - plain:6.2f}  {(hooked - plain) / costs[-1]:.2f}x the peer"
    )


def measure_daemon(rig, label, seconds, each_second=lambda: None):
    pid = rig.daemon.pid
    cpu_clock = ~pid << 3 | 2  # what clock_getcpuclockid() gives
    began, cpu, woken = time.monotonic(), time.clock_gettime(cpu_clock), wake_ups(pid)
    for _ in range(seconds):
        each_second()
        time.sleep(1)
    share = (time.clock_gettime(cpu_clock) - cpu) / (time.monotonic() - began)
    print(f"  {label:40} {share:10.3%} {wake_ups(pid) - woken:9} {resident_bytes(pid) / 1e6:8.1f}")


def measure_daemons(rig, options):
    seconds = options.seconds
    print(f"The daemon for {seconds} s (goals: under 0.5% of a core; if idle, no wake-up and under 10 MB)")
    print(f"  {'':40} {'of a core':>10} {'wake-ups':>9} {'MB':>8}")
    time.sleep(1)
    measure_daemon(rig, "nothing attached", seconds)
    jobs = [python_job(rig, TRAINER, rank=rank)[0] for rank in range(options.processes)]
    rig.wait_for_processes(len(jobs), lambda process: process["steps"] > 64)
    measure_daemon(rig, f"{len(jobs)} processes, 10 steps a second each", seconds)
    measure_daemon(rig, "with a sample for top each second", seconds, lambda: rig.ctl("top"))
    rig.start("--history", "30s")
    measure_daemon(rig, "with 30 s of history", seconds)
    rig.ctl("stop")
    for job in jobs:
        rig.kill(job)
    time.sleep(3)
    measure_daemon(rig, "after all have left", seconds)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=15, help="best a multiple of MetricsInterval, 15")
    parser.add_argument("--processes", type=int, default=64)
    parser.add_argument("--rounds", type=int, default=20)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, Rig(folder) as rig:
        rig.start_daemon()
        measure_daemons(rig, options)
        measure_job(rig, options.rounds)


if __name__ == "__main__":
    main()
