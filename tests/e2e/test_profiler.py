"""profd.Profiler on plain Python: schedules, results, the daemon's start, forks and failures."""

import json
import signal
import subprocess
import sys

import pytest
from harness import PATIENCE_S, PROFCTL, wait_until

from python_rig import PACKAGE, PythonRig, Trace, rig  # noqa: F401

PRELUDE = """
import json, os, sys, profd
from profd import Profiler, ProfilerState as State

def say(*values):
    print(json.dumps(values[0] if len(values) == 1 else values), flush=True)

def work(prof, steps):
    for _ in range(steps):
        with profd.span(f"work {prof.step_num}"):
            pass
        prof.step(4)

def seen(prof):
    events = [event for event in prof.events() if event.kind != "gc"]
    return [event.name if event.kind != "step" else f"{event.state} {event.step}" for event in events]
"""


def command(folder, script):
    (folder / "job.py").write_text(PRELUDE + script)
    return [sys.executable, "-W", "error", folder / "job.py"]


def run(rig, folder, script, *launcher, status=0, **variables):
    """What the job said. A warning that it does not catch fails it."""
    done = subprocess.run(
        [*launcher, *command(folder, script)],
        env=rig.environment(PYTHONPATH=PACKAGE, TMPDIR=folder, **variables),
        cwd=folder,
        capture_output=True,
        text=True,
        timeout=PATIENCE_S,
        check=False,
    )
    assert done.returncode == status and (status or not done.stderr), done.stderr
    assert not list(folder.glob("profd-*")), "a temporary folder is left"
    return [json.loads(line) for line in done.stdout.splitlines()]


def steps(*numbers):
    return [text for number in numbers for text in (f"whole {number}", f"work {number}")]


@pytest.mark.parametrize(
    ("schedule", "windows"),
    [
        ("profd.schedule(wait=1, warmup=1, active=3, repeat=2)", {5: steps(2, 3, 4), 10: steps(7, 8, 9)}),
        ("profd.schedule(active=1, repeat=3)", {1: steps(0), 2: steps(1), 3: steps(2)}),
        (
            "profd.schedule(wait=4, active=2, skip_first=1, skip_first_wait=1)",
            {3: steps(1, 2), 9: steps(7, 8)},
        ),
        ("(3, 5)", {5: steps(3, 4)}),
        ("[0, 1]", {1: steps(0)}),
        ("(10, 20)", {12: [*steps(10, 11), "cut 12"]}),
        ("lambda n: State.RECORD_AND_SAVE if n in (2, 7) else State.CLOSED", {3: steps(2), 8: steps(7)}),
        ("None", {12: [*steps(*range(12)), "cut 12"]}),
    ],
)
def test_a_schedule_gives_exactly_its_steps_in_the_profilers_own_numbers(rig, tmp_path, schedule, windows):
    script = f"""
profd.set_step(500)
with Profiler(schedule={schedule}, on_trace_ready=lambda p: say(p.step_num, seen(p))) as prof:
    work(prof, 12)
assert profd.current_step() == 512
"""
    assert dict(run(rig, tmp_path, script)) == windows
