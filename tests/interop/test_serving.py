"""A job that generates, or only calls its model, gets steps. A server or a notebook that waits is idle."""

import json
from pathlib import Path

import pytest
from harness import CACHE, wait_until
from idling import HANG_TRIGGER, LONG_IDLE_NS, kinds_of_findings, live, rest
from python_rig import running_rig
from summaries import by, tables

PYTHON = CACHE / "trainers/bin/python"
JOBS = Path(__file__).with_name("jobs")
NEW_TOKENS = 6
OVERTAKING_REQUESTS = 7
ITERATIONS_TO_TAKE_OVER = 32
pytestmark = pytest.mark.skipif(not PYTHON.exists(), reason="`make test-interop` installs the trainers")


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    """These tests need no operators, so no adapter is compiled for them."""
    folder = tmp_path_factory.mktemp("rig")
    no_adapter = {"CXX": "false", "PROFD_CACHE_DIR": folder / "cache"}
    with running_rig(folder, HF_HOME=CACHE / "models", **no_adapter) as made:
        yield made


class Server:
    def __init__(self, rig, job):
        self.rig, self.job = rig, job

    def steps_of(self, request):
        """The answer, and the arguments of each step that the request ended."""
        self.rig.start("--sources", "spans")
        answer = json.loads(self.job.ask(request))
        events = self.rig.trace_at_stop().events
        steps = [event["args"] for event in events if event["name"].startswith("ProfilerStep#")]
        return answer, [step for step in steps if "stage" in step or "cut" not in step]


def stages(steps):
    return [(step["stage"], step["tokens"]) for step in steps]


def test_a_language_model(rig):
    """One process serves all, in this order, as importing transformers takes most of the time."""
    with rig.job(PYTHON, JOBS / "serving_job.py") as job:
        server = Server(rig, job)
        job.ask("load")
        job.ask("by_hand")
        expected = check_a_loop_of_its_own(server)
        check_generate(server, expected)
        check_that_tokens_are_those_returned(server)
        check_requests_side_by_side(server)
        check_that_a_stuck_request_does_not_stop_the_steps(server)
        check_idle_time(rig, job)
        check_a_hang_in_a_request(rig, job)
        before = live(rig)["steps"]
        job.ask("train")
        assert live(rig)["steps"] == before + 2


def check_a_loop_of_its_own(server):
    answer, steps = server.steps_of("by_hand")
    assert stages(steps) == [("prefill", 2)] + [("decode", 2)] * (NEW_TOKENS - 1)
    return answer


def check_generate(server, expected):
    answer, steps = server.steps_of("greedy")
    assert answer == expected
    assert stages(steps) == [("prefill", 2)] + [("decode", 2)] * (NEW_TOKENS - 1)
    _, steps = server.steps_of("beams")
    assert stages(steps) == [("prefill", 1)] + [("decode", 1)] * (NEW_TOKENS - 1)
    answer, steps = server.steps_of("lookup")
    assert answer == expected
    assert len(steps) < NEW_TOKENS == sum(step["tokens"] for step in steps)
    process = live(server.rig)
    assert process["tokens_per_s"] > 0
    assert by("name", process["timers"])["prefill"]["ns"]["count"] == 4


def check_that_tokens_are_those_returned(server):
    _, steps = server.steps_of("two_best_beams")
    assert [step["tokens"] for step in steps] == [4] * NEW_TOKENS
    lengths, steps = server.steps_of("uneven")
    assert len(set(lengths)) == 3
    unfinished = [sum(length > done for length in lengths) for done in range(NEW_TOKENS)]
    assert [step["tokens"] for step in steps] == unfinished
    lengths, steps = server.steps_of("uneven_beams")
    assert min(lengths) < len(steps) <= NEW_TOKENS
    assert sum(step["tokens"] for step in steps) == sum(lengths)
    answer, steps = server.steps_of("beams_that_choose_the_padding")
    assert answer == [0] * NEW_TOKENS
    assert sum(step.get("tokens", 0) for step in steps) == NEW_TOKENS


def check_requests_side_by_side(server):
    """A step is one round of the three. Those that finish after the first end one more, with their tokens."""
    _, steps = server.steps_of("together")
    stages = [step["stage"] for step in steps]
    assert stages[:NEW_TOKENS] == ["prefill"] + ["decode"] * (NEW_TOKENS - 1)
    assert stages[NEW_TOKENS:] in ([], ["decode"])
    assert sum(step["tokens"] for step in steps) == 3 * NEW_TOKENS


def check_that_a_stuck_request_does_not_stop_the_steps(server):
    _, steps = server.steps_of("overtaken")
    later_tokens = (OVERTAKING_REQUESTS + 1) * NEW_TOKENS - ITERATIONS_TO_TAKE_OVER
    tokens = [step["tokens"] for step in steps]
    assert tokens[:5] == [ITERATIONS_TO_TAKE_OVER, 1, 1, 1, 1]
    assert sum(tokens[1:]) == later_tokens


def check_idle_time(rig, job):
    job.ask("greedy")
    capture = rig.start(*HANG_TRIGGER)
    resting = rest(rig)
    assert resting["idle"] and not resting["stalled"]
    assert " idle " in rig.ctl("top", "--once").stdout
    assert not rig.capture(capture)["traces"]
    rig.collect("stop", capture)

    rig.start()
    job.ask("greedy")
    rest(rig)
    job.ask("greedy")
    rest(rig)
    report, _ = rig.collect("stop")
    folder = rig.folder / f"out-{rig.collections}"
    assert [process["state"] for process in report["traces"][0]["processes"]] == ["running"]
    assert "hang" not in kinds_of_findings(rig, folder)
    sheets = tables(folder, "--view", "steps,goodput,processes")
    whole = [row for row in sheets["steps"] if row["state"] == "whole"]
    assert [row["stage"] for row in whole].count("decode") == 2 * (NEW_TOKENS - 1)
    assert [row["tokens"] for row in whole if row["stage"]] == [2] * (2 * NEW_TOKENS)
    idle_us = 2 * LONG_IDLE_NS / 1e3
    assert sum(row["total_us"] for row in whole) < sheets["processes"][0]["recorded_us"] - 0.9 * idle_us
    activities = by("activity", sheets["goodput"])
    assert activities["prompt"]["time_us"] > 0.9 * idle_us
    assert activities["training"]["name"] == "inference"


def check_a_hang_in_a_request(rig, job):
    job.ask("stick")
    capture = rig.start(*HANG_TRIGGER)
    wait_until(lambda: rig.capture(capture)["traces"], "the hang")
    assert not live(rig)["idle"]
    job.ask("go on")
    rig.collect("stop", capture)


def test_a_notebook_is_idle_between_its_cells(rig):
    with rig.job(PYTHON, JOBS / "notebook_job.py") as job:
        cell = "import profd; [profd.step() for _ in range(3)]"
        assert job.ask(cell) == "ok"
        capture = rig.start(*HANG_TRIGGER)
        resting = rest(rig)
        assert resting["idle"] and not resting["stalled"]
        assert not rig.capture(capture)["traces"]
        rig.collect("stop", capture)
        assert job.ask(cell) == "ok"
        after = live(rig)
        assert after["steps"] == 6
        assert after["step_ns"]["max"] < after["goodput"]["idle_ns"]
        assert after["goodput"]["idle_ns"] >= LONG_IDLE_NS
