"""The priority at which `profctl` works on a trace that it has fetched."""

import os
from pathlib import Path

import pytest
from harness import PROFCTL

NICE_FIELD = 16  # of /proc/PID/stat, after the command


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
