"""For tests that `make test-versions` also runs on older releases of PyTorch."""

import importlib.metadata

import pytest
from harness import ROOT


def minor_release(version):
    return tuple(map(int, version.split(".")[:2]))


RELEASE = minor_release(importlib.metadata.version("torch"))
NEWEST = minor_release((ROOT / ".ci/adapters/releases.txt").read_text().split()[-1])


def since(major, minor, what):
    """A mark for a test that needs something which older releases lack."""
    return pytest.mark.skipif(
        (major, minor) > RELEASE, reason=f"it needs {what}, as in PyTorch {major}.{minor}"
    )


def pytorch_cannot(error):
    """PyTorch's own side of a comparison has failed, which only an older release may."""
    assert RELEASE < NEWEST, error
    pytest.skip(f"this release of PyTorch cannot run the case: {error}")
