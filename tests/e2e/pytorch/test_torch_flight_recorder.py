"""Hang reports from PyTorch's real Flight Recorder, on gloo. Each hang begins before the capture does."""

import re
import sys

import pytest
from harness import PROFCTL, Rig, read_traces, wait_until
from torch_release import RELEASE, since

pytestmark = since(2, 8, "gloo's Flight Recorder")

JOB = """
import os, sys, torch, torch.distributed as dist, profd
rank = 0 if os.fork() == 0 else 1
dist.init_process_group("gloo", init_method="file://" + sys.argv[1], rank=rank, world_size=2)
pair = dist.new_group([0, 1])
for _ in range(5):
    dist.all_reduce(torch.ones(8), group=pair)
    profd.step()

def read_settings():
    os.write(1, b"waiting\\n")
    input()

(dist.send if rank else dist.recv)(torch.ones(1), 1 - rank, group=pair)
if rank == 1:
    read_settings()
work = dist.all_reduce(torch.ones(8), group=pair, async_op=True)
if rank == 0:
    os.write(1, b"waiting\\n")
work.wait()
profd.step()

if rank == 0:
    work = dist.all_reduce(torch.ones(8), group=pair, async_op=True)
else:
    work = dist.broadcast(torch.ones(4), 0, group=pair, async_op=True)
os.write(1, b"waiting\\n")
work.wait()
"""


def counts(trigger):
    return dict(re.findall(r"Collectives of rank (\d) .* in group '1': (.*)", trigger["report"]))


def look_once(rig):
    """None if the machine was so busy that a rank was given up on."""
    capture = rig.start("--history", "30s", "--trigger", "hang=500ms")
    wait_until(lambda: rig.capture(capture)["triggers"], "the trigger")
    folder = rig.folder / f"hang-{capture}"
    rig.ctl("stop", capture, "-o", folder, status=None)
    windows = [window for trace in read_traces(folder) for window in trace["profd"]["windows"]]
    (trigger,) = [window["trigger"] for window in windows if window.get("trigger")]
    if len(counts(trigger)) < 2:
        return None
    return trigger, rig.json("diagnose", folder)["findings"][0]


def look_at_top(rig):
    verdicts = [process["collectives"] for process in rig.json("top")["processes"]]
    return all(verdicts) and [(verdict["cause"], verdict["at_fault"]) for verdict in verdicts]


def look_at_hang(rig, job):
    waiting = (line for line in job.stdout if line.endswith("waiting\n"))  # some gloos print here too
    assert next(waiting) and next(waiting)
    trigger, finding = wait_until(lambda: look_once(rig), "both ranks to tell of their queues")
    return trigger, finding, wait_until(lambda: look_at_top(rig), "a verdict in top")


@pytest.fixture(scope="module")
def hangs(tmp_path_factory):
    with Rig(tmp_path_factory.mktemp("flight")) as rig:
        rig.start_daemon()
        command = PROFCTL, "run", "--no-history", "--", sys.executable, "-c", JOB, rig.folder / "store"
        env = {"GLOO_SOCKET_IFNAME": "lo"}
        if RELEASE < (2, 11):  # the recorder is off by default
            env["TORCH_FR_BUFFER_SIZE"] = "2000"
        job = rig.spawn(*command, env=env)
        stuck_host = look_at_hang(rig, job)
        print(file=job.stdin, flush=True)
        return stuck_host, look_at_hang(rig, job)


def test_a_rank_that_has_not_queued_the_collective_is_a_stuck_host(hangs):
    trigger, finding, top = hangs[0]
    assert top == [("stuck_host", False), ("stuck_host", True)]
    assert "the host of rank 1 has not queued all_reduce number 6 of group '1'" in trigger["text"]
    assert counts(trigger) == {"0": "queued 6, done 5", "1": "queued 5, done 5"}
    assert (finding["kind"], finding["ranks"], finding["numbers"]["queues"]) == ("hang", [1], "stuck_host")
    assert finding["locations"][0]["function"] == "read_settings"


def test_ranks_that_wait_at_one_line_for_different_collectives_are_a_mismatch(hangs):
    trigger, finding, top = hangs[1]
    assert top == [("operation_mismatch", False), ("operation_mismatch", True)]
    cause = "rank 1 called broadcast of 4 Float, and others all_reduce of 8 Float, as collective number 7"
    assert cause in trigger["text"] and cause in finding["title"]
    assert finding["ranks"] == [1]
