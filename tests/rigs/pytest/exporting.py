"""Runs `profctl export`, and writes small traces whose every number is known."""

import json
import subprocess

from harness import BUILD, PROFCTL

START_US = 1_700_000_000 * 10**6


def make_trace(path, *arguments):
    with path.open("wb") as out:
        subprocess.run([BUILD / "tests/rigs/make_trace", *map(str, arguments)], stdout=out, check=True)
    return path


def run_export(*arguments, status=0):
    done = subprocess.run([PROFCTL, "export", *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return done


def export(source, output, *options):
    run_export(source, "-o", output, *options)
    return output


def event(category, name, begin_us, duration_us, pid=10, tid=10, **args):
    place = {"pid": pid, "tid": tid, "ts": START_US + begin_us, "dur": duration_us}
    return {"ph": "X", "cat": category, "name": name, **place, "args": args}


def training_events(rank):
    """Steps 0 to 3, of 100 us each, inside an epoch. Each kernel runs during the step after its launch."""
    events = [event("user_annotation", "epoch", 0, 400)]
    for step in range(4):
        at, ids = step * 100, {"correlation": step + 1}
        collective = {"Seq": step, "Process Group Name": "0", "Bytes": 4096}
        events += [
            event("user_annotation", f"ProfilerStep#{step}", at, 100),
            event("user_annotation", "batch 7", at + 1, 9, stream=3),
            event("cpu_op", "aten::mm", at + 20, 30),
            event("cuda_runtime", "cudaLaunchKernel", at + 25, 5, **ids),
            event("kernel", "gemm", at + 110, 40, pid=0, tid=7, device=0, stream=7, **ids),
            event("user_annotation", "fetch", at + 10, 20, pid=11, tid=11),
        ]
        if (rank, step) != (1, 0):
            events.append(event("user_annotation", "gloo:all_reduce", at + 60, 20, **collective))
    return events


def write_trace(path, events, **keys):
    path.write_text(json.dumps({**keys, "traceEvents": events}))
    return path


def write_two_ranks(folder):
    """Each has a trainer and a process with no steps. Rank 1 missed the first collective."""
    folder.mkdir()
    for rank in (0, 1):
        info = {"backend": "gloo", "rank": rank, "world_size": 2}
        write_trace(folder / f"{rank}.json", training_events(rank), distributedInfo=info)
    return folder
