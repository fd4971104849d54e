"""The adapter and profd.compat.mindspore, on the real MindSpore."""

import csv
import json
import re
import subprocess
from collections import Counter
from pathlib import Path

import pytest
from harness import BUILD, CACHE, ROOT, Rig, read_json, spans
from pytest import approx
from summaries import by, tables

PYTHON = CACHE / "mindspore/bin/python"
pytestmark = pytest.mark.skipif(not PYTHON.exists(), reason="`make test-interop` installs MindSpore")


class Job:
    def __init__(self, rig):
        self.rig = rig
        variables = {"RANK_ID": "1", "RANK_SIZE": "2", "OMP_NUM_THREADS": "1"}
        self.process = rig.run(PYTHON, Path(__file__).with_name("jobs") / "mindspore_job.py", env=variables)

    def ask(self, function):
        print(function, file=self.process.stdin, flush=True)
        return json.loads(next(line for line in self.process.stdout if line.startswith("answer "))[7:])

    def capture(self, function, *options):
        """Returns the answer, the Chrome trace and the tables."""
        self.rig.start(*options)
        answer = self.ask(function)
        _, (trace,) = self.rig.collect("stop")
        return answer, trace, tables(self.rig.folder / f"out-{self.rig.collections}", "--view", "all")

    def statistics(self):
        (process,) = [each for each in self.rig.json("top")["processes"] if each["steps"]]
        return process

    def progress(self, function):
        before = self.statistics()
        self.ask(function)
        after = self.statistics()
        return after["steps"] - before["steps"], after["samples"] - before["samples"]


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    with Rig(tmp_path_factory.mktemp("job")) as rig:
        rig.start_daemon()
        made = Job(rig)
        made.ask("eager")
        yield made
        made.process.stdin.close()
        assert made.process.wait() == 0


def operator_types(trace):
    return Counter(re.sub(r".*/|-op\d+$", "", span["name"]) for span in spans(trace, cat="cpu_op"))


def test_steps_and_samples_are_counted_with_no_capture(job):
    assert job.progress("eager") == job.progress("cell") == (3, 10)
    assert job.progress("evaluate") == (0, 0)
    assert job.statistics()["rank"] == 1 and job.statistics()["loading_ns"]["min"] > 0


@pytest.mark.parametrize("function", ["eager", "cell"])
def test_each_eager_step_has_its_phases(job, function):
    _, trace, _ = job.capture(function)
    names = Counter(span["name"] for span in spans(trace))
    phases = ("Forward#WithLossCell", "Backward", "Optimizer#Momentum", "next(Dataset)")
    assert [names[name] for name in phases] == [3, 3, 3, 4]
    assert "Forward#TrainOneStepCell" not in names


def test_the_workers_of_a_dataset_are_recorded(job):
    losses, trace, views = job.capture("with_workers")
    assert len(losses) == len(spans(trace, "Optimizer#Momentum")) == 3
    assert len(spans(trace, "GeneratorDataset.fetch")) == 10
    assert {"trainer", "loader worker 0", "loader worker 1"} <= {row["role"] for row in views["processes"]}


def test_operators_are_those_that_mindspore_counts(job):
    (theirs, _), trace, _ = job.capture("own_profiler")
    assert operator_types(trace) == theirs
    assert (theirs["Conv2D"], theirs["Conv2DBackpropFilter"], theirs["ApplyMomentum"]) == (3, 3, 9)
    _, afterwards, _ = job.capture("eager")
    assert operator_types(afterwards)["Conv2D"] == 3


def test_shapes_memory_and_cells_change_no_result(job):
    expected = job.ask("gradients")
    found, trace, views = job.capture("gradients", "--shapes", "--memory", "--modules")
    assert found == expected
    (convolution,) = [span for span in spans(trace, cat="cpu_op") if "/Conv2D-op" in span["name"]]
    assert convolution["args"]["Input Dims"] == [[10, 1, 4, 4], [2, 1, 3, 3]]
    assert convolution["args"]["Input type"] == ["Float32", "Float32"]
    assert spans(trace, "ReluGrad")[0]["args"]["Input Dims"] == [[10, 2, 4, 4]] * 2
    assert {"nn.Cell: Net_0", "nn.Cell: Conv2d_0", "nn.Cell: Dense_0"} <= {s["name"] for s in spans(trace)}
    sizes = [event["args"]["Bytes"] for event in trace["traceEvents"] if event["name"] == "[memory]"]
    assert max(sizes) >= 10 * 2 * 4 * 4 * 4 and min(sizes) < 0
    assert views["memory-peaks"]


def test_a_function_compiled_before_the_capture_has_steps_and_operators(job):
    job.ask("compiled")
    assert job.progress("compiled") == (3, 10)
    _, trace, views = job.capture("compiled")
    assert len(spans(trace, "Compiled#compiled_step")) == 3
    assert operator_types(trace)["ApplyMomentum"] == 9
    assert sum(row["calls"] for row in views["operator"] if "/Conv2D-op" in row["name"]) == 3


def test_profile_counts_tensors_and_checks_its_arguments(job):
    expected = [{"trainable_parameters": 2}, "profile_option", "profile_option", "network"]
    assert job.ask("parameter_counts") == expected


def rows_of(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def test_the_example_writes_the_files_of_a_graph(job, tmp_path):
    with Rig(tmp_path) as rig:
        rig.start_daemon()
        env = {
            **rig.env,
            "RANK_ID": "1",
            "OMP_NUM_THREADS": "1",
            "PYTHONPATH": str(BUILD / "lib/profd/python"),
        }
        example = ROOT / "examples/mindspore_profiler.py"
        printed = subprocess.check_output([PYTHON, example], env=env, cwd=tmp_path, text=True)
    assert "{'trainable_parameters': 4}" in printed
    (folder,) = tmp_path.glob("profile/profiler-*")
    _, their_headers = job.ask("own_profiler")
    assert their_headers == {path.name: path.read_text().partition("\n")[0] for path in folder.glob("*.csv")}
    types = by("op_type", rows_of(folder / "cpu_op_type_info_1.csv"))
    details = rows_of(folder / "cpu_op_detail_info_1.csv")
    updates = [row for row in details if row["op_type"] == "ApplyMomentum"]
    assert [row["op_occurrences"] for row in updates] == ["8"] * 4
    total = types["ApplyMomentum"]
    assert (total["type_occurrences"], total["execution_frequency(per-step)"]) == ("32", "4")
    assert float(total["total_compute_time"]) == approx(sum(float(r["op_total_time(ms)"]) for r in updates))
    timeline = read_json(folder / "cpu_timeline_display_1.json")
    assert len(spans(timeline, "Compiled#TrainOneStepCell")) == 8
    assert operator_types(timeline)["ApplyMomentum"] == 32
