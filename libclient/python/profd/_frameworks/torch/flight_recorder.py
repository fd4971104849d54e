"""Tells a hang report what PyTorch's Flight Recorder has seen queued and done in each process group.

trace/meaning/queues.h has the form. Nothing here calls CUDA, which could block or ruin a graph capture.
"""

from __future__ import annotations

import atexit
import json
import math
from typing import Any

import torch

from ... import _native

Entry = dict[str, Any]

MAX_CALLS = 512  # of all groups together, since they must fit the process's metadata
# In the others, ranks may pass different sizes.
EQUAL_INPUTS = ("all_reduce", "allreduce", "broadcast", "reduce", "_all_gather_base", "_reduce_scatter_base")


def watch() -> None:
    _native.call_when_hung(_publish)
    atexit.unregister(_native.end_hang_calls)
    atexit.register(_native.end_hang_calls)


def _publish(key: str) -> None:
    names = dict(torch.distributed.distributed_c10d._world.pg_names)
    backends: list[tuple[str, int, Any]] = [
        (name, group.size(), backend)
        for group, name in names.items()
        for backend in dict.fromkeys(map(group._get_backend, group._device_types))
    ]
    old_nccl = [each for each in backends if type(each[2]).__name__ == "ProcessGroupNCCL"]
    others = [each for each in backends if each not in old_nccl]
    queues = _queues_of_old_nccl(old_nccl) if old_nccl else []
    for library in sorted({backend.name() for _, _, backend in others}):
        sizes = {name: size for name, size, backend in others if backend.name() == library}
        found = queues_from_entries(_dump_entries(library), sizes, on_host=library == "gloo")
        for queue in found:
            if len({backend.name() for name, _, backend in backends if name == queue["group"]}) > 1:
                queue["group"] += f" {library}"  # each of a group's backends counts for itself
        queues += found
    _native.set_metadata(key, queues)


def _dump_entries(library: str) -> list[Entry] | None:
    """None if this release of PyTorch records nothing for that backend."""
    c10d = torch._C._distributed_c10d
    if torch.__version__ >= "2.15":  # it compares as a version; from then on, each backend has a recorder
        text = c10d._dump_fr_trace_json(True, False, library)
    elif library == "gloo" and hasattr(c10d, "_dump_fr_trace_json"):
        text = c10d._dump_fr_trace_json(True, False)
    else:
        return None
    entries: list[Entry] | None = json.loads(text).get("entries")
    return entries


def _kind(entry: Entry, on_host: bool) -> tuple[str, int, str]:
    operation = entry["profiling_name"].partition(":")[2]
    has_equal_inputs = operation in EQUAL_INPUTS or (on_host and operation == "all_gather")
    if not has_equal_inputs or not entry["input_dtypes"]:
        return operation, 0, ""
    return operation, sum(map(math.prod, entry["input_sizes"])), entry["input_dtypes"][0]


def _is_open(entry: Entry) -> bool:
    return not entry["retired"] and entry["state"] != "completed"


def _queue(entries: list[Entry], most_calls: int, on_host: bool) -> Entry:
    # Calls that are coalesced share a number, and the first speaks for them.
    collectives = {entry["collective_seq_id"]: entry for entry in reversed(entries) if not entry["is_p2p"]}
    queued = max(collectives, default=0)
    oldest_open = min((number for number in collectives if _is_open(collectives[number])), default=queued + 1)
    kinds: dict[tuple[str, int, str], int] = {}
    calls = []
    for number in range(queued, queued - most_calls, -1):
        if number not in collectives:
            break
        calls.append(kinds.setdefault(_kind(collectives[number], on_host), len(kinds)))
    return {
        "queued": queued,
        "done": oldest_open - 1,
        "busy": any(entry["is_p2p"] and _is_open(entry) for entry in entries),
        "on_host": on_host,
        "kinds": list(kinds),
        "calls": calls,
    }


def queues_from_entries(entries: list[Entry] | None, sizes: dict[str, int], on_host: bool) -> list[Entry]:
    """`sizes` has the number of ranks of each group, by its name."""
    if not entries:
        return []
    has_forgotten = entries[0]["record_id"] > 0
    queues = []
    for name, size in sizes.items():
        own = [entry for entry in entries if entry["process_group"][0] == name]
        if has_forgotten and all(entry["is_p2p"] for entry in own):
            continue
        queues.append({"group": name, "size": size, **_queue(own, MAX_CALLS // len(sizes), on_host)})
    return queues


def _queues_of_old_nccl(backends: list[tuple[str, int, Any]]) -> list[Entry]:
    """Dumping its entries would query CUDA events, so only the watchdog's counts are read."""
    text = torch._C._distributed_c10d._dump_nccl_trace_json(False, False)  # type: ignore[attr-defined]
    statuses = json.loads(text)["pg_status"]
    queues = []
    for place, (name, size, backend) in enumerate(backends):
        status = statuses.get(str(getattr(backend, "uid", place)))
        queue = queue_from_status(status, backend._get_sequence_number_for_group())
        queues.append({"group": name, "size": size, **queue})
    return queues


def queue_from_status(status: dict[str, str] | None, queued: int) -> Entry:
    """A status counts sends and receives in the same fields, so it holds only if it has the right count."""
    if queued == 0:
        return {"queued": 0, "done": 0}
    if status is None or int(status["last_enqueued_collective"]) != queued:
        return {"queued": queued, "busy": True}
    done = max(int(status["last_completed_collective"]), 0)
    started = int(status["last_started_collective"])  # negative without TORCH_NCCL_ENABLE_TIMING=1
    if started < 0:
        return {"queued": queued, "done": done}
    return {"queued": queued, "started": max(started, done), "done": done, "busy": started > done}
