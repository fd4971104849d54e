"""How `profctl` spares a job while it works on a trace that it has fetched."""

import os
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from harness import PROFCTL, PROFD, wait_until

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


fills_every_core = pytest.mark.skipif(
    len(os.sched_getaffinity(0)) < os.cpu_count(), reason="needs to fill every core"
)


def start_job(host):
    job = host.run(sys.executable, "-c", JOB, env={"PROFD_RING_BYTES": "256M"})
    job.stdout.readline()
    host.wait_for_processes(1)
    return job


def record_spans(job):
    print(file=job.stdin, flush=True)
    job.stdout.readline()


def logging_pauses(host):
    (host.folder / "calls").touch()
    return "strace", "-D", "-f", "--seccomp-bpf", "-o", host.folder / "calls", "-e", "clock_nanosleep"


def pauses(host):
    return (host.folder / "calls").read_text().count("TIMER_ABSTIME")


@contextmanager
def busy_cores(host):
    """Each loop has a session of its own, as torchrun's ranks do."""
    loops = [host.spawn("sh", "-c", "while :; do :; done") for _ in range(os.cpu_count())]
    yield
    for loop in loops:
        host.kill(loop)


@fills_every_core
@pytest.mark.parametrize("job_runs_on", [True, False])
def test_stop_works_in_slices_while_no_core_is_idle(host, job_runs_on):
    job = start_job(host.serve())
    host.start()
    record_spans(job)
    if not job_runs_on:
        job.communicate("\n")
    out = host.new_output()
    with busy_cores(host):
        stop = host.spawn(*logging_pauses(host), PROFCTL, "stop", "-o", out, "-f", "none")
        wait_until(lambda: pauses(host) >= MANY_PAUSES or stop.poll() is not None, "pauses, or the end")
    assert stop.wait() == 0
    assert min(pauses(host), MANY_PAUSES) == (MANY_PAUSES if job_runs_on else 0)
    assert [path.suffix for path in out.iterdir()] == [".profd"]


@fills_every_core
def test_so_does_the_export_of_a_rule(host):
    config = host.folder / "rule.conf"
    config.write_text("[Rule all]\nFormats=perfetto\n")
    host.start_daemon(*logging_pauses(host)[1:], PROFD, "--config", config, program="strace")
    job = start_job(host)
    wait_until(lambda: any(not each["look_back"] for each in host.json("status")["captures"]), "the rule")
    record_spans(job)
    with busy_cores(host):
        job.communicate("\n")
        wait_until(lambda: pauses(host) >= MANY_PAUSES, "pauses")
    wait_until(lambda: list(host.folder.rglob("*.pftrace")), "the export")
