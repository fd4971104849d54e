"""TimeSummary.report beside that of pytorch-pfn-extras, whose environment `make bench` makes."""

import os
import sys
import time
from contextlib import nullcontext
from pathlib import Path

from python_bench import become_job, interleave, ratio, report

PYTHON = Path(os.environ.get("PROFD_CACHE", Path.home() / ".cache/profd")) / "ppe/bin/python"
if Path(sys.prefix) != PYTHON.parents[1]:
    if not PYTHON.exists():
        sys.exit("pytorch-pfn-extras is not installed: run `.ci/setup venv bench`")
    os.execv(PYTHON, [PYTHON, *sys.argv])
become_job()

from pytorch_pfn_extras import profiler as original  # noqa: E402

import profd  # noqa: E402


def reporting(timers):
    def work(count):
        for _ in range(count):
            with timers.report("x"):
                pass
        timers.synchronize()

    return nullcontext, work


contenders = {"profd": reporting(profd.TimeSummary()), "original": reporting(original.TimeSummary())}
# The original does most of its work on two other threads.
for title, clock in ("the caller's thread", time.thread_time_ns), ("all threads", time.process_time_ns):
    medians = report(f"One report, CPU time of {title}", interleave(contenders, 5_000, 9, clock))
    ratio(medians, "profd", "original", 1 / 20)
