"""For the tests that run the real Paddle, in its own environment."""

import os
from pathlib import Path

import pytest
from harness import ROOT

JOBS = ROOT / "tests/interop/jobs"


def paddle_python():
    python = Path(os.environ.get("PROFD_CACHE", Path.home() / ".cache/profd")) / "paddle/bin/python"
    if not python.exists():
        pytest.skip("`make test-interop` installs Paddle")
    return python
