"""How `profctl` spares a job while it works on a trace that it has fetched."""

import os
import sys
from pathlib import Path

import pytest
from harness import PROFCTL, wait_until

NICE_FIELD = 16  # of /proc/PID/stat, after the command
MANY_PAUSES = 20  # a free core is looked for about once in a second of work

JOB = """
import sys, profd
print(flush=True)
sys.stdin.readline()
for _ in range(6_000_000):
    with profd.span("request"):
        pass
print(flush=True)
sys.stdin.readline()
"""


def nice_at_exit(process):
    os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    assert process.wait() == 0
    return int(fields[NICE_FIELD])


@pytest.mark.skipif(os.nice(0) != 0, reason="needs the usual priority to start from")
@pytest.mark.parametrize(
    ("job_runs_on", "own_nice", "expected"), [(True, 0, 10), (True, 15, 15), (False, 0, 0)]
)
def test_stop_gives_way_to_a_job_that_runs_on(host, job_runs_on, own_nice, expected):
    host.serve()
    job = host.puppet()
    host.start()
    job.do("begin work", "end")
    if not job_runs_on:
        job.exit()
    stop = host.spawn("nice", "-n", own_nice, PROFCTL, "stop", "-o", host.new_output())
    assert nice_at_exit(stop) == expected


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < os.cpu_count(), reason="needs to fill every core")
@pytest.mark.parametrize("job_runs_on", [True, False])
def test_stop_works_in_slices_while_other_sessions_fill_every_core(host, job_runs_on):
    host.serve()
    job = host.run(sys.executable, "-c", JOB, env={"PROFD_RING_BYTES": "256M"})
    job.stdout.readline()
    host.wait_for_processes(1)
    host.start()
    print(file=job.stdin, flush=True)
    job.stdout.readline()
    if not job_runs_on:
        job.communicate("\n")

    loops = [host.spawn("sh", "-c", "while :; do :; done") for _ in range(os.cpu_count())]
    log, out = host.folder / "calls", host.new_output()
    log.touch()
    strace = ["strace", "-f", "--seccomp-bpf", "-o", log, "-e", "clock_nanosleep"]
    stop = host.spawn(*strace, PROFCTL, "stop", "-o", out, "-f", "none")

    def pauses():
        return log.read_text().count("TIMER_ABSTIME")

    wait_until(lambda: pauses() >= MANY_PAUSES or stop.poll() is not None, "pauses, or the end")
    for loop in loops:
        host.kill(loop)
    assert stop.wait() == 0
    assert min(pauses(), MANY_PAUSES) == (MANY_PAUSES if job_runs_on else 0)
    assert sorted(path.suffix for path in out.iterdir()) == [".profd"]
