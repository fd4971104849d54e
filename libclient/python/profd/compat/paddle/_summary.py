"""Lays the tables of `profctl summary` out as Paddle does."""

from __future__ import annotations

import functools
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Union

from paddle.profiler import SortedKeys, SummaryView

from ..._result import Result, Row, printable

Line = Union[Sequence[object], str]  # cells, or a heading

_UNITS_NS = {"s": 1e9, "ms": 1e6, "us": 1e3, "ns": 1}
_PHASES = ("Dataloader", "Forward", "Backward", "Optimization")
_WORK = ("Kernel", "Memcpy", "Memset")
_STATISTICS = ("total", "avg", "max", "min")
_CPU, _GPU = (f"{place} Total / Avg / Max / Min / Ratio(%)" for place in ("CPU", "GPU"))
_OPERATOR_WIDTH, _KERNEL_WIDTH = 52, 90


class Options(NamedTuple):
    sort: str
    detail: bool
    per_thread: bool
    unit: str
    views: list[SummaryView]

    @classmethod
    def checked(cls, sorted_by: Any, detail: bool, per_thread: bool, unit: str, views: Any) -> Options:
        if not isinstance(sorted_by, SortedKeys):
            raise TypeError(f"sorted_by must be a member of SortedKeys, not {sorted_by!r}")
        if unit not in _UNITS_NS:
            raise ValueError(f"time_unit must be one of {', '.join(_UNITS_NS)}, not {unit!r}")
        chosen = [views] if isinstance(views, SummaryView) else list(SummaryView if views is None else views)
        if not all(isinstance(view, SummaryView) for view in chosen):
            raise TypeError(f"views must be a member of SummaryView or a list of them, not {views!r}")
        return cls(f"{sorted_by.name[:3]}-{sorted_by.name[3:]}".lower(), detail, per_thread, unit, chosen)


# ---- Layout ----


def _cut(name: str, width: int) -> str:
    return name if len(name) <= width else name[: width - 3] + "..."


def _percent(part: float | None, whole: float | None) -> str:
    return f"{100 * (part or 0) / whole if whole else 0:.2f}"


class _Table:
    def __init__(self, *widths: int) -> None:
        self.widths = widths
        self.width = sum(widths) + 2 * len(widths) - 2
        self.rule = self.row(["-" * width for width in widths])

    def row(self, line: Line) -> str:
        if isinstance(line, str):
            return f"{line:-^{self.width}}"
        return "".join(f"{printable(cell):{width}}  " for cell, width in zip(line, self.widths))

    def block(self, headers: Sequence[str], lines: Iterable[Line]) -> list[str]:
        return [self.rule, self.row(headers), self.rule, *map(self.row, lines)]

    def note(self, text: str) -> list[str]:
        return [self.rule, "Note:", text, "-" * self.width]


def _fitted(name_width: int, lines: list[Line], timings: int, *more: int) -> _Table:
    """The columns of calls and of timings grow with their cells, as does that of names if its width is 0."""
    rows = [line for line in lines if not isinstance(line, str)]

    def widest(column: int, least: int) -> int:
        return max([least, *(len(printable(row[column])) for row in rows)])

    grown = [widest(2 + column, 40) for column in range(timings)]
    return _Table(name_width or widest(0, 0), widest(1, 6), *grown, *more)


def _with_details(rows: list[Row]) -> list[tuple[Row, list[Row]]]:
    families: list[tuple[Row, list[Row]]] = []
    for row in rows:
        if row["depth"]:
            families[-1][1].append(row)
        else:
            families.append((row, []))
    return families


# ---- The views. Each returns its lines, or none if it has no data. ----


class _Summary:
    def __init__(self, trace: Result, options: Options, system_utilization: float) -> None:
        self.options, self.system_utilization = options, system_utilization
        self.read = functools.partial(
            trace.tables, no_workers=True, group_by="type", detail=True, sort=options.sort
        )
        self.tables = self.read("event-types", "device", "event", "kernel", "memory")
        self.types = {row["event_type"]: row for row in self.tables["event-types"]}
        self.steps = self.types.get("ProfileStep", {})
        self.total_ns = self.steps.get("host_busy_ns", 0)

    @functools.cached_property
    def threads(self) -> dict[str, list[tuple[Row, list[Row]]]]:
        """The spans, each with what it holds, under the heading of their thread."""
        rows = (
            self.read("event", per_thread=True)["event"] if self.options.per_thread else self.tables["event"]
        )
        threads = defaultdict(list)
        for row, details in _with_details(rows):
            if row["calls"]:
                threads[f"Thread: {row.get('thread', 'All threads merged')}"].append((row, details))
        return threads

    def time(self, ns: float | None) -> str:
        return "-" if ns is None else f"{ns / _UNITS_NS[self.options.unit]:.2f}"

    def timing(self, row: Row, place: str, whole_ns: float | None) -> str:
        times = [row.get(f"{place}_{statistic}_ns") for statistic in _STATISTICS]
        return " / ".join([*map(self.time, times), "-" if times[0] is None else _percent(times[0], whole_ns)])

    def cells(self, name: str, row: Row, host_ns: float | None, device_ns: float | None) -> list[object]:
        return [name, row["calls"], self.timing(row, "host", host_ns), self.timing(row, "device", device_ns)]

    def begin(self, name: str, table: _Table, headers: Sequence[str], lines: Iterable[Line]) -> list[str]:
        return [table.row(f"{name} Summary"), f"Time unit: {self.options.unit}", *table.block(headers, lines)]

    def device(self) -> list[str]:
        used = {row["device"]: row["utilization_percent"] for row in self.tables["device"]}
        lines: list[Line] = [("CPU(Process)", _percent(used.pop("cpu", 0), 100))]
        lines.append(("CPU(System)", _percent(self.system_utilization, 1)))
        lines += [(device.upper().replace(" ", ""), _percent(share, 100)) for device, share in used.items()]
        table = _Table(30, 20)
        note = "A process can pass 100%, which is one core.\nA GPU is in use while any kernel runs on it."
        return [
            table.row("Device Summary"),
            *table.block(("Device", "Utilization (%)"), lines),
            *table.note(note),
        ]

    def overview(self) -> list[str]:
        def line(name: str, calls: int, ns: float) -> list[object]:
            return ["  " + name, calls, self.time(ns), _percent(ns, self.total_ns)]

        on_host, on_device = [], []
        for name, row in self.types.items():
            if name in _PHASES and row["outermost_calls"]:
                on_host.append((name, row["outermost_calls"], row["host_total_ns"]))
            elif row["host_calls"]:
                on_host.append((name, row["host_calls"], row["host_busy_ns"]))
            if row["device_calls"] and name != "Computation":
                on_device.append(line(name, row["device_calls"], row["device_busy_ns"]))
        lines = [line(*each) for each in sorted(on_host, key=lambda each: -each[2])]
        lines[0][0] = str(lines[0][0]).lstrip()
        table = _Table(25, 25, 25, 25)
        return [
            *self.begin("Overview", table, ("Event Type", "Calls", "CPU Time", "Ratio (%)"), lines),
            *table.block(("", "Calls", "GPU Time", "Ratio (%)"), on_device),
            *table.note(
                "Events of one type that overlap count once. Types overlap too, so the ratios do not add up."
            ),
        ]

    def model(self) -> list[str]:
        phases = [name for name in _PHASES if self.types.get(name, {}).get("outermost_calls")]
        if not phases or not self.steps["outermost_calls"]:
            return []
        wholes = {"host": self.total_ns, "kernel": self.steps["kernel_total_ns"]}
        lines: list[Line] = []
        for name in ("ProfileStep", *phases):
            row, calls = self.types[name], self.types[name]["outermost_calls"]
            row = {**row, **{f"{place}_avg_ns": row[f"{place}_total_ns"] / calls for place in wholes}}
            timings = [self.timing(row, place, whole) for place, whole in wholes.items()]
            lines.append([name if name == "ProfileStep" else "  " + name, calls, *timings])
        rest = {
            f"{place}_total_ns": whole - sum(self.types[name][f"{place}_total_ns"] for name in phases)
            for place, whole in wholes.items()
        }
        lines.append(["  Others", "-", *(self.timing(rest, place, whole) for place, whole in wholes.items())])
        table = _fitted(15, lines, 2)
        note = "GPU time is the sum of the kernels that a phase launched, also where they overlap."
        return [*self.begin("Model", table, ("Name", "Calls", _CPU, _GPU), lines), *table.note(note)]

    def distribution(self) -> list[str]:
        if not (communication := self.types.get("Communication")):
            return []
        times = {
            "ProfileStep": self.total_ns,
            "  Communication": communication["busy_ns"],
            "  Computation": self.types.get("Computation", {}).get("busy_ns", 0),
            "  Overlap": communication["overlap_ns"],
        }
        lines = [(name, self.time(ns), _percent(ns, self.total_ns)) for name, ns in times.items()]
        table = _Table(25, 25, 25)
        note = "Computation is the kernels that do not communicate, and overlap is both at once."
        return [
            *self.begin("Distribution", table, ("Name", "Total Time", "Ratio (%)"), lines),
            *table.note(note),
        ]

    def details(self, outer: Row, rows: list[Row], work: dict[str, list[Row]], indent: str) -> Iterator[Line]:
        """The spans that are no operators, each with its device work, and then the outer span's own work."""
        for row in sorted(rows, key=lambda row: row["event_type"] in _WORK):
            if row["event_type"] not in ("Operator", "CudaRuntime"):
                name = _cut(indent + row["name"], _OPERATOR_WIDTH)
                yield [*self.cells(name, row, outer["host_total_ns"], outer["device_total_ns"]), "-"]
                yield from self.details(row, work.get(row["name"], []), {}, indent + "  ")

    def operators(self) -> list[str]:
        lines: list[Line] = []
        for heading, spans in self.threads.items():
            operators = [(row, details) for row, details in spans if row["event_type"] == "Operator"]
            work = {
                row["name"]: [each for each in held if each["event_type"] in _WORK] for row, held in spans
            }
            totals = [sum(row[key] for row, _ in operators) for key in ("host_total_ns", "device_total_ns")]
            lines += [heading] if operators else []
            for row, details in operators:
                flops = sum(each["flops"] or 0 for each in [row, *details])
                lines.append([*self.cells(row["name"], row, *totals), round(flops)])
                lines += self.details(row, details, work, "  ") if self.options.detail else []
        table = _fitted(_OPERATOR_WIDTH, lines, 2, 10)
        headers = "Name", "Calls", _CPU, _GPU, "FLOPs"
        return [*self.begin("Operator", table, headers, lines), table.rule] if lines else []

    def kernels(self) -> list[str]:
        rows = self.tables["kernel"]
        total_ns = sum(row["device_total_ns"] for row in rows)
        lines: list[Line] = []
        for row in rows:
            name = re.sub(r"^(.+?<.*>)\(.*\).*", r"\1", row["name"])  # a template loses its parameters
            lines.append([_cut(name, _KERNEL_WIDTH), row["calls"], self.timing(row, "device", total_ns)])
        table = _fitted(_KERNEL_WIDTH, lines, 1)
        return [*self.begin("Kernel", table, ("Name", "Calls", _GPU), lines), table.rule] if lines else []

    def spans(self, name: str, lines: list[Line], closed: bool) -> list[str]:
        table = _fitted(0, lines, 2)
        ending = [table.rule] if closed else []
        return [*self.begin(name, table, ("Name", "Calls", _CPU, _GPU), lines), *ending] if lines else []

    def span_cells(self, row: Row) -> Line:
        return self.cells(row["name"], row, self.total_ns, self.steps["device_total_ns"])

    def copies(self) -> list[str]:
        rows = [row for row, _ in _with_details(self.tables["event"]) if row["calls"] and _moves_memory(row)]
        return self.spans("Memory Manipulation", [self.span_cells(row) for row in rows], closed=True)

    def user_defined(self) -> list[str]:
        lines: list[Line] = []
        for heading, spans in self.threads.items():
            rows = [
                row for row, _ in spans if row["event_type"] == "PythonUserDefined" and not _moves_memory(row)
            ]
            lines += [heading, *map(self.span_cells, rows)] if rows else []
        return self.spans("UserDefined", lines, closed=False)

    def memory(self, place: str) -> list[str]:
        peaks = [row for row in self.tables["memory-peaks"] if (row["device"] == "cpu") == (place == "host")]
        if not peaks:
            return []
        keys = [f"{place}_{key}" for key in ("allocations", "frees", "allocated_bytes", "freed_bytes")]
        lines: list[list[Any]] = []
        for row, details in _with_details(self.tables["memory"]):
            parts = [row, *details] if row["event_type"] == "Operator" else [row]
            taken, freed, taken_bytes, freed_bytes = counts = [
                sum(part[key] for part in parts) for key in keys
            ]
            if (taken or freed) and row["event_type"] not in ("", "OperatorInner"):
                name = "ProfileStep" if row["kind"] == "step" else row["name"]
                lines.append([name, "Allocated", *counts, taken_bytes - freed_bytes])
        table = _Table(50, 12, 15, 15, 15, 15, 15)
        devices = ",".join(re.sub(r"\D", "", row["device"]) for row in peaks)
        amounts = "Allocation Count", "Free Count", "Allocation Size", "Free Size", "Increased Size"
        return [
            table.row(f"Memory Summary - Place({'cpu' if place == 'host' else 'gpu:' + devices})"),
            f"Peak Allocated Memory: {max(row['peak_allocated_bytes'] for row in peaks)}",
            f"Peak Reserved Memory: {max(row['peak_reserved_bytes'] or 0 for row in peaks)}",
            *table.block(("Name", "Type", *amounts), sorted(lines, key=lambda line: -line[-1])),
        ]


def _moves_memory(row: Row) -> bool:
    named = re.search("memcpy|memorycopy|memset", row["name"], re.IGNORECASE)
    return bool(named) and row["event_type"] in ("UserDefined", "PythonUserDefined")


def text(trace: Result, options: Options, system_utilization: float) -> str:
    summary = _Summary(trace, options, system_utilization)
    views: list[tuple[SummaryView, Callable[[], list[str]]]] = [
        (SummaryView.DeviceView, summary.device),
        (SummaryView.OverView, summary.overview),
        (SummaryView.ModelView, summary.model),
        (SummaryView.DistributedView, summary.distribution),
        (SummaryView.OperatorView, summary.operators),
        (SummaryView.KernelView, summary.kernels),
        (SummaryView.MemoryManipulationView, summary.copies),
        (SummaryView.UDFView, summary.user_defined),
        (SummaryView.MemoryView, functools.partial(summary.memory, "host")),
        (SummaryView.MemoryView, functools.partial(summary.memory, "device")),
    ]
    tables = [make() for view, make in views[: None if summary.total_ns else 1] if view in options.views]
    return "".join("\n".join(lines) + "\n\n\n" for lines in tables if lines)


# ---- FLOPs ----


def _scaled(value: float, units: Sequence[str]) -> str:
    power = max((power for power in range(len(units)) if value >= 1000**power), default=0)
    return f"{round(value / 1000**power if power else value, 2)} {units[power]}".rstrip()


def flops_tree(trace: Result) -> str:
    """The layers and operators of the first step's forward passes."""
    shown: list[tuple[int, Any]] = []
    flops: dict[int, int] = defaultdict(int)
    around: dict[int | None, list[int] | None] = {}  # the shown spans; None where nothing is shown
    first_step = None
    for event in trace.events():
        if event.kind == "step":
            if first_step:
                break
            first_step, around[event.id] = event, []
            continue
        outer = around.get(event.parent_id)
        if outer is None or event.kind in ("loading", "backward", "optimizer"):
            continue
        if event.kind == "forward" or (event.kind == "operator" and "Event type" not in event.args):
            shown.append((len(outer), event))
            outer = [*outer, event.id]
        around[event.id] = outer
        for each in outer:
            flops[each] += round(event.args.get("FLOPs", 0))
    lines = [" Flops Profiler Begin ".center(100, "-")]
    for depth, event in shown:
        name = "  " * depth + printable(event.name.removesuffix(" dygraph"))
        latency = _scaled(event.duration_ns, ("ns", "us", "ms", "s"))
        amounts = flops[event.id], flops[event.id] * 1e9 / (event.duration_ns or 1)
        count, rate = (_scaled(amount, ("", "K", "M", "G", "T")) for amount in amounts)
        lines.append(f"{name} latency: {latency}, FLOPs: {count}, FLOPS: {rate}")
    return "\n".join([*lines, "", " Flops Profiler End ".center(100, "-")])
