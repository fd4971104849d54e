"""Fixtures for tests that run the real daemon, profctl and jobs."""

import signal

import pytest
from capture_rig import Host
from harness import Rig

# A shell starts background commands with Ctrl-C ignored, and the tests' processes would inherit that.
if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def rig(tmp_path):
    """A private runtime directory with no daemon yet. What it starts is ended after the test."""
    with Rig(tmp_path) as made:
        yield made


@pytest.fixture
def profd(rig):
    """The same, with a daemon running."""
    rig.start_daemon()
    return rig


@pytest.fixture
def host():
    """Like `rig`, with C jobs to steer and room for other users."""
    with Host() as made:
        yield made
