"""Puts profd's tables and events into PyTorch's own classes, which then print and sort as they always do."""

from __future__ import annotations

import collections
import inspect
import json
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from torch.autograd.profiler_util import EventList, FunctionEvent, FunctionEventAvg
from torch.profiler import DeviceType

from .._result import Event, Result, Row

_DEVICE_KINDS = {"kernel", "memcpy", "memset"}
_DEVICE_CATEGORIES = {"kernel", "gpu_memcpy", "gpu_memset"}
_HOST_CATEGORIES = {"cpu_op", "user_annotation", "cuda_runtime", "cuda_driver"}
_OWN_SPANS = {"forward": "Forward#", "backward": "Backward", "loading": "iter(DataLoader)", "gc": "Python GC"}
_OWN_MARKS = ("Checkpoint#", "Closure#", "Compile#", "EpochStart#", "Evaluation#")
_BACKWARD_SCOPE, _USER_SCOPE = 1, 7  # at::RecordScope
_STEP_KEY = "ProfilerStep*"

_TIMES = {
    "cpu_time_total": "host_total_ns",
    "self_cpu_time_total": "host_self_ns",
    "device_time_total": "device_total_ns",
    "self_device_time_total": "device_self_ns",
}
_BYTES = {
    "cpu_memory_usage": "host_memory_bytes",
    "self_cpu_memory_usage": "host_self_memory_bytes",
    "device_memory_usage": "device_memory_bytes",
    "self_device_memory_usage": "device_self_memory_bytes",
}


def _plain_shapes(dims: list[Any]) -> list[Any]:
    """PyTorch's events give no shapes for a list of tensors."""
    return [[] if any(isinstance(size, list) for size in shape) else shape for shape in dims]


def _row_shapes(row: Row) -> list[Any]:
    return json.loads(row["shapes"]) if (row["shapes"] or "").startswith("[") else []


def _all_rows(result: Result, **options: object) -> list[Row]:
    return result.table("event", torch_rules=True, no_workers=True, sort="first", **options)


def _rows(result: Result, **options: object) -> list[Row]:
    return [row for row in _all_rows(result, **options) if row["calls"]]


def own_events(result: Result) -> Iterator[Event]:
    """Without those of loader workers."""
    pids = {row["pid"] for row in result.table("processes", no_workers=True)}
    return (event for event in result.events() if event.pid in pids)


def _events_begun_within(result: Result) -> Iterator[Event]:
    """A look-back also knows the ranges that were open at the start, which PyTorch never sees. By its rules
    they are the partial calls."""
    earlier: collections.Counter[str] | None = None
    for event in own_events(result):
        if event.state != "whole" and event.kind != "step":
            if earlier is None:
                earlier = collections.Counter()
                for row in _all_rows(result):
                    earlier[row["name"]] += row["partial_calls"] or 0
            earlier[event.name] -= 1
            if earlier[event.name] >= 0:
                continue
        yield event


class Reading(NamedTuple):
    results: list[Result]
    use_device: str | None
    has_shapes: bool
    profile_memory: bool
    with_stack: bool
    with_flops: bool

    def _list(self, items: Iterable[Any]) -> EventList:
        return EventList(  # type: ignore[no-untyped-call]
            items, use_device=self.use_device, profile_memory=self.profile_memory, with_flops=self.with_flops
        )

    def _average(self, row: Row, by_shape: bool) -> Any:
        average: Any = FunctionEventAvg()
        average.key = _STEP_KEY if row["kind"] == "step" else row["name"]
        average.count, average.node_id, average.use_device = row["calls"], -1, self.use_device
        average.device_type = DeviceType.CUDA if row["kind"] in _DEVICE_KINDS else DeviceType.CPU
        average.is_user_annotation = row["kind"] not in {"operator", "call", "memory", *_DEVICE_KINDS}
        average.scope = _USER_SCOPE if average.is_user_annotation else 0
        average.is_async = row["kind"] == "communication"
        for attribute, column in _TIMES.items():
            counts = attribute == "cpu_time_total" or not average.is_async
            setattr(average, attribute, (row[column] or 0) / 1000 if counts else 0)
        if row["kind"] == "call":  # what it launched counts for the operator around it
            average.device_time_total = average.self_device_time_total = 0
        for attribute, column in _BYTES.items():
            setattr(average, attribute, row[column] or 0)
        average.flops = row["flops"] or 0 if self.with_flops else 0
        average.input_shapes = (
            "" if not by_shape else _plain_shapes(_row_shapes(row)) if self.has_shapes else []
        )
        average.stack = row["stack"].split(";") if row.get("stack") else []
        average.overload_name, average.cpu_children = "", []
        return average

    def averages(self, by_shape: bool, stack_depth: int) -> EventList:
        options = {
            "group_by": "shape" if by_shape and self.has_shapes else None,
            "stack_depth": stack_depth if stack_depth > 0 and self.with_stack else None,
        }
        merged: dict[tuple[object, ...], Any] = {}
        by_name: dict[str, Any] = {}
        for row in (row for result in self.results for row in _rows(result, **options)):
            average = self._average(row, by_shape)
            key = average.key, row["kind"], str(average.input_shapes), *average.stack
            if merged.setdefault(key, average) is not average:
                merged[key].add(average)
            average.cpu_parent = None if average.is_async else by_name.get(row["first_inside"])
            by_name.setdefault(row["name"], average)
        return self._list(merged.values())

    def events(self) -> EventList:
        converter = _Converter(self)
        for result in self.results:
            converter.add_window(result)
        events = self._list(sorted(converter.events, key=lambda each: each.time_range.start))
        events._build_tree()  # type: ignore[no-untyped-call]
        return events


def averages_with_functions(events: EventList, by_shape: bool, stack_depth: int) -> EventList:
    """PyTorch sums these itself. In profd's tables, functions and operators each have all of the time."""
    option = "include_python_functions"
    options = {option: True} if option in inspect.signature(events.key_averages).parameters else {}
    return events.key_averages(by_shape, stack_depth, **options)  # type: ignore[no-untyped-call, no-any-return]


class _Place(NamedTuple):
    """What is around an event."""

    holders: list[Any]  # the made events other than Python's, outermost first
    functions: list[Any]  # those of Python
    stack: list[str]  # innermost first


class _Converter:
    """Takes events in the order of the `csv` format, in which a parent comes before its children."""

    def __init__(self, reading: Reading) -> None:
        self.reading = reading
        self.events: list[Any] = []
        self.origin_ns: int | None = None
        self.threads: dict[tuple[int, int | None], int] = {}
        self.forward_threads: dict[int, int] = {}  # by sequence number
        self.steps: dict[tuple[int | None, ...], list[Any]] = {}
        self.flops: dict[tuple[str, str], int] = {}
        self.places: dict[int | None, _Place] = {}  # by the id of the parent

    def add_window(self, result: Result) -> None:
        for row in _rows(result, group_by="shape") if self.reading.with_flops else ():
            self.flops[row["name"], str(_row_shapes(row))] = round((row["flops"] or 0) / row["calls"])
        self.places, self.steps = {}, {}
        for event in _events_begun_within(result):
            self._add(event)

    def _add(self, event: Event) -> None:
        holders, functions, stack = self.places.get(event.parent_id, _Place([], [], []))
        # A step whose edges Python frames cross is nobody's parent.
        if not holders or holders[0].name == _STEP_KEY:
            holders = self.steps.get((event.pid, event.tid, event.step), []) + holders[1:]
        if event.category == "python_function":
            if self.reading.with_stack and not _is_own(event):
                functions = [*functions, self._make(event, stack)]
            stack = [event.name, *stack]
        elif event.name == "[memory]" and "Bytes" in event.args:
            place = "cpu" if event.args["Device Type"] == 0 else "device"
            for holder in [*holders, *functions] or [self._make(event, [])]:
                vars(holder)[f"{place}_memory_usage"] += event.args["Bytes"]
            return
        elif event.category in _DEVICE_CATEGORIES:
            work = self._make(event, [])
            for launcher in holders[-2:-1]:  # the one around its call
                launcher.append_kernel(work.name, work.device_index, work.time_range.elapsed_us())
            return
        elif event.category in _HOST_CATEGORIES and not _is_own(event):
            made = self._make(event, stack)
            if holders and holders[-1].name == f"autograd::engine::evaluate_function: {made.name}":
                made.scope = _BACKWARD_SCOPE
            holders = [*holders, made]
            if event.kind == "step":
                self.steps[event.pid, event.tid, event.step] = [made]
        self.places[event.id] = _Place(holders, functions, stack)

    def _make(self, event: Event, stack: list[str]) -> Any:
        self.origin_ns = self.origin_ns or event.begin_ns
        start_us, is_step = (event.begin_ns - self.origin_ns) / 1000, event.kind == "step"
        thread = self.threads.setdefault((event.pid, event.tid), len(self.threads) + 1)
        dims = event.args.get("Input Dims", [])
        made: Any = FunctionEvent(  # type: ignore[no-untyped-call]
            len(self.events) + 1,
            _STEP_KEY if is_step else event.name,
            thread,
            start_us,
            (event.begin_ns + event.duration_ns - self.origin_ns) / 1000,
            trace_name=f"ProfilerStep#{event.step}" if is_step else event.name,
            input_shapes=_plain_shapes(dims),
            stack=stack,
            use_device=self.reading.use_device,
            is_async=event.kind == "communication" and event.device is None,
            sequence_nr=event.args.get("Sequence number", -1),
            device_type=DeviceType.CPU if event.device is None else DeviceType.CUDA,
            device_index=event.pid if event.device is None else event.device,
            device_resource_id=event.tid if event.device is None else event.stream,
            flops=self.flops.get((event.name, str(dims)), 0),
            fwd_thread=0,
        )
        if event.category == "cpu_instant_event":
            made.trace_name = None
        made.overload_name, made.kwinputs = "", {}
        made.is_user_annotation = event.category == "user_annotation"
        made.is_python_function = event.category == "python_function"
        made.structured_input_strides = event.args.get("Input Strides", [])
        made.scope = _USER_SCOPE if made.is_user_annotation else 0
        made.activity_type, made.structured_input_shapes = event.category, dims
        made.input_dtypes = event.args.get("Input type", [])
        made.concrete_inputs = [_concrete(text) for text in event.args.get("Concrete Inputs", [])]
        if event.args.get("Fwd thread id"):
            made.fwd_thread = self.forward_threads.get(made.sequence_nr, thread)
        elif made.sequence_nr >= 0:
            self.forward_threads[made.sequence_nr] = thread
        self.events.append(made)
        return made


def _is_own(event: Event) -> bool:
    if event.kind == "user":
        return event.name.startswith(_OWN_MARKS)
    return event.kind in _OWN_SPANS and event.name.startswith(_OWN_SPANS[event.kind])


def _concrete(text: str) -> object:
    try:
        return json.loads(text.lower() + "0" * text.endswith(".")) if text else None
    except ValueError:
        return text
