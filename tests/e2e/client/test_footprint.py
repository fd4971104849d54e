"""What attaching takes from a job: few addresses, no memory after a capture, and a thread that can go."""

import re
import resource
import sys
from collections import Counter

import pytest
from capture_rig import Host, Timeline
from harness import BUILD, PATIENCE_S

THRIFTY = BUILD / "tests/rigs/thrifty"
DRIVER = BUILD / "rigs/driver/libcuda.so.1"
NOT_ALLOWED = 77


@pytest.fixture
def host():
    with Host() as host:
        yield host.serve()


def record(host, job, *options):
    """Returns the trace, and what the job printed."""
    out = host.new_output()
    done = host.ctl("record", *options, "-o", out, "--", THRIFTY, job, status=None, timeout=PATIENCE_S)
    if done.returncode == NOT_ALLOWED:
        pytest.skip("needs root")
    assert done.returncode == 0, done.stderr
    return Timeline.in_folder(out), done.stdout


def test_attaching_takes_few_addresses_however_large_stacks_are(host):
    def raise_stack_limit():
        resource.setrlimit(resource.RLIMIT_STACK, (1 << 30, resource.RLIM_INFINITY))

    assert host.spawn(THRIFTY, "attach_cheaply", preexec_fn=raise_stack_limit).wait(PATIENCE_S) == 0


@pytest.mark.parametrize("job", ["locks_memory_later", "locks_memory_first"])
def test_mlockall_fills_no_ring(host, job):
    trace, _ = record(host, job)
    assert trace.outline() == ["work"]


def test_a_ring_that_cannot_be_mapped_is_a_counted_loss_until_it_can(host):
    trace, printed = record(host, "no_room_for_a_ring", "--sources", "spans")
    assert trace.outline() == ["fed"]
    assert trace.info["dropped"] == int(printed.split()[0]) - 1


def test_names_travel_with_their_events_when_the_table_cannot_grow(host):
    trace, printed = record(host, "no_room_for_names", "--sources", "spans")
    assert trace.outline() == ["first", *(f"{i:0900}" for i in range(int(printed.split()[0])))]
    assert trace.info["dropped"] == 0


def test_rings_are_given_back_after_a_capture_and_serve_the_next(host):
    job = host.spawn(THRIFTY, "gets_its_rings_back")
    host.wait_for_processes(1)
    host.start("--history", "1s", "--history-size", "64K")
    assert job.stdout.readline() == "filled\n"
    host.ctl("stop")
    assert job.stdout.readline() == "returned\n"
    capture = host.start()
    assert job.wait(PATIENCE_S) == 0
    trace = host.stop(capture)
    assert (trace.outline(), trace.processes[0]["state"]) == (["again"] * 2, "exited")


BURSTS = """
import re, sys, time, profd
SPANS, SPAN_BYTES = 16_000, 32

def resident_bytes():
    return 1024 * int(re.search(r"RssShmem:\\s*(\\d+)", open("/proc/self/status").read())[1])

span = profd.span("work")
before = resident_bytes()
for burst in range(1, 11):
    for _ in range(SPANS):
        with span:
            pass
    give_up = time.monotonic() + 3
    while time.monotonic() < give_up:
        if resident_bytes() - before > (burst + 1.5) * SPANS * SPAN_BYTES:
            sys.exit()
        time.sleep(0.01)
sys.exit("no pages were ready ahead of the writer")
"""


def test_a_busy_thread_finds_the_next_pages_of_its_ring_ready(host):
    out = host.new_output()
    host.ctl("record", "-o", out, "--", sys.executable, "-c", BURSTS)
    assert len(Timeline.in_folder(out).named("work")) in range(16_000, 160_001, 16_000)


GRADER = """
import multiprocessing, resource, sys, profd

def grade():
    with profd.span("grade"):
        resource.setrlimit(resource.RLIMIT_AS, (512 << 20, 512 << 20))
        bytearray(50 << 20)

child = multiprocessing.get_context("fork").Process(target=grade)
child.start()
child.join()
sys.exit(child.exitcode)
"""


def test_a_limit_on_addresses_that_is_set_later_is_the_jobs_to_use(host):
    out = host.new_output()
    host.ctl("record", "-o", out, "--", sys.executable, "-c", GRADER)
    assert len(Timeline.in_folder(out).named("grade")) == 1


MEASURED = """
import resource, profd

with profd.span("work"):
    pages = int(open("/proc/self/statm").read().split()[0])
print("addresses", pages * resource.getpagesize())
"""


def test_the_gpu_source_takes_no_addresses_from_a_job_without_cuda(host):
    def addresses(*options):
        done = host.ctl("record", *options, "-o", host.new_output(), "--", sys.executable, "-c", MEASURED)
        return int(re.search(r"addresses (\d+)", done.stdout)[1])

    assert addresses() - addresses("--sources", "spans") < 4 << 20


def test_recording_goes_on_while_threads_are_paused(host):
    trace, _ = record(host, "pauses_its_thread")
    assert (Counter(trace.outline()), trace.processes[0]["state"]) == ({"paused": 20}, "exited")


@pytest.mark.skipif(not DRIVER.exists(), reason="needs the CUDA module")
def test_the_cuda_modules_thread_is_paused_too_while_the_driver_is_idle(host):
    out = host.new_output()
    host.ctl("record", "-o", out, "--", "env", f"LD_PRELOAD={DRIVER}", THRIFTY, "pauses_its_thread")
    assert Counter(Timeline.in_folder(out).outline()) == {"paused": 20}


def test_a_thread_that_cannot_be_resumed_switches_everything_off(host):
    trace, _ = record(host, "cannot_resume", "--sources", "spans")
    assert trace.outline() == ["work"]


def test_a_garbage_collection_does_not_attach_a_fork(host):
    trace, _ = record(host, "collects_garbage_in_a_fork")
    assert trace.outline() == ["work"]
