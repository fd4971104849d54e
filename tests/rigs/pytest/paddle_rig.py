"""For the tests that run the real Paddle, in its own environment."""

import pytest
from harness import CACHE, ROOT, Rig

JOBS = ROOT / "tests/interop/jobs"


def paddle_python():
    python = CACHE / "paddle/bin/python"
    if not python.exists():
        pytest.skip("`make test-interop` installs Paddle")
    return python


def running_rig(tmp_path_factory):
    """The body of a fixture."""
    with Rig(tmp_path_factory.mktemp("paddle")) as rig:
        rig.start_daemon()
        yield rig
