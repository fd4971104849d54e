"""The source `samples` reads the right stacks and states from each CPython, and does the job no harm."""

import re
import subprocess
import sys

import pytest
from capture_rig import Host, succeeds
from harness import BUILD
from pythons import every_python, oldest_and_newest_python
from sampled_trace import JOB, Recorded, percents

SANITIZED = BUILD / "asan/lib/libprofd.so.1"


@pytest.fixture(scope="module")
def served():
    with Host() as host:
        yield host.serve()


@pytest.fixture(scope="module", params=every_python())
def tour(served, request):
    return Recorded(served, request.param, JOB, "tour")


@pytest.fixture(scope="module", params=every_python())
def churn(served, request):
    return Recorded(served, request.param, JOB, "churn")


def was_seen(samples, stack):
    return any(sample.stack[: len(stack)] == stack for sample in samples)


def test_stacks_are_the_ones_that_python_itself_gives(tour):
    stacks = tour.truth["stacks"]
    assert len(stacks) == 7
    assert [name for name, stack in stacks.items() if not was_seen(tour.samples, stack)] == []


def test_each_kind_of_wait_has_its_state(tour):
    last_states = {name: tour.of_thread(tid) for name, tid in tour.truth["waiters"].items()}
    for name, samples in last_states.items():
        blocked = [sample for sample in samples if sample.state not in ("running", "runnable", "gil")]
        assert percents(blocked, lambda sample: sample.state).most_common(1)[0][0] == name.split()[0]


def test_a_waiting_threads_samples_are_merged_and_do_not_overlap(tour):
    samples = [each for each in tour.of_thread(tour.truth["waiters"]["sleep"]) if each.state == "sleep"]
    assert len(samples) < len(tour.of_thread(tour.truth["pid"])) / 5
    for earlier, later in zip(samples, samples[1:]):
        assert later.end_ns - later.duration_ns >= earlier.end_ns - 1000


def test_c_code_that_holds_the_gil_is_seen_and_named_as_the_holder(tour):
    main = tour.truth["pid"]
    asleep = [sample for sample in tour.of_thread(main) if sample.state == "sleep"]
    assert was_seen(asleep, tour.truth["stacks"]["holds the GIL"])
    waiting = [sample for sample in tour.of_thread(tour.truth["rival"]) if sample.state == "gil"]
    assert percents(waiting, lambda sample: sample.holder)[main] > 50


def test_a_thread_that_runs_python_holds_the_gil(tour):
    spinning = [sample for sample in tour.inside("spin") if sample.state == "running"]
    assert percents(spinning, lambda sample: sample.holder)[tour.truth["pid"]] > 50


def test_code_at_a_freed_address_has_its_own_name(churn):
    def agrees(sample):
        found = re.search(r"(even|odd) \S+ made_(\d+) \(<made (\d+)>:2\)", " ".join(sample.stack))
        return found and found[2] == found[3] and found[1] == ["even", "odd"][int(found[2]) % 2]

    samples = [sample for sample in churn.inside("generates_code") if "spin" in sample.functions]
    assert len({sample.functions[-2] for sample in samples}) > 10
    # A function may be replaced in the moment between the reading of a stack and of its names.
    assert sum(not agrees(sample) for sample in samples) <= 1 + len(samples) / 50


def test_threads_and_forks_that_come_late_are_sampled(churn):
    assert any("spin" in sample.functions for sample in churn.of_thread(churn.truth["late thread"]))
    in_worker = churn.inside("in_a_child")
    assert {(sample.pid, sample.tid) for sample in in_worker} == {(churn.truth["worker"],) * 2}


def test_a_stack_that_is_too_deep_keeps_its_inner_frames(churn):
    deepest = [sample for sample in churn.inside("spin") if "descend" in sample.functions]
    assert {sample.functions[0] for sample in deepest} == {"(outer frames)"}


@pytest.mark.skipif(not SANITIZED.exists(), reason="needs `make sanitized`")
@pytest.mark.parametrize("python", oldest_and_newest_python())
def test_the_address_sanitizer_finds_nothing(served, python):
    runtime = subprocess.check_output(["cc", "-print-file-name=libasan.so"], text=True).strip()
    # Older sanitizer runtimes cannot start where the kernel randomizes addresses widely.
    fixed = ["setarch", "-R"] if succeeds("setarch", "-R", "true") else []
    variables = f"LD_PRELOAD={runtime} {SANITIZED}", "ASAN_OPTIONS=detect_leaks=0"
    job = Recorded(served, *fixed, "env", *variables, python, JOB, "churn")
    assert job.inside("generates_code")


def test_greenlets_have_their_own_stacks(served):
    job = Recorded(served, sys.executable, JOB, "greenlets")
    for stack in job.truth["stacks"].values():
        assert was_seen(job.samples, stack)


def test_torn_stacks_are_cut_and_counted(served):
    job = Recorded(served, sys.executable, JOB, "tiny_calls", "0.5")
    lines = JOB.read_text().splitlines()

    def is_impossible(sample):
        if sample.functions[-1] not in ("left", "right"):
            return False
        caller_line = int(sample.stack[-2].rpartition(":")[2][:-1])
        return lines[caller_line - 1].strip() != f"{sample.functions[-1]}()"

    samples = job.inside("tiny_calls")
    assert sum(map(is_impossible, samples)) < len(samples) / 20
    assert 0 <= job.metadata["samples.torn"] < job.metadata["samples.stacks"]


def test_a_name_that_looks_freed_is_never_shown(served):
    """Freed memory starts with zeros. This file name has one for good, so that every read meets it."""
    script = """
import time

def sound():
    time.sleep(0.3)

def freed():
    time.sleep(0.3)

freed.__code__ = freed.__code__.replace(co_filename=chr(0) + "made.py")
freed()
sound()
"""
    job = Recorded(served, sys.executable, "-c", script)
    assert job.inside("sound")
    assert job.metadata["samples.torn"] > 0
    assert not job.inside("freed")


# The last is a version that is known, but is not the one that runs.
OTHER_MINOR = 12 if sys.version_info.minor != 12 else 11
CLAIMS = {99: "3.99 is not one that this profd can read", OTHER_MINOR: "is not laid out like the usual build"}


@pytest.mark.parametrize("minor", CLAIMS)
def test_a_python_that_cannot_be_read_gets_a_note_and_states(served, minor):
    script = f"""
import sys, time
sys.path.insert(0, {str(BUILD / "lib/profd/python")!r})
sys.hexversion = 0x03{minor:02x}00f0
import profd
profd.attach()
time.sleep(0.3)
"""
    job = Recorded(served, sys.executable, "-I", "-c", script)
    assert CLAIMS[minor] in job.metadata["note.samples"]
    assert {len(sample.stack) for sample in job.samples} == {1}
    assert any(sample.state == "sleep" and sample.stack[0].startswith("[python") for sample in job.samples)
