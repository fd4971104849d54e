"""Jobs with known statistics, and readers of the metrics that they cause."""

import re
import sys
from pathlib import Path

from harness import BUILD, wait_until

PYTHON_PATH = {"PYTHONPATH": str(BUILD / "lib/profd/python")}
# Quotes, a backslash, a line break, a terminal's escape, and text beyond ASCII.
AWKWARD = 'a"b\\c\nd\x1b[31m}é漢'
AWKWARD_AS_LABEL = r"a\"b\\c\\x0ad\\x1b[31m}é漢"


def python_job(rig, code, job="job", rank=0, **options):
    """Runs `code`, and returns the process, which stays attached, with the line that `said` came to."""
    program = f"import json, sys, time, profd\nsaid = None\n{code}\n"
    program += "print(json.dumps(said), flush=True)\nsys.stdin.read()"
    env = {**PYTHON_PATH, "PROFD_JOB": job, "RANK": str(rank), "WORLD_SIZE": "64"}
    process = rig.spawn(sys.executable, "-c", program, env=env, **options)
    line = process.stdout.readline()
    assert line, "the job failed"
    return process, line


def start_with_metrics(rig, interval="100ms", *arguments, **options):
    """Returns the path of the textfile."""
    config = rig.home / "profd.conf"
    config.write_text(f"[Daemon]\nMetricsInterval={interval}\n")
    rig.start_daemon("--config", config, *arguments, **options)
    return rig.state_dir / "metrics/profd.prom"


def parse_metrics(text):
    """The value of each series, by its name and labels as they are written."""
    pairs = [line.rsplit(" ", 1) for line in text.split("\n") if line and not line.startswith("#")]
    assert len(dict(pairs)) == len(pairs), "a series is repeated"
    return {series: float(value) for series, value in pairs}


def await_metrics(path, condition):
    def read():
        series = parse_metrics(path.read_text()) if path.exists() else None
        return series and condition(series) and series

    return wait_until(read, "the metrics")


def thread_totals(pid, file, pattern):
    """The sum of what `pattern` finds in one file of each of a process's threads."""
    texts = (path.read_text() for path in Path(f"/proc/{pid}/task").glob(f"*/{file}"))
    return sum(int(number) for text in texts for number in re.findall(pattern, text))


def wake_ups(pid):
    return thread_totals(pid, "status", r"\nvoluntary_ctxt_switches:\s+(\d+)")


def resident_bytes(pid):
    return 1024 * int(re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1])
