"""The FLOPs that profd counts in a real PyTorch job, beside those of PyTorch's FlopCounterMode."""

import json
import sys

import pytest
from harness import Rig, wait_until
from pytest import approx
from python_rig import JOBS
from summaries import by, tables
from torch_release import pytorch_cannot, since

TRAINER = """
import time, torch
model = torch.nn.Linear(64, 32, bias=False)
optimizer = torch.optim.SGD(model.parameters(), lr=0)
texts = [{"labels": torch.zeros(1), "input_ids": torch.zeros(64)}] * 64
while True:
    for batch in torch.utils.data.DataLoader(texts, batch_size=8):
        model(batch["input_ids"]).sum().backward()
        optimizer.step()
        time.sleep(0.005)
"""


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    """For each case, what FlopCounterMode counted and the tables of its step."""
    with Rig(tmp_path_factory.mktemp("flops")) as rig:
        rig.start_daemon()
        job = sys.executable, JOBS / "torch_flops.py"
        output = rig.ctl("record", "-o", "out", "--format", "none", "--flops", "--", *job).stdout
    counts = json.loads(next(line for line in output.splitlines() if line.startswith("{")))

    def read(name):
        if "error" in counts[name]:
            pytorch_cannot(counts[name]["error"])
        step = counts[name]["step"]
        return counts[name]["flops"], tables(rig.folder / "out", "--view", "efficiency", "--steps", step)

    return read


def counted(found):
    (step,) = found["mfu"]
    return step["flops"]


def miscounted_earlier(case):
    """Older FlopCounterModes leave out attention on the CPU, or take an operator's lengths for its heads."""
    return pytest.param(case, marks=pytest.mark.newest_torch)


@pytest.mark.parametrize(
    "case",
    [
        miscounted_earlier("transformer"),
        "under_autocast",
        "convolutions",
        "grouped_convolution",
        miscounted_earlier("attention"),
        "math_attention",
        "gpu_attention",
        miscounted_earlier("inner_attention"),
        "packed_attention",
        pytest.param("fp8_product", marks=since(2, 7, "FlopCounterMode's count of it")),
    ],
)
def test_a_step_has_the_flops_of_pytorchs_counter(cases, case):
    theirs, found = cases(case)
    assert counted(found) == theirs > 0


@pytest.mark.parametrize(
    "case", [miscounted_earlier("attention"), "gpu_attention", miscounted_earlier("inner_attention")]
)
def test_causal_attention_is_half(cases, case):
    assert counted(cases(f"causal_{case}")[1]) == cases(case)[0] / 2


def test_what_pytorchs_counter_lacks(cases):
    assert counted(cases("grouped_convolution_trained")[1]) == 3 * cases("grouped_convolution")[0]
    assert counted(cases("grouped_products")[1]) == 3 * 2 * 64 * 32 * 16
    assert counted(cases("newest_queries")[1]) == 4 * (8 * 64 - 8 * 8 / 2) * 4 * 16
    pairs = (64 * 64 - 48 * 48) / 2
    assert counted(cases("sliding_window")[1]) == 4 * pairs * 4 * 16


def test_products_have_the_type_that_they_ran_in(cases):
    for case, precision in ("under_autocast", "bf16"), ("fp8_product", "fp8"), ("transformer", "fp32"):
        rows = cases(case)[1]["efficiency"]
        assert {row["precision"] for row in rows if row["kind"] == "product"} == {precision}


def test_bytes_are_those_read_and_written_once(cases):
    found = cases("elements")[1]
    rows = by("name", [row for row in found["efficiency"] if row["name"] != "aten::fill_"])
    assert {name: (row["flops"], row["bytes"]) for name, row in rows.items()} == {
        "aten::mul": (3500, 4 * (50 + 70 + 3500)),
        "aten::add_": (3500, 4 * 3 * 3500),
        "aten::copy_": (None, (4 + 2) * 3500),
        "aten::native_layer_norm": (7 * 3500, 2 * 2 * 3500),
    }
    assert not found["mfu"]


@since(2, 9, "fused attention with grouped queries on the CPU")
def test_attention_reads_each_shared_key_once(cases):
    query, key = 2 * 8 * 16 * 8 * 4, 2 * 2 * 16 * 8 * 4
    rows = [row for row in cases("attention")[1]["efficiency"] if row["kind"] == "attention"]
    assert sorted(row["bytes"] for row in rows) == [2 * (query + key), 4 * (query + key)]


def test_a_capture_gives_a_running_job_its_mfu(tmp_path):
    with Rig(tmp_path) as rig:
        rig.start_daemon()
        rig.run(sys.executable, "-c", TRAINER, env={"PROFD_PEAK": "fp32=1G"})
        rig.wait_for_processes(1, lambda process: process["steps"] > 2)
        (before,) = rig.json("top")["processes"]
        assert before["mfu"] is None and before["tokens"] % (8 * 64) == 0 and before["tokens_per_s"] > 0

        def measure():
            """The first captures may begin before the adapter is loaded."""
            rig.ctl("start", "--steps", 4, "--flops", "--format", "none", "-o", "out")
            (process,) = rig.json("top")["processes"]
            return process["mfu"] and process

        after = wait_until(measure, "an MFU")
    assert (after["flops_from"], after["peak_flops_per_s"]) == ("measured", approx(1e9))
    flops_of_a_token = 2 * (2 * 8 * 64 * 32) / (8 * 64)
    assert after["flops_per_s"] == approx(after["tokens_per_s"] * flops_of_a_token)
    assert after["mfu"] == approx(after["flops_per_s"] / 1e9)
