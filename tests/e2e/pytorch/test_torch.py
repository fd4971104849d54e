"""One PyTorch process: its operators beside torch.profiler's, its phases, and each optional source."""

import json
import re
import subprocess
import sys
from collections import Counter

import pytest
from harness import ROOT
from python_rig import JOBS, PACKAGE, Trace, ends, inside, own_args
from python_rig import rig as rig

SINGLE = [sys.executable, JOBS / "torch_single.py"]
EVERYTHING = ["--shapes", "--flops", "--links", "--memory", "--modules", "--stacks"]
LOADER = "enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__"


def trace_of_everything(rig, *arguments):
    """From after the imports, which are millions of Python calls."""
    with rig.job(*SINGLE, *arguments, PAUSE=1) as job:
        assert job.process.stdout.readline() == "ready\n"
        rig.start(*EVERYTHING)
        output = job.ask() + "\n" + job.process.stdout.read()
    trace = rig.trace_at_stop()
    trace.output = output
    return trace


@pytest.fixture(scope="module")
def ours(rig):
    return trace_of_everything(rig)


@pytest.fixture(scope="module")
def theirs(tmp_path_factory):
    path = tmp_path_factory.mktemp("reference") / "trace.json"
    result = subprocess.run([*SINGLE, path], capture_output=True, text=True, check=True)
    return Trace(path, result.stdout)


def measured(trace, category):
    return [event for event in trace.within(trace.one("measured")) if event["cat"] == category]


def described(trace, *keys):
    """torch.profiler writes empty lists for an operator with no input."""
    return [(op["name"], *(op["args"].get(key, []) for key in keys)) for op in measured(trace, "cpu_op")]


def test_the_loss_is_bit_identical(ours, theirs):
    assert len(ours.output.split()) == 4
    assert ours.output == theirs.output


def test_names_order_shapes_and_types_equal_torch_profilers(ours, theirs):
    assert len(described(ours)) > 1000
    keys = "Input Dims", "Input type", "Input Strides"
    assert described(ours, *keys) == described(theirs, *keys)


def test_scalar_inputs_equal_torch_profilers(ours, theirs):
    assert described(ours, "Concrete Inputs") == described(theirs, "Concrete Inputs")
    scalars = ours.named("aten::conv2d")[0]["args"]["Concrete Inputs"]
    assert scalars[3:] == ["[2, 2]", "[1, 1]", "[1, 1]", "2"]
    filled = {op["args"]["Concrete Inputs"][1] for op in ours.named("aten::full")}
    assert filled >= {"0.10000000000000001", "3.", "-1e+30", "nan", "True"}


def test_links_equal_torch_profilers(ours, theirs):
    def links(trace):
        """torch.profiler also copies each node's numbers to the engine's wrapper around it."""
        operators = described(trace, "Sequence number", "Fwd thread id")
        return [op for op in operators if not op[0].startswith("autograd::engine::evaluate_function")]

    assert links(ours) == links(theirs)
    assert ours.named("ConvolutionBackward0")[0]["args"]["Fwd thread id"] == 1


def test_memory_events_equal_torch_profilers(ours, theirs):
    def sizes(trace):
        return [event["args"]["Bytes"] for event in measured(trace, "cpu_instant_event")]

    assert len(sizes(ours)) > 100
    assert sizes(ours) == sizes(theirs)
    events = [event["args"] for event in ours.named("[memory]")]
    assert events[-1]["Total Allocated"] == sum(event["Bytes"] for event in events)
    assert {event["Device Id"] for event in events} == {-1}


def test_each_step_holds_its_phases_and_samples(ours):
    for number, samples in enumerate([4, 4, 4, 2]):
        step = ours.one(f"ProfilerStep#{number}")
        phases = [
            span for span in ours.within(step) if span["cat"] == "user_annotation" and "kind" in span["args"]
        ]
        phases = [span for span in phases if span["args"]["kind"] != "gc"]
        assert [(span["name"], span["args"]["kind"]) for span in phases] == [
            *[("iter(DataLoader)", "loading")] * (number == 0),
            (LOADER, "loading"),
            ("Optimizer.zero_grad#Adam.zero_grad", "optimizer"),
            ("Forward#Net", "forward"),
            ("Backward", "backward"),
            ("Optimizer.step#Adam.step", "optimizer"),
        ]
        assert step["args"]["samples"] == samples


def test_ranges_and_operators_of_other_threads(ours):
    quoted, trace_op = ours.one('a "quoted" range\\ é'), ours.one("aten::trace")
    assert inside(trace_op, quoted)
    assert trace_op["tid"] != ours.one("measured")["tid"]


def test_modules_are_numbered_by_instance(ours):
    modules = [span for span in ours.events if span["name"].startswith("nn.Module: ")]
    each_step = dict.fromkeys(["Net_0", "Conv2d_0", "BatchNorm2d_0", "Linear_0", "Linear_1"], 4)
    assert Counter(span["name"].split()[1] for span in modules) == {"Tanh_0": 14, **each_step}
    products = ours.within(ours.named("nn.Module: Linear_1")[0], "aten::linear")
    assert [op["args"]["Input Dims"][1] for op in products] == [[3, 16]]


def test_stacks_enclose_operators(ours):
    (forward,) = {
        e["name"] for e in ours.events if re.fullmatch(r"torch_single.py\(\d+\): forward", e["name"])
    }
    assert [len(ours.within(call, "aten::cat")) for call in ours.named(forward)] == [1] * 4
    assert any(span["name"].startswith("torch/optim/adam.py(") for span in ours.events)


def test_collections_are_spans(ours):
    (pause,) = ours.within(ours.one("collecting"), "Python GC")
    assert own_args(pause) == {"generation": 2}


def test_spans_alone_leave_operators_out_and_torch_profiler_whole(rig, theirs, tmp_path):
    trace = rig.trace_of(*SINGLE, tmp_path / "beside.json", options=["--sources", "spans"])
    others = {event["name"] for event in trace.events if event["cat"] != "user_annotation"}
    assert others == {"DebugMode#torch.profiler"}
    assert len(trace.named("Optimizer.zero_grad#Adam.zero_grad")) == 4
    assert described(Trace(tmp_path / "beside.json"), "Input Dims") == described(theirs, "Input Dims")


def test_torch_profiler_and_a_capture_of_everything_leave_each_other_whole(rig, ours, theirs, tmp_path):
    trace = trace_of_everything(rig, tmp_path / "beside.json")
    assert trace.output == ours.output
    assert described(trace, "Input Dims") == described(ours, "Input Dims")
    assert described(Trace(tmp_path / "beside.json"), "Input Dims") == described(theirs, "Input Dims")


def test_steps_follow_one_optimizer(rig):
    variables = rig.environment(PYTHONPATH=PACKAGE)
    counts = json.loads(subprocess.check_output([sys.executable, JOBS / "torch_steps.py"], env=variables))
    assert counts.pop("rate") == 0.1
    assert counts.pop("optimizer after marks") == 0
    assert counts.pop("the other one alone") == 7  # its first call is still not followed
    assert set(counts.values()) == {8}, counts


def test_samples_of_any_batch_are_counted_also_if_another_hook_does_not_fit(rig):
    job = rig.spawn(sys.executable, JOBS / "torch_batches.py", env={"PYTHONPATH": str(PACKAGE)})
    counts = json.loads(job.stdout.readline())
    notes = rig.wait_for(lambda process: process["pid"] == job.pid and process["notes"])["notes"]
    rig.kill(job)
    of_unknown_length = {"opaque": 4, "scalar": 4, "ragged": 4}
    assert counts == {**dict.fromkeys(counts, 3), **of_unknown_length, "longer": 4, "empty": 0}
    assert list(notes) == ["watch_backward"]
    assert re.search("does not fit .*AttributeError.*_engine_run_backward", notes["watch_backward"])


def test_tracers_checkpointing_and_evaluation(rig):
    trace = rig.trace_of(sys.executable, JOBS / "torch_tracers.py")
    steps = [trace.one(f"ProfilerStep#{number}") for number in range(6)]
    assert [step["args"]["samples"] for step in steps] == [4, 4, 2] * 2
    # The fourth step also evaluates three batches. No recomputation counts as a forward pass.
    assert [len(trace.within(step, "Forward#Model")) for step in steps[1:]] == [1, 1, 4, 1, 1]
    # Tracing the model hides no later call.
    assert len(trace.within(steps[0], "Forward#Model")) >= 2


def test_the_example_marks_its_own_steps(rig):
    trace = rig.trace_of(sys.executable, ROOT / "examples/torch_spans.py")
    updates = trace.named("Optimizer.step#AdamW.step")
    assert len(updates) == len(trace.named("clip")) == len(trace.named("make batch")) == 20
    assert all(ends(update) <= ends(trace.one(f"ProfilerStep#{n}")) for n, update in enumerate(updates))
    assert trace.one("ProfilerStep#19")["args"]["samples"] == 256
    assert own_args(trace.named("aten::linear")[0]) == {}


def test_compiled_code_is_unchanged_by_captures(rig):
    script = [sys.executable, JOBS / "torch_compiled.py"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([*script, "--bare"], **pipes) as bare, rig.job(*script) as job:
        bare.stdin.write("\n\n\nreset\n\n")
        bare.stdin.close()
        answers = [job.ask()]
        rig.start(*EVERYTHING)
        answers.append(job.ask())
        trace = rig.trace_at_stop()
        answers.append(job.ask())
        rig.start("--modules")
        answers.append(job.ask("reset"))
        rig.trace_at_stop()
        answers.append(job.ask())
        assert answers == bare.stdout.read().splitlines()
    assert len(trace.named("Forward#OptimizedModule")) == 2
    assert len(trace.named("Optimizer.step#Adam.step")) == 2
    assert any(event["name"].startswith("Torch-Compiled Region") for event in trace.events)
    assert not trace.named("inside")
