"""An unchanged JAX job gets steps, compilations with reasons, ranges, ranks, loading and checkpoints."""

import json
import socket
import statistics
import subprocess
from pathlib import Path

import pytest
from harness import CACHE
from idling import HANG_TRIGGER, rest
from python_rig import line_of, running_rig
from summaries import tables

PYTHON = CACHE / "trainers/bin/python"
JOB = Path(__file__).with_name("jobs") / "jax_job.py"
STEPS = 12
pytestmark = pytest.mark.skipif(not PYTHON.exists(), reason="`make test-interop` installs the trainers")


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    with running_rig(tmp_path_factory.mktemp("rig"), JAX_PLATFORMS="cpu") as made:
        yield made


def recorded(rig, *command):
    """Once it is known that every hook fits."""
    trace = rig.trace_of(*command)
    trace.folder = rig.folder / f"out-{rig.collections}"
    notes = {key for each in trace.processes for key in each["metadata"] if key.startswith("note.")}
    assert notes <= {"note.gpu_unused"}
    return trace


def whole_steps(trace):
    steps = [event for event in trace.events if event["name"].startswith("ProfilerStep#")]
    return [step for step in steps if not step["args"].keys() & {"cut", "unfinished"}]


@pytest.fixture(scope="module")
def training(rig):
    return recorded(rig, PYTHON, JOB, "train")


def test_the_job_computes_and_pickles_as_it_does_alone(rig, training):
    alone = subprocess.check_output([PYTHON, JOB, "train"], env=rig.env, cwd=rig.folder, text=True)
    assert training.output.splitlines()[-1] == alone.splitlines()[-1]


def test_each_call_of_the_function_that_trains_is_a_step(training):
    steps = whole_steps(training)
    assert [len(training.within(step, "Jit#update")) for step in steps] == [1] * STEPS
    assert [len(training.within(step, "Jit#augment")) for step in steps] == [1] * STEPS


def test_an_evaluation_ends_no_step_and_excuses_its_own(training):
    step = training.one("ProfilerStep#7")
    assert len(training.within(step, "Jit#loss_of")) == len(training.named("Jit#loss_of")) == 5
    assert step["args"]["excused"] and "excused" not in training.one("ProfilerStep#9")["args"]


def test_a_second_compilation_names_the_argument_that_changed(training):
    again = training.one("Recompile#update")["args"]
    assert again["reason"] == "argument images changed its shape or type from float32[8,4] to float32[5,4]"
    assert again["line"] == line_of(JOB, "# PLACE update")


def test_other_reasons_to_compile_again_are_named(rig):
    trace = recorded(rig, PYTHON, JOB, "retrace")
    assert (
        trace.one("Recompile#raised")["args"]["reason"]
        == "static argument power changed its value from 2 to 3"
    )
    assert "from float32[8] to float32[5]" in trace.one("Recompile#warmed")["args"]["reason"]
    assert "new function object" in trace.one("Recompile#<lambda>")["args"]["reason"]


def test_annotations_are_spans(training):
    assert [span["args"]["step_num"] for span in training.named("train")] == list(range(STEPS))
    assert len(training.within(training.one("evaluate"), "Jit#loss_of")) == 5


def test_grain_gives_the_loading_time_and_the_samples(training):
    steps = whole_steps(training)
    assert [len(training.within(step, "next(grain)")) for step in steps] == [1] * STEPS
    assert [step["args"]["samples"] for step in steps] == [8] * (STEPS - 1) + [5]


def test_only_a_save_that_is_due_is_a_checkpoint(training):
    assert training.one("Checkpoint#AsyncCheckpointer.save")["args"]["line"] == line_of(JOB, "# PLACE save")


def test_steps_that_are_only_queued_last_until_their_work_is_done(rig):
    trace = recorded(rig, PYTHON, JOB, "run_ahead")
    loop_us = json.loads(trace.output.splitlines()[-1])["loop_us"]
    rows = tables(trace.folder, "--view", "steps")["steps"]
    totals_us = [row["total_us"] for row in rows if row["state"] == "whole" and row["step"] > 0]
    assert len(totals_us) == STEPS
    # By the host's times most steps would be next to nothing, and the wait would be in none.
    assert 0.5 * loop_us < sum(totals_us) < 1.5 * loop_us
    assert statistics.median(totals_us) > 0.2 * loop_us / STEPS

    # The wait for all of them, after the last call, is time in those steps in every table.
    assert [row["other_us"] for row in rows] == [row["total_us"] for row in rows]
    hottest = tables(trace.folder, "--view", "samples")["hottest"]
    step_us = tables(trace.folder, "--view", "processes")["processes"][0]["step_avg_us"]
    assert hottest[0]["function"] == "run_ahead" and hottest[0]["per_step_us"] > 0.5 * step_us


def test_two_processes_have_their_ranks(rig):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{free.getsockname()[1]}"
    script = '"$@" 1 & "$@" 0 && wait $!'
    trace = recorded(rig, "sh", "-c", script, "sh", PYTHON, JOB, "rank", address)
    ranks = {each["metadata"]["rank"]: len(whole_steps(trace.of_process(each))) for each in trace.processes}
    assert ranks == {0: STEPS, 1: STEPS}


def test_a_server_is_idle_between_its_requests(rig):
    with rig.job(PYTHON, JOB, "serve") as job:
        assert [job.ask() for _ in range(3)] == ["2.0"] * 3
        capture = rig.start(*HANG_TRIGGER)
        resting = rest(rig)
        assert resting["idle"] and not resting["stalled"]
        assert not rig.capture(capture)["traces"]
        rig.collect("stop", capture)
