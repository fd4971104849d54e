"""Real pipeline, sharded and replicated jobs on gloo: their groups, and the cause of each planted fault."""

import json
import sys

import pytest
from python_rig import JOBS, Trace
from python_rig import rig as rig
from summaries import tables
from torch_release import since

pytestmark = since(2, 11, "pipelining that neither hangs nor aborts on gloo")

TORCHRUN = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=4"]
BETWEEN_RANKS = {"straggler", "imbalance", "stage_imbalance", "pipeline_bubble", "input_bound"}


@pytest.fixture(scope="module")
def run(rig):
    """The trace, and each scenario's steps."""
    folder, truth = rig.folder / "out", rig.folder / "truth.json"
    # The job's layers sleep, which samples would rightly report first.
    rig.start("--sources", "cpu,system")
    job = rig.run(sys.executable, *TORCHRUN, JOBS / "torch_parallel.py", truth)
    assert job.wait() == 0
    rig.ctl("stop", "--format", "none", "-o", folder)
    return folder, {name: each["steps"] for name, each in json.loads(truth.read_text()).items()}


@pytest.mark.parametrize(
    ("scenario", "expected"),
    [
        ("pipeline", []),
        ("pipeline, heavy stage", [("stage_imbalance", [2, 3])]),
        ("pipeline, slow worker", [("straggler", [1])]),
        ("pipeline, uneven work", [("imbalance", [])]),
        ("pipeline, one micro-batch", [("pipeline_bubble", [])]),
        ("sharded", []),
        ("sharded, slow worker", [("straggler", [2])]),
        ("sharded, uneven work", [("imbalance", [])]),
        ("replicated", []),
        ("replicated, slow loader", [("input_bound", [3])]),
        ("replicated, slow worker", [("straggler", [0])]),
        ("replicated, both", [("input_bound", [3]), ("straggler", [0])]),
    ],
)
def test_each_fault_gets_its_own_finding(rig, run, scenario, expected):
    folder, steps = run
    findings = rig.json("diagnose", folder, "--steps", steps[scenario])["findings"]
    assert [(each["kind"], each["ranks"]) for each in findings if each["kind"] in BETWEEN_RANKS] == expected


def kinds_of_groups(run, scenario):
    folder, steps = run
    rows = tables(folder, "--view", "groups", "--steps", steps[scenario])["groups"]
    return {row["ranks"]: row["kind"] for row in rows}


def test_groups_are_told_apart_by_what_they_do(run):
    pipeline = {"0,2": "pipeline", "1,3": "pipeline", "0-1": "data", "2-3": "data"}
    assert kinds_of_groups(run, "pipeline") == pipeline
    assert kinds_of_groups(run, "sharded") == {"0-3": "data"}
    split = {"0-1": "tensor", "2-3": "tensor", "0,2": "data", "1,3": "data", "0,3": "expert", "1-2": "expert"}
    assert kinds_of_groups(run, "split layers") == split


def test_each_rank_tells_the_daemon_its_stage(rig, run):
    rig.ctl("export", run[0], "--steps", "2", "-o", "step.json.gz")
    described = [process["metadata"] for process in Trace(rig.folder / "step.json.gz").processes]
    stages = {each["rank"]: each["pipeline_stage"] for each in described if "rank" in each}
    assert stages == {0: 0, 1: 0, 2: 1, 3: 1}
