"""Writes the tables of `profctl summary` under the names and headers that MindSpore's profiler gives them."""

from __future__ import annotations

import csv
import re
import warnings
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from .._profctl import warn
from .._result import Result, Row, printable

_CPU_TYPES = "op_type,type_occurrences,execution_frequency(per-step),total_compute_time,avg_time(ms),percent"
_CPU_DETAILS = (
    "op_side,op_type,op_name,full_op_name,op_occurrences,op_total_time(ms),op_avg_time(ms),total_proportion,"
    "subgraph,pid"
)
_GPU_TYPES = "op_type,type_occurrences,total_time(us),total_proportion,avg_time(us)"
_GPU_DETAILS = (
    "op_side,op_type,op_name,op_full_name,op_occurrences,op_total_time(us),op_avg_time(us),total_proportion,"
    "cuda_activity_cost_time(us),cuda_activity_call_count"
)


class _Total(NamedTuple):
    """Of an operator or a type. MindSpore names a graph's operators like Default/net/Conv2D-op3."""

    type: str
    name: str
    full_name: str
    calls: int
    time: float
    mean: float
    share: float


def _totals(rows: Iterable[tuple[str, int, float]]) -> list[_Total]:
    ordered = sorted((row for row in rows if row[1]), key=lambda row: -row[2])
    whole = sum(time for _, _, time in ordered) or 1
    totals = []
    for full_name, calls, time in ordered:
        match = re.fullmatch(r"(?:.*/)?((.+)-op\d+)", full_name)
        name, kind = match.groups() if match else (full_name, full_name)
        totals.append(_Total(kind, name, full_name, calls, time, time / calls, time / whole))
    return totals


def _by_type(operators: list[_Total]) -> list[_Total]:
    groups = defaultdict(list)
    for each in operators:
        groups[each.type].append(each)
    return _totals(
        (kind, sum(each.calls for each in group), sum(each.time for each in group))
        for kind, group in groups.items()
    )


def _cell(value: object) -> str:
    """Names stay text, in a spreadsheet and in a terminal."""
    if not isinstance(value, str):
        return f"{value:.9g}" if isinstance(value, float) else str(value)
    text = printable(value)
    return f"'{text}" if text.startswith(("=", "+", "-", "@")) else text


def _write_csv(path: Path, header: str, rows: Iterable[Sequence[object]]) -> None:
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows(
            [header.split(","), *(map(_cell, row) for row in rows)]
        )


def _write_cpu(folder: Path, device: int, rows: list[Row], process: Row, left_out: set[str]) -> None:
    operators = _totals((row["name"], row["calls"], row["host_self_us"] / 1000) for row in rows)
    steps = process["steps"] or 1
    types = [(op.type, op.calls, op.calls / steps, op.time, op.mean, op.share) for op in _by_type(operators)]
    details = [
        (
            "Host",
            *op,
            op.full_name.partition("/")[0] if op.name != op.full_name else "Default",
            process["pid"],
        )
        for op in operators
        if op.type not in left_out
    ]
    _write_csv(folder / f"cpu_op_type_info_{device}.csv", _CPU_TYPES, types)
    _write_csv(folder / f"cpu_op_detail_info_{device}.csv", _CPU_DETAILS, details)


def _write_gpu(folder: Path, device: int, rows: list[Row], left_out: set[str]) -> None:
    kernels = _totals((row["name"], row["calls"], row["device_total_us"]) for row in rows)
    types = [(op.type, op.calls, op.time, op.share, op.mean) for op in _by_type(kernels)]
    details = [("Device", *op, op.time, op.calls) for op in kernels if op.type not in left_out]
    _write_csv(folder / f"gpu_op_type_info_{device}.csv", _GPU_TYPES, types)
    _write_csv(folder / f"gpu_op_detail_info_{device}.csv", _GPU_DETAILS, details)


def _write_timestamps(path: Path, result: Result, rank: int | None) -> None:
    calls = defaultdict(list)
    for event in result.events(ranks=rank):
        if event.kind == "operator" and event.state == "whole":
            calls[event.name].append(f"{event.begin_ns},{event.duration_ns / 1e6:.6f},0 ")
    with path.open("w", encoding="utf-8") as file:
        file.writelines(f"{name};HostCpuOps;{''.join(times)}\n" for name, times in calls.items())


def _tables(result: Result, rank: int | None, *names: str) -> dict[str, list[Row]]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "the first step took")  # these files hold no step times
        return result.tables(*names, ranks=rank, time_unit="us")


def ranks_of(result: Result) -> list[int]:
    return sorted({row["rank"] or 0 for row in _tables(result, None, "processes")["processes"]})


def write_files(result: Result, rank: int | None, folder: Path, device: int, left_out: set[str]) -> None:
    """Of one rank, or of the whole trace. `left_out` are the types that the detail files do not list."""
    tables = _tables(result, rank, "operator", "kernel", "processes")
    operators, kernels = tables["operator"], tables["kernel"]
    if not operators and not kernels:
        warn("no operator was recorded: none ran, or they ran on a device that profd does not see")
    _write_cpu(
        folder, device, operators, max(tables["processes"], key=lambda row: row["steps"] or 0), left_out
    )
    _write_timestamps(folder / f"cpu_op_execute_timestamp_{device}.txt", result, rank)
    if kernels:
        _write_gpu(folder, device, kernels, left_out)
    timeline = folder / f"{'gpu' if kernels else 'cpu'}_timeline_display_{device}.json"
    result.run("export", f"--output={timeline}", *([] if rank is None else [f"--ranks={rank}"]))
