"""Checks ring.pml with Spin: it holds as written, and fails with any one step out of order."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

MODEL = Path(__file__).with_name("ring.pml")
SWITCHES = sorted(set(re.findall(r"(?m)^#ifdef (\w+)", MODEL.read_text())))

pytestmark = pytest.mark.skipif(not shutil.which("spin"), reason="needs the package spin")


def verify(folder, *defines):
    shutil.copy(MODEL, folder)
    subprocess.run(["spin", *defines, "-a", MODEL.name], cwd=folder, check=True)
    subprocess.run(["cc", "-w", "-DSAFETY", "-DNOFAIR", "-o", "pan", "pan.c"], cwd=folder, check=True)
    ignore = ["-E"] if defines else []  # a broken ring may also deadlock
    report = subprocess.run(
        ["./pan", "-m100000", "-w22", *ignore], cwd=folder, capture_output=True, text=True
    ).stdout
    assert "max search depth too small" not in report
    return report


def test_the_ring_holds(tmp_path):
    report = verify(tmp_path)
    assert "errors: 0" in report and "Search not completed" not in report, report
    assert set(re.findall(r"\((\d+) of \d+ states\)", report.split("proctype other_thread")[0])) == {"0"}


@pytest.mark.parametrize("switch", SWITCHES)
def test_spin_finds_a_run_that_breaks_an_assertion(tmp_path, switch):
    assert "assertion violated" in verify(tmp_path, f"-D{switch}")
