"""Jobs of several ranks on gloo, captured while they run."""

import sys

import pytest
from harness import ROOT, is_whole
from python_rig import JOBS, Trace, inside, own_args
from python_rig import rig as rig
from summaries import tables

EXAMPLE = ROOT / "examples/torch_ddp.py"
TORCHRUN = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"]
LAUNCHES = {
    "torchrun, forked workers": [*TORCHRUN, EXAMPLE, "--workers=1", "--worker-start=fork"],
    "mp.spawn, spawned workers": [EXAMPLE, "--workers=1", "--worker-start=spawn"],
}


def wait_for_more_steps(rig, count):
    for rank in (0, 1):

        def steps(process, rank=rank):
            return process["steps"] if (process["role"], process["rank"]) == ("trainer", rank) else -1

        so_far = steps(rig.wait_for(lambda process: steps(process) >= 0))
        rig.wait_for(lambda process, goal=so_far + count: steps(process) >= goal)


@pytest.mark.parametrize("launch", LAUNCHES)
def test_an_unmodified_job_is_captured_and_trains_on(rig, launch, tmp_path):
    with rig.job(sys.executable, *LAUNCHES[launch], endless=True):
        wait_for_more_steps(rig, 2)
        check_statistics(rig)
        rig.start("--shapes")
        wait_for_more_steps(rig, 12)
        trace = rig.trace_at_stop()
        rig.ctl("start", "--steps", "3", "-o", tmp_path)
    check_exact_window(Trace(tmp_path))

    roles = {(p["metadata"].get("role"), p["metadata"].get("rank")): p for p in trace.processes}
    assert ("launcher", None) in roles
    assert len({p["metadata"]["job"] for p in trace.processes if "rank" in p["metadata"]}) == 1
    collectives = []
    for rank in (0, 1):
        trainer, worker = roles["trainer", rank], roles["loader worker 0", rank]
        assert (trainer["metadata"]["world_size"], trainer["metadata"]["backend"]) == (2, "gloo")
        assert worker["parent_pid"] == trainer["pid"]
        assert not trainer["dropped"] and not worker["dropped"]
        collectives.append(check_trainer(trace.of_process(trainer)))
        fetch = next(filter(is_whole, trace.of_process(worker).named("DataLoader.fetch")[1:]))
        assert len(trace.of_process(worker).within(fetch, "aten::randn")) == 32

    shared = collectives[0].keys() & collectives[1].keys()
    assert len(shared) >= 5
    for key in shared:
        (step_0, first), (step_1, second) = collectives[0][key], collectives[1][key]
        assert step_0 == step_1
        assert first["ts"] < second["ts"] + second["dur"] and second["ts"] < first["ts"] + first["dur"]


def check_statistics(rig):
    """They are kept with no capture."""
    steps = [
        process["recent"][-1] for process in rig.json("top")["processes"] if process["role"] == "trainer"
    ]
    assert [(step["samples"], step["loading_ns"] > 0) for step in steps] == [(32, True)] * 2


def check_exact_window(trace):
    """The hooks switch at the very step, so the first and the last step are as complete as any."""
    for name in "Forward#DistributedDataParallel", "aten::conv2d", "Optimizer.step#SGD.step":
        assert [is_whole(span) for span in trace.named(name)] == [True] * 6, name
    # gloo's thread wakes the trainer before it ends its span, so the window's edge may overtake the last.
    reductions = [is_whole(span) for span in trace.named("gloo:all_reduce")]
    assert (len(reductions), reductions[:4]) == (6, [True] * 4)


def check_trainer(trace):
    """Returns the step and the span of each collective, by its key."""
    collectives = {}
    for step in [
        span for span in trace.events if span["name"].startswith("ProfilerStep#") and is_whole(span)
    ][1:]:
        names = ["Forward#DistributedDataParallel", "Backward", "Optimizer.step#SGD.step", "aten::conv2d"]
        (_,), (backward,), (_,), (convolution,) = (trace.within(step, name) for name in names)
        assert convolution["args"]["Input Dims"][0] == [32, 1, 16, 16]
        assert step["args"]["samples"] == 32
        (reduction,) = [
            span for span in trace.named("gloo:all_reduce") if inside({**span, "dur": 0}, backward)
        ]
        assert reduction["args"]["Bytes"] == 4 * (8 * 9 + 8 + 8 * 14 * 14 * 10 + 10)
        collectives[reduction["args"]["Process Group Name"], reduction["args"]["Seq"]] = (
            step["name"],
            reduction,
        )
    return collectives


def test_keys_agree_though_ranks_start_recording_apart(rig, tmp_path):
    with rig.job(sys.executable, JOBS / "torch_collectives.py", tmp_path / "rendezvous") as job:
        assert job.ask() == "3"
        early = rig.start("--rank", "0", "--sources", "spans")
        job.ask()
        late = rig.start("--sources", "spans")
        job.ask()
        trace = rig.trace_at_stop(late)
        rig.trace_at_stop(early)

    ranks = {process["metadata"].get("rank"): trace.of_process(process) for process in trace.processes}
    calls = [
        [own_args(span) for span in ranks[rank].events if "Collective name" in span["args"]]
        for rank in range(3)
    ]
    keyed = [
        {(call["Process Group Name"], call["Seq"]): call for call in own if "Seq" in call} for own in calls
    ]
    world = {key: call for key, call in keyed[1].items() if key[0] == "0"}
    assert keyed[0] == world and keyed[1] == keyed[2]

    fields = "Collective name", "In msg nelems", "Out msg nelems", "dtype", "Bytes", "Group size"
    assert [tuple(map(keyed[1][key].get, fields)) for key in sorted(keyed[1])] == [
        *(("allreduce", size, size, "Float", 4 * size, 3) for size in (100, 200, 300, 400)),
        ("all_gather", 7, 21, "Long", 56, 3),
        ("barrier", None, None, None, None, 3),
        ("broadcast", 9, 9, "Double", 72, 2),
    ]
    send, receive = calls[0][0], calls[1][0]
    assert (send["Dst Rank"], send["Bytes"], receive["Src Rank"], receive["Bytes"]) == (1, 20, 0, 20)
    assert "Seq" not in send | receive


def test_calls_of_several_pieces_repeat_no_key_and_count_their_bytes_once(rig, tmp_path):
    trace = rig.trace_of(sys.executable, JOBS / "torch_coalesced.py", tmp_path / "rendezvous")
    keyed = []
    for process in trace.processes:
        calls = [span["args"] for span in trace.of_process(process).events if "Group size" in span["args"]]
        keyed.append(sorted((call["Seq"], call.get("Bytes", 0)) for call in calls if "Seq" in call))
        assert [call["Bytes"] for call in calls if "Seq" not in call] == [24, 28]
    assert keyed[0] == keyed[1]
    numbers, sizes = zip(*keyed[0])
    assert len(set(numbers)) == len(numbers)
    assert [size for size in sizes if size] == [20, 4, 72, 4, 4]

    rows = tables(trace.folder, "--view", "distributed", "--ranks", "0")["collectives"]
    sizes = {row["name"]: row["bytes"] for row in rows}
    assert (sizes["gloo:reduce_scatter"], sizes["gloo:all_reduce"]) == (72, 32)
