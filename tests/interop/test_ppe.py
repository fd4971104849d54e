"""One script under the real pytorch-pfn-extras and under profd.compat.ppe."""

import json
import subprocess
from pathlib import Path

import pytest
from harness import BUILD, CACHE, ROOT, Rig

PYTHON = CACHE / "ppe/bin/python"
pytestmark = pytest.mark.skipif(not PYTHON.exists(), reason="`make test-interop` installs pytorch-pfn-extras")


def run(folder, *arguments):
    with Rig(folder) as rig:
        # With no compiler, attaching does not set off a build of the PyTorch adapter.
        env = {**rig.env, "CXX": "false", "PROFD_CACHE_DIR": str(folder)}
        env["PYTHONPATH"] = str(BUILD / "lib/profd/python")
        return subprocess.check_output([PYTHON, *arguments], env=env, cwd=folder, text=True)


def seen_by(module, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ppe")
    return json.loads(run(folder, Path(__file__).with_name("ppe_script.py"), module, folder))


@pytest.fixture(scope="module")
def theirs(tmp_path_factory):
    return seen_by("pytorch_pfn_extras.profiler", tmp_path_factory)


@pytest.fixture(scope="module")
def ours(tmp_path_factory):
    return seen_by("profd.compat.ppe", tmp_path_factory)


@pytest.mark.parametrize(
    "part",
    ["values", "reports", "workers", "errors", "threads", "ranges", "tracer", "extension", "signatures"],
)
def test_it_behaves_as_the_original(theirs, ours, part):
    assert ours[part] == theirs[part]
    assert ours[part]


def test_enable_is_not_inverted(theirs, ours):
    assert theirs["samples"] == ours["samples when disabled"] == {}
    assert ours["samples"] == theirs["samples when disabled"]
    assert (ours["samples"]["metric"], ours["samples"]["joined"], len(ours["samples"])) == (1, 2, 6)


def test_the_example_times_its_workers(tmp_path):
    rows = [line.split() for line in run(tmp_path, ROOT / "examples/ppe_timers.py").splitlines()]
    assert {row[0]: int(row[1]) for row in rows} == {"load": 256, "batch": 8, "forward": 8}
