"""Enables MindSpore's CPU profiler object while a capture wants it. native/mindspore.c takes its reports."""

from __future__ import annotations

import functools
import os
from typing import Any

import mindspore
from mindspore import _c_expression
from mindspore.profiler.platform.cpu_profiler import CpuProfiler

from .. import _native

_OPERATORS, _MEMORY, _FLOPS = 1 << 1, 1 << 3, 1 << 6  # enum profd_source

_profiler = _c_expression.Profiler.get_instance("CPU")
_sources = 0
# What MindSpore's own profiler wants, which shares the object.
_theirs_runs = _their_memory = False


def _switch(sources: int) -> None:
    global _sources
    _sources = sources
    _native.forward_to_mindspore(_theirs_runs, _their_memory)
    if sources & _OPERATORS:
        _profiler.enable_op_time()
    if sources & _MEMORY:
        _profiler.enable_profile_memory()
    _profiler.step_profiling_enable(_theirs_runs or bool(sources & (_OPERATORS | _MEMORY)))
    if sources & _OPERATORS:
        target = mindspore.get_context("device_target")
        text = f"MindSpore's operators and memory are recorded only on the CPU, and this job uses {target}"
        _native.note("device", None if target == "CPU" else text)
    if sources & _FLOPS:
        _native.note("flops", "FLOPs are not counted for MindSpore's operators")


def _note_theirs(runs: bool, memory: bool) -> None:
    global _theirs_runs, _their_memory
    _theirs_runs, _their_memory = runs, memory
    _switch(_sources)


def _share_with_their_profiler() -> None:
    start, stop = CpuProfiler.start, CpuProfiler.stop

    @functools.wraps(start)
    def start_theirs(self: Any) -> None:
        start(self)
        _note_theirs(True, self._prof_ctx.profile_memory)

    @functools.wraps(stop)
    def stop_theirs(self: Any) -> None:
        try:
            stop(self)
        finally:
            _note_theirs(False, False)

    CpuProfiler.start, CpuProfiler.stop = start_theirs, stop_theirs


def install() -> None:
    library = os.path.join(os.path.dirname(mindspore.__file__), "lib", "libmindspore_cpu.so")
    _native.watch_mindspore(os.fsencode(library))
    _share_with_their_profiler()
    _native.follow_sources(_switch)
