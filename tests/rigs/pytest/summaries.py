"""Runs `profctl summary` for the tests that read its tables."""

import json
import subprocess

import pytest
from harness import PROFCTL, REAL_TRACES


def real_trace(name):
    path = REAL_TRACES / name
    if not path.exists():
        pytest.skip(f"the real traces are not at {path.parent}")
    return path


def run_summary(*args, **options):
    return subprocess.run([PROFCTL, "summary", *map(str, args)], capture_output=True, text=True, **options)


def tables(*args):
    """The rows of each table, with times in microseconds."""
    result = run_summary("--json", "--time-unit", "us", *args)
    assert result.returncode == 0, result.stderr
    return {name: table["rows"] for name, table in json.loads(result.stdout)["tables"].items()}


def by(key, rows):
    found = {row[key]: row for row in rows}
    assert len(found) == len(rows)
    return found
