"""`profctl diagnose`, on real GPU traces and on real PyTorch jobs with planted faults."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
TRACES = ROOT.parent / "shared" / "traces"
JOB = [sys.executable, Path(__file__).parent / "jobs/planted_fault.py"]

needs_traces = pytest.mark.skipif(not TRACES.is_dir(), reason="the real traces are absent")


def diagnose(*arguments):
    command = [ROOT / "build/bin/profctl", "diagnose", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def findings_of(*arguments):
    return json.loads(diagnose("--json", *arguments))["findings"]


def cause(finding):
    return finding["kind"], finding["ranks"], finding["phase"]


@needs_traces
def test_resnet_is_held_up_by_its_loader():
    loader, tensor_cores = findings_of(TRACES / "resnet50_workers0")
    assert (loader["kind"], tensor_cores["kind"]) == ("input_bound", "tensor_cores_unused")
    assert loader["share_percent"] == pytest.approx(100 * 59262 / 177592, abs=0.2)  # as published
    assert "num_workers" in loader["advice"][0]
    assert "1. Input-bound: data loading holds up the job (33% of the step)" in diagnose(
        TRACES / "resnet50_workers0"
    )


@needs_traces
@pytest.mark.parametrize(
    ("name", "kinds"),
    [
        ("alexnet_sync", ["host_bound"]),
        ("cpu_gloo", []),
        ("cuda_graphs", ["exposed_communication"]),
        ("ddp_nccl", ["launch_bound"]),
        ("memory_nccl", ["launch_bound", "exposed_communication", "tensor_cores_unused"]),
        ("ns_resolution", ["tensor_cores_unused"]),
        ("two_ranks", ["exposed_communication", "host_bound"]),
    ],
)
def test_real_traces(name, kinds):
    assert [finding["kind"] for finding in findings_of(TRACES / name)] == kinds


@needs_traces
def test_a_cut_file_is_said_to_weaken_the_findings(tmp_path):
    whole = next((TRACES / "ns_resolution").iterdir()).read_bytes()
    (tmp_path / "cut.json.gz").write_bytes(whole[: len(whole) * 9 // 10])
    assert findings_of(tmp_path)[-1]["kind"] == "losses"


def test_names_cannot_drive_the_terminal(tmp_path):
    name = 'enumerate(DataLoader)#\x1b[2J"\n'
    events = [
        {"ph": "X", "name": text, "pid": 1, "tid": 1, "ts": 1000 * step, "dur": duration}
        for step in range(1, 6)
        for text, duration in [(f"ProfilerStep#{step}", 1000), (name, 900)]
    ]
    (tmp_path / "t.json").write_text(json.dumps(events))
    assert "#\\x1b[2J\"\\x0a'" in diagnose(tmp_path)
    assert name in findings_of(tmp_path)[0]["evidence"][0]
    assert json.loads(diagnose(tmp_path, "--json", "--steps", "2-3"))["steps"] == 2


def test_a_straggler_in_pytorchs_own_traces(tmp_path):
    subprocess.run([*JOB, "backward:0", "--torch-profiler", tmp_path], check=True)
    assert cause(findings_of(tmp_path)[0]) == ("straggler", [0], "backward")
