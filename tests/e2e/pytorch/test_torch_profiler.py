"""profd.Profiler on PyTorch, and profd.compat.torch beside the real torch.profiler."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from harness import PATIENCE_S, PROFCTL, ROOT
from python_rig import JOBS, PACKAGE, Trace
from python_rig import rig as rig
from summaries import real_trace, tables
from torch_release import pytorch_cannot

CASES = """schedules tables events accumulation toggling restart failure files metadata stacks observer
refusals timeline resuming renumbering by_hand short copies attributes guarded compiled from_environment
categories"""


def run(rig, folder, *command):
    done = subprocess.run(
        command,
        env=rig.environment(PYTHONPATH=PACKAGE, KINETO_LOG_LEVEL=6),
        cwd=folder,
        capture_output=True,
        text=True,
        timeout=3 * PATIENCE_S,
        check=False,
    )
    assert done.returncode == 0 and "ProfilerWarning" not in done.stderr, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def outcomes(rig, tmp_path_factory):
    folder = tmp_path_factory.mktemp("compat")
    return json.loads(run(rig, folder, sys.executable, JOBS / "torch_compat.py", *CASES.split()))


@pytest.mark.parametrize("case", CASES.split())
def test_the_same_script_gives_the_same_as_under_torch_profiler(outcomes, case):
    assert outcomes["torch"][case]
    if "raised" in outcomes["torch"][case]:
        pytorch_cannot(outcomes["torch"][case]["raised"])
    assert outcomes["profd"][case] == outcomes["torch"][case]


def test_the_times_in_key_averages_are_what_pytorch_sums_from_the_events(outcomes):
    analysed, summed = outcomes["times"]
    assert analysed["ProfilerStep*"][0] == 3 and analysed["aten::addmm"][2] > 0
    assert analysed == {key: pytest.approx(values, abs=0.01) for key, values in summed.items()}


def test_with_stacks_python_functions_have_rows_and_hold_their_operators(outcomes):
    assert outcomes["functions"] == [2, 32, ["<built-in method ones>", "tokenize"], 2]


def test_what_cannot_be_honoured_raises_or_warns(outcomes):
    assert outcomes["complaints"] == {
        "filter": "profd cannot filter an activity by type, and records all of it",
        "XPU": "XPU activity is recorded only if a collector submits it through profd's C API",
        "use_cuda": "use_cuda is deprecated; pass activities",
        "experimental": "of experimental_config, profd honours only verbose",
        "timeout": "post_processing_timeout_s has no effect: profd reads a trace only when asked",
        "overloads": "profd does not record overload names, so all overloads of an operator share a row",
        "own key": "profd uses the metadata key 'rank' itself, so yours is stored as 'user.rank'",
        "late key": "the metadata 'late' is in no trace so far: add it before the window ends",
        "lanes": "cuda_graph_annotations and graph_lanes have no effect: kernels stay on their streams",
        "python export": "use_python_export has no effect: profd writes traces outside the job",
        "second start": "start() has no effect: this profiler is already running",
        "foreign profile": "this profile is PyTorch's own, so the job waits for its trace; "
        "use profd.compat.torch.profile",
    }


def test_handlers_of_either_kind_mix_and_a_memory_page_is_written(outcomes):
    page = Path(outcomes["mixtures"].pop("page")).read_text()
    assert "the peak of 4 bytes" in page and '<td>UNKNOWN</td><td align="right">4</td>' in page
    assert outcomes["mixtures"] == {
        "native": ["json.gz", "profd"],
        "theirs": ["pt.trace.json"],
        "ours": ["pt.trace.json"],
    }


def test_device_work_of_a_real_gpu_trace_fills_the_cuda_columns(rig, tmp_path):
    script = """if True:
        import json, sys, warnings, profd
        from profd.compat._torch_events import Reading
        warnings.simplefilter("ignore")
        reading = Reading([profd.Result(sys.argv[1])], "cuda", True, True, False, False)
        both = reading.averages(False, 0), reading.events().key_averages()
        print(json.dumps([{
            row.key: [row.count, row.self_device_time_total, row.device_time_total, int(row.device_type)]
            for row in rows if row.self_device_time_total and not row.is_user_annotation
        } for rows in both] + [both[0].table(sort_by="self_cuda_time_total")]))
    """
    trace = tmp_path / "part.profd"
    rig.ctl("export", real_trace("memory_nccl"), "--steps", "3", "-o", trace)
    analysed, summed, text = json.loads(run(rig, tmp_path, sys.executable, "-c", script, trace))
    assert analysed == {key: pytest.approx(values, rel=1e-6) for key, values in summed.items()}
    for kernel in tables(trace, "--view", "kernel")["kernel"]:
        assert analysed[kernel["name"]][::3] == [kernel["calls"], 1]  # DeviceType.CUDA
    assert re.search("Self CUDA % +CUDA total +CUDA time avg +CPU Mem +Self CPU Mem +CUDA Mem", text)
    assert "Self CUDA time total: " in text


def test_the_quick_start_writes_a_file_for_each_window(rig, tmp_path):
    table = run(rig, tmp_path, sys.executable, ROOT / "examples/torch_compat.py")
    assert re.search(r"aten::convolution_backward .* 3  \n", table) and "Self CPU time total: " in table
    traces = [Trace(path) for path in sorted((tmp_path / "log/convnet").iterdir())]
    steps = [[event["name"] for event in trace.events if "ProfilerStep" in event["name"]] for trace in traces]
    assert steps == [[f"ProfilerStep#{step}" for step in window] for window in [(2, 3, 4), (7, 8, 9)]]
    assert len(traces[0].named("nn.Module: Conv2d_0")) == 3


def test_the_example_of_the_native_api(rig, tmp_path):
    output = run(rig, tmp_path, sys.executable, ROOT / "examples/torch_profiler.py")
    assert re.match(r"step 10: reader_cost: \S+ s batch_cost: \S+ s ips: \S+ samples/s\n", output)
    assert output.endswith("aten::mm did 2,703,360 FLOPs in 15 calls\n")
    assert len(list(tmp_path.glob("out/*.profd"))) == len(list(tmp_path.glob("out/*.json.gz"))) == 2


def test_each_rank_of_a_job_under_profctl_run_gets_its_own_steps_and_workers(rig, tmp_path):
    output = run(rig, tmp_path, PROFCTL, "run", "--", sys.executable, JOBS / "torch_profiler_ranks.py")
    lines = re.findall(r"\{.*\}", output)  # some gloos print here too
    ranks = sorted(map(json.loads, lines), key=lambda outcome: outcome["processes"])
    assert [each["processes"] for each in ranks] == [[[r, "trainer"], [r, "loader worker 0"]] for r in (0, 1)]
    for outcome in ranks:
        assert outcome["steps"] == [[0, 1, 2, 3], [0, 1, 2], [0, 1, 2, 3]]
        assert (outcome["process steps"], outcome["samples"]) == (3 + 6 + 2 + 2 + 3, 2)
        assert outcome["calls"]["Optimizer.step#SGD.step"] == outcome["calls"]["c10d::allreduce_"] == 4
        assert outcome["calls"]["DataLoader.fetch"] >= 3
    both = rig.json("summary", tmp_path / "out", "--view", "distributed")["tables"]["distributed"]["rows"]
    assert [row["rank"] for row in both] == [0, 1]


def test_one_option_has_an_unchanged_script_record_through_profd(rig, tmp_path):
    script = """if True:
        from torch.profiler import profile, tensorboard_trace_handler
        import torch
        with profile(on_trace_ready=tensorboard_trace_handler("log")) as prof:
            torch.ones(1)
        print(type(prof).__module__, prof.key_averages()[0].key)
    """
    output = run(
        rig, tmp_path, PROFCTL, "run", "--replace-torch-profiler", "--", sys.executable, "-c", script
    )
    assert output == "profd.compat.torch aten::ones\n"
    (file,) = (tmp_path / "log").iterdir()
    assert Trace(file).one("aten::ones")


def test_ranges_from_before_a_window_are_left_out_as_in_pytorch(rig, tmp_path):
    """The look-back of `profctl run` has recorded their begins."""
    script = """if True:
        import json, torch
        from torch.profiler import profile, schedule
        from torch.autograd.profiler import record_function
        with profile(schedule=schedule(wait=2, warmup=1, active=3, repeat=1)) as prof:
            for number in range(8):
                if number == 1:
                    epoch = record_function("epoch").__enter__()
                with record_function("batch"):
                    torch.ones(1)
                    prof.step()
            epoch.__exit__(None, None, None)
        for rows in prof.key_averages(), prof.events().key_averages():
            print(json.dumps({row.key: row.count for row in rows}, sort_keys=True))
    """
    original = run(rig, tmp_path, sys.executable, "-c", script)
    assert '"batch": 3' in original and "epoch" not in original
    replacing = PROFCTL, "run", "--replace-torch-profiler", "--"
    assert run(rig, tmp_path, *replacing, sys.executable, "-c", script) == original
