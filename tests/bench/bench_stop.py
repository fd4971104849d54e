"""How long a user waits for findings and a file, after a heavy capture. Goal: a tenth of its length."""

import json
import os
import sys
import tempfile
import time
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "rigs/pytest"))
from harness import PROFCTL, Rig

CAPTURE_S = int(os.environ.get("CAPTURE_S", "75"))
ALL_SOURCES = "--shapes", "--memory", "--stacks", "--modules", "--flops"
JOB = """
import sys
sys.path.append(sys.argv[1])
import torch, transformer
torch.set_num_threads(1)
transformer.wait_for_adapter()
train = transformer.language_model(int(sys.argv[2]))
train(8)
print(flush=True)
while sys.argv[3] == "for ever":
    train(100)
"""


def job(width, length):
    return sys.executable, "-c", JOB, Path(__file__).parent, width, length


def children_cpu_s():
    times = os.times()
    return times.children_user + times.children_system


def report(title, waited_s, length_s, folder):
    print(f"{title}: {waited_s:.1f} s, which is {waited_s / length_s:.2f} of {length_s:.1f} s (goal: 0.1)")
    for file in sorted(folder.iterdir()):
        print(f"  {''.join(file.suffixes):<10}{file.stat().st_size / 1e6:>8,.1f} MB")


def stop_after_all_sources(rig):
    """The job runs on meanwhile, as it does for a user."""
    trainer = rig.run(*job(64, "for ever"))
    trainer.stdout.readline()
    rig.start(*ALL_SOURCES)
    time.sleep(CAPTURE_S)
    began, cpu_before_s = time.monotonic(), children_cpu_s()
    stop = rig.spawn(PROFCTL, "stop", "-o", rig.folder / "stop", "--json")
    (trace,) = json.load(stop.stdout)["traces"]
    stop.wait()
    title = f"stop after {trace['events']:,} events, with {trace['dropped']:,} lost"
    report(title, time.monotonic() - began, CAPTURE_S, rig.folder / "stop")
    print(f"  {children_cpu_s() - cpu_before_s:.1f} s of CPU time")
    trainer.kill()


def record_with_stacks(rig):
    began = time.monotonic()
    record = rig.spawn(PROFCTL, "record", "--stacks", "-o", rig.folder / "record", "--", *job(256, "once"))
    record.stdout.readline()
    ended = time.monotonic()
    record.stdout.read()
    record.wait()
    title = "record --stacks after the last of 8 steps, with Python's exit"
    report(title, time.monotonic() - ended, ended - began, rig.folder / "record")


with tempfile.TemporaryDirectory() as scratch, Rig(scratch) as made:
    made.start_daemon()
    record_with_stacks(made)
    stop_after_all_sources(made)
