"""The view `efficiency`, `diff` and `inefficient_kernels`, on traces of GPUs."""

import json
import os
import subprocess

import pytest
from harness import PROFCTL
from pytest import approx
from summaries import by, real_trace, run_summary, tables
from torch_traces import TorchTrace

BF16 = "c10::BFloat16"
H100 = {"id": 0, "name": "NVIDIA H100 80GB HBM3", "numSms": 132, "totalGlobalMem": 85 * 10**9}
PEAK, BANDWIDTH = 989.4e12, 3.35e12
SIDE = 8192
PRODUCT_FLOPS = 2 * SIDE**3
SQUARE = [SIDE, SIDE]


class Job(TorchTrace):
    """Its operators run one after another on the GPU, with no gaps."""

    def __init__(self, device=H100):
        super().__init__(deviceProperties=[device])
        self.now, self.steps, self.step_begin = 0, 0, 0

    def operator(self, name, dims, us, types=None, values=None, kernel="nvjet_tst_128x256", **args):
        args |= {"Input Dims": dims, "Input type": types or [BF16] * len(dims)}
        if values:
            args["Concrete Inputs"] = values
        self.add("cpu_op", name, self.now + 1, self.now + 15, args=args)
        self.launch(self.now + 2, self.now + 15, self.now + 15 + us, name=kernel)
        self.now += us

    def end_step(self):
        self.steps += 1
        self.step(self.steps, self.step_begin, self.now)
        self.step_begin = self.now


def trained(path, product_us=2000, sum_us=150, device=H100):
    job = Job(device)
    for _ in range(4):
        job.operator("aten::mm", [SQUARE, SQUARE], product_us)
        job.operator("aten::add", [SQUARE, [SIDE]], sum_us, kernel="elementwise_kernel")
        job.operator("mine::scan", [SQUARE], 50, kernel="scan_kernel")
        job.operator("c10d::allreduce_", [SQUARE], 300, kernel="ncclDevKernel_AllReduce")
        job.end_step()
    return job.write(path)


def answer(verb, *arguments):
    result = subprocess.run([PROFCTL, verb, "--json", *arguments], capture_output=True, text=True, check=True)
    return json.loads(result.stdout)


def inefficient(*arguments):
    return [
        each for each in answer("diagnose", *arguments)["findings"] if each["kind"] == "inefficient_kernels"
    ]


def test_rates_roofs_and_the_mfu(tmp_path):
    found = tables(trained(tmp_path / "job.json"), "--view", "efficiency")
    (step,) = found["mfu"]
    assert (step["flops"], step["precision"]) == (PRODUCT_FLOPS, "bf16")
    assert step["mfu_percent"] == approx(100 * PRODUCT_FLOPS / (step["step_us"] * 1e-6) / PEAK)
    assert step["covered_percent"] == approx(100 * 2150 / 2200)

    product, addition = found["efficiency"]
    assert (product["calls"], product["bytes"], product["bound"]) == (4, 4 * 3 * 2 * SIDE**2, "compute")
    assert product["flops_per_second"] == approx(PRODUCT_FLOPS / 2000e-6)
    assert product["roof_percent"] == approx(100 * PRODUCT_FLOPS / 2000e-6 / PEAK)
    moved = 2 * (2 * SIDE**2 + SIDE)
    assert (addition["bytes_per_second"], addition["bound"]) == (approx(moved / 150e-6), "memory")
    assert addition["lost_us"] == approx(4 * (150 - 1e6 * moved / BANDWIDTH), abs=0.01)
    assert [(row["name"], row["time_us"]) for row in found["uncounted"]] == [("mine::scan", 200)]
    assert "H100 data sheet" in by("precision", found["peaks"])["bf16"]["source"]


def test_each_process_is_counted_by_its_own_shapes(tmp_path):
    sides = 64, 128
    for side in sides:
        job = Job()
        for _ in range(4):
            job.operator("aten::mm", [[side, side]] * 2, 100)
            job.end_step()
        job.write(tmp_path / f"{side}.json")
    found = tables(tmp_path, "--run", "all", "--view", "efficiency,operator")
    expected = [4 * 2 * side**3 for side in sides]
    assert sorted(row["flops"] for row in found["efficiency"]) == expected
    assert by("name", found["operator"])["aten::mm"]["flops"] == sum(expected)


@pytest.mark.parametrize(
    ("name", "multiprocessors", "gigabytes", "teraflops", "gigabytes_per_second"),
    [
        ("NVIDIA H100 PCIe", 114, 85, 756, 2000),
        ("NVIDIA H200", 132, 150, 989.4, 4800),
        ("NVIDIA GB200", 152, 198, 2500, 8000),
        ("NVIDIA A100-PG509-200", 108, 42, 312, 1555),
        ("NVIDIA A100-SXM4-80GB", 108, 85, 312, 2039),
        ("NVIDIA A10", 72, 24, 125, 600),
        ("NVIDIA L4", 58, 24, 121, 300),
        ("NVIDIA L40S", 142, 48, 362, 864),
        ("", 304, 206, 1307.4, 5300),
        ("NVIDIA A100-SXM4-80GB MIG 3g.40gb", 42, 42, None, None),
        ("AMD Instinct MI300X", 38, 25, None, None),
        ("NVIDIA RTX A1000", 18, 8, None, None),
        ("NVIDIA GeForce RTX 4090 Laptop GPU", 76, 17, None, None),
    ],
)
def test_devices_are_told_apart(tmp_path, name, multiprocessors, gigabytes, teraflops, gigabytes_per_second):
    device = {"id": 0, "name": name, "numSms": multiprocessors, "totalGlobalMem": gigabytes * 10**9}
    found = tables(trained(tmp_path / "job.json", device=device), "--view", "efficiency")
    (step,) = found["mfu"]
    if teraflops:
        assert step["peak_flops_per_second"] == approx(teraflops * 1e12)
        assert found["peaks"][0]["bytes_per_second"] == approx(gigabytes_per_second * 1e9)
    else:
        assert (step["flops"], step["mfu_percent"], found["peaks"]) == (PRODUCT_FLOPS, None, [])
        assert {(row["roof_percent"], row["bound"]) for row in found["efficiency"]} == {(None, "")}


def test_the_user_overrides_the_peaks(tmp_path):
    path = trained(tmp_path / "job.json")
    found = tables(path, "--view", "efficiency", "--peak", "bf16=600 TFLOP/s")
    assert found["mfu"][0]["peak_flops_per_second"] == approx(600e12)
    peaks = by("precision", found["peaks"])
    assert (peaks["bf16"]["source"], peaks["fp16"]["flops_per_second"]) == ("given by the user", approx(PEAK))

    result = run_summary(path, "--view", "mfu", env={**os.environ, "PROFD_PEAK": "2P,bandwidth=1e12"})
    assert "2.00 P" in result.stdout
    for wrong, named in ("bf16=989", "'989'"), ("bf17=1T", "'bf17'"), ("nan", "'nan'"), ("1T,", "''"):
        result = run_summary(path, "--peak", wrong)
        assert result.returncode == 2 and f"--peak: {named}" in result.stderr


def test_float32_is_held_against_the_units_that_it_ran_on(tmp_path):
    job = Job()
    job.operator(
        "aten::mm", [SQUARE, SQUARE], 4000, ["float"] * 2, kernel="sm90_xmma_gemm_f32f32_tf32f32_f32_tensor"
    )
    job.operator("aten::mm", [SQUARE, SQUARE], 20000, ["float"] * 2, kernel="ampere_sgemm_128x64_nn")
    rows = by("precision", tables(job.write(tmp_path / "job.json"), "--view", "efficiency")["efficiency"])
    assert rows["tf32"]["roof_percent"] == approx(100 * PRODUCT_FLOPS / 4000e-6 / 494.7e12)
    assert rows["fp32"]["roof_percent"] == approx(100 * PRODUCT_FLOPS / 20000e-6 / 67e12)


def test_operators_of_other_packages(tmp_path):
    job = Job()
    query, key = [2, 1024, 32, 128], [2, 1024, 8, 128]
    values = ["", "", "", "0.", "0.1", "True", "-1", "-1"]
    job.operator("flash_attn::_flash_attn_forward", [query, key, key] + [[]] * 5, 100, [BF16] * 3, values)
    packed = [[300, 4, 64]] * 3 + [[4], [4]] + [[]] * 5
    values = [""] * 5 + ["200", "200", "0.", "0.1", "False"]
    job.operator("flash_attn::_flash_attn_varlen_forward", packed, 100, [BF16] * 3 + ["int"] * 2, values)
    job.operator("triton_poi_fused_add_0", [[1000], [1000], []], 30, [BF16, "float", "Scalar"])
    job.operator(
        "aten::cat", [[[10, 3], [20, 3]], []], 30, ["TensorList", "Scalar"], kernel="Cat<OpaqueType<2u>>"
    )
    job.operator("mine::flex", [[8]], 30, FLOPs=12345)
    rows = by("name", tables(job.write(tmp_path / "job.json"), "--view", "efficiency")["efficiency"])
    assert rows["flash_attn::_flash_attn_forward"]["flops"] == 4 * 2 * 32 * 1024**2 * 128 / 2
    assert rows["flash_attn::_flash_attn_varlen_forward"]["flops"] == 4 * 4 * 64 * (200**2 + 2 * 50**2)
    assert (rows["triton_poi_fused_add_0"]["bytes"], rows["aten::cat"]["bytes"]) == (6000, 2 * 2 * 90)
    assert rows["mine::flex"]["flops"] == 12345


def test_what_the_arguments_do_not_tell_is_not_guessed(tmp_path):
    job = Job()
    job.operator("aten::mm", [SQUARE, SQUARE], 1000)
    job.operator("aten::_flash_attention_forward", [[1, 64, 4, 16]] * 3, 1000)
    job.operator("aten::convolution", [[1, 3, 8, 8], [4, 3, 3, 3]], 1000)
    job.operator("aten::bmm", [[2**62] * 12, "text", None], 1000)
    job.operator("aten::addmm", [[], [0, 0], [-1]], 1000)
    job.operator("triton_tem_fused_flex_attention_0", [[64], [64]], 1000)
    found = tables(job.write(tmp_path / "job.json"), "--view", "efficiency")
    assert [row["name"] for row in found["efficiency"]] == ["aten::mm"]
    assert (len(found["uncounted"]), found["mfu"][0]["covered_percent"]) == (5, approx(100 / 6))
    first, second = answer("summary", tmp_path / "job.json", "--view", "mfu")["warnings"]
    assert "capture with --flops" in first and "the work of 83% of the computation is unknown" in second
    warnings = answer("summary", tmp_path / "job.json", "--view", "mfu", "--peak", "1T")["warnings"]
    assert any("over 100% is not possible" in warning for warning in warnings)


def test_stated_flops_and_tokens_come_before_the_counted_ones(rig):
    code = "import profd\nfor _ in range(4): profd.add_flops(3e9); profd.add_tokens(512); profd.step()"
    rig.ctl("record", "-o", "out", "--format", "none", "--", "python", "-c", code, env={"PROFD_PEAK": "1P"})
    (step,) = tables(rig.folder / "out", "--view", "mfu")["mfu"]
    assert (step["flops"], step["flops_from"], step["peak_flops_per_second"]) == (3e9, "stated", approx(1e15))
    assert step["mfu_percent"] == approx(100 * step["tokens_per_second"] / 512 * 3e9 / 1e15)


def test_the_operators_that_lose_most_are_named(tmp_path):
    assert not inefficient(trained(tmp_path / "good.json"))
    slow = trained(tmp_path / "slow.json", sum_us=1500)
    (finding,) = inefficient(slow)
    assert finding["title"] == "'aten::add' runs far below the device's peak"
    assert finding["cost_ns"] == approx(1500e3 - 1e9 * 4 * SIDE**2 / BANDWIDTH / 0.7, rel=0.001)
    assert not inefficient(slow, "--peak", "bandwidth=200G")
    assert not inefficient(trained(tmp_path / "unknown.json", sum_us=1500, device={"id": 0, "name": "New"}))


def test_diff_tells_a_slower_kernel_from_more_work(tmp_path):
    found = answer("diff", trained(tmp_path / "a.json"), trained(tmp_path / "b.json", product_us=4000))
    before, after = found["before"], found["after"]
    assert before["flops"] == after["flops"] == PRODUCT_FLOPS
    assert after["mfu_percent"] == approx(before["mfu_percent"] * before["step_ns"] / after["step_ns"])
    (row,) = found["efficiency"]["rows"]
    assert (row["name"], row["roof_percent_after"]) == ("aten::mm", approx(row["roof_percent_before"] / 2))


def test_a_real_model_has_the_values_of_tracelens():
    found = tables(real_trace("h100_attention"), "--view", "efficiency")
    for name, expected in (
        ("aten::_flash_attention_forward", (24, 245.745e9, 2722.7)),
        ("aten::mm", (96, 4164.04e9, 6668.7)),
    ):
        rows = [row for row in found["efficiency"] if row["name"] == name]
        sums = [sum(row[key] for row in rows) for key in ("calls", "flops", "time_us")]
        assert sums == approx(expected, rel=2e-5)
    assert found["mfu"][0]["covered_percent"] > 99


def test_on_a_cpu_the_time_of_wrappers_and_views_is_no_unknown_work(tmp_path):
    trace = TorchTrace()
    product = {"Input Dims": [[64, 64], [64, 64]], "Input type": ["float", "float"]}
    trace.step(1, 0, 1000)
    trace.add("cpu_op", "MmBackward0", 0, 70)
    trace.add("cpu_op", "aten::t", 5, 15)
    trace.add("cpu_op", "aten::as_strided", 6, 9)
    trace.add("cpu_op", "aten::mm", 20, 65, args=product)
    trace.add("cpu_op", "mine::scan", 100, 103)
    trace.add("cpu_op", "aten::normal_", 110, 112)
    trace.add("cpu_op", "aten::view", 120, 150)
    trace.add("cpu_op", "aten::mkldnn_rnn_layer", 200, 305)
    trace.add("cpu_op", "aten::empty", 205, 210)
    found = tables(trace.write(tmp_path / "job.json"), "--view", "efficiency")
    unknown = {row["name"]: row["time_us"] for row in found["uncounted"]}
    assert unknown == {"aten::mkldnn_rnn_layer": 100, "mine::scan": 3, "aten::normal_": 2}
    assert found["mfu"][0]["covered_percent"] == approx(30)
