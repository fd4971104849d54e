"""A pytest plug-in: no other test runs beside one that is marked `alone`.

Tests run in parallel, but one that expects a job to look healthy cannot share the cores with another job.
"""

import fcntl
from pathlib import Path

import pytest


def pytest_configure(config):
    config.addinivalue_line("markers", "alone: needs the machine's cores to itself")


@pytest.hookimpl(wrapper=True, tryfirst=True)  # outside pytest-timeout, so that the wait does not count
def pytest_runtest_protocol(item):
    if not hasattr(item.config, "workerinput"):
        return (yield)
    shared = Path(item.config.option.basetemp).parent
    with open(shared / "machine.lock", "w") as machine:
        # Whoever waits holds the door, or the other workers could take turns for ever.
        with open(shared / "door.lock", "w") as door:
            fcntl.flock(door, fcntl.LOCK_EX)
            fcntl.flock(machine, fcntl.LOCK_EX if item.get_closest_marker("alone") else fcntl.LOCK_SH)
        return (yield)
