"""profd.TimeSummary. Samples go straight into a table that forks share, so there is no queue and no thread.

report() and add() are in native/timers.c.
"""

from __future__ import annotations

import collections
import contextlib
import functools
import math
import operator
import os
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, NoReturn

from . import _native
from ._dict_summary import DictSummary, Moments


class _CudaReports(NamedTuple):
    lock: threading.RLock
    pending: collections.deque[tuple[str, Any, Any]]  # the tag, and the events at its begin and end


class TimeSummary(_native.Timers):
    """The mean, deviation and range of named durations, in seconds, from all threads and forks.

    `max_queue_size` limits the CUDA reports that the GPU has yet to finish; 0 is no limit.
    """

    def __init__(self, *, max_queue_size: int = 1000, auto_init: bool = True) -> None:
        self._max_pending = max_queue_size if operator.index(max_queue_size) > 0 else math.inf
        self._owner = os.getpid()
        self._summary_lock = threading.RLock()
        self._statistics = DictSummary()
        self._extremes: dict[str, float] = {}
        self._cuda: dict[int, _CudaReports] = {}  # by process
        if auto_init:
            self.initialize()

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "a TimeSummary cannot be pickled or copied: start workers with 'fork', or make one in each"
        )

    def initialize(self) -> None:
        """Attaches the process. report(), summary() and synchronize() call it."""
        if not self._initialized and os.getpid() != self._owner:
            raise RuntimeError(
                "a TimeSummary must be initialized in the process that made it: "
                "call initialize() before forking"
            )
        self._initialized = True

    def finalize(self) -> None:
        """Waits for the CUDA reports. The statistics stay."""
        if self._initialized:
            self.synchronize()
            self._initialized = False

    def synchronize(self) -> None:
        """Waits for the CUDA reports. Host times need no waiting."""
        self.initialize()
        self._settle_cuda(leave=0)

    def complete_report(self, tag: str, use_cuda: bool, begin_event: Any, begin: float) -> None:
        """Adds the time since `begin`, a time.time(), and with `use_cuda` that since `begin_event`."""
        if use_cuda and begin_event is None:
            raise AssertionError("use_cuda needs a begin_event: a recorded torch.cuda.Event with timing")
        self.add(tag, time.time() - begin)
        if use_cuda:
            self._end_cuda(tag, begin_event)

    @contextlib.contextmanager
    def summary(self, clear: bool = False) -> Iterator[tuple[DictSummary, dict[str, float]]]:
        """Yields the statistics, and a dict of TAG.min and TAG.max. `clear` starts afresh afterwards."""
        self.initialize()
        if os.getpid() != self._owner:
            warnings.warn(
                "this TimeSummary reports to the process that made it, so its summary() is stale here; "
                "make a new one in the fork",
                RuntimeWarning,
                stacklevel=3,
            )
            yield self._statistics, self._extremes
            return
        self._settle_cuda(leave=math.inf)
        with self._summary_lock:
            self._collect()
            try:
                yield self._statistics, self._extremes
            finally:
                if clear:
                    self._statistics, self._extremes = DictSummary(), {}

    def _collect(self) -> None:
        extremes = self._extremes
        for tag, count, total, center, squares, least, most in self._take():
            self._statistics._merge(tag, Moments(count, total, center, squares))
            extremes[f"{tag}.min"] = min(least, extremes.get(f"{tag}.min", least))
            extremes[f"{tag}.max"] = max(most, extremes.get(f"{tag}.max", most))

    def _decorate(self, function: Callable[..., Any], tag: str, use_cuda: bool) -> Callable[..., Any]:
        @functools.wraps(function)
        def timed(*args: Any, **kwargs: Any) -> Any:
            with self.report(tag, use_cuda):
                return function(*args, **kwargs)

        return timed

    def _begin_cuda(self) -> Any:
        import torch

        if not torch.cuda.is_available():
            raise AssertionError("use_cuda=True needs CUDA, and torch.cuda.is_available() is False")
        event = torch.cuda.Event(enable_timing=True)  # type: ignore[no-untyped-call]
        event.record()
        return event

    def _end_cuda(self, tag: str, begin_event: Any) -> None:
        self._own_cuda().pending.append((tag + ".cuda", begin_event, self._begin_cuda()))
        self._settle_cuda(leave=self._max_pending)

    def _own_cuda(self) -> _CudaReports:
        """A fork must not touch its parent's events."""
        return self._cuda.setdefault(os.getpid(), _CudaReports(threading.RLock(), collections.deque()))

    def _settle_cuda(self, leave: float) -> None:
        """Adds the reports that the GPU has finished, and waits only while more than `leave` remain."""
        lock, pending = self._own_cuda()
        # A thread that need not wait does not queue up behind one that does.
        if not lock.acquire(blocking=leave == 0 or len(pending) > leave):
            return
        try:
            while pending and (len(pending) > leave or pending[0][2].query()):
                tag, begin, end = pending.popleft()
                end.synchronize()
                self.add(tag, begin.elapsed_time(end) / 1000)
        finally:
            lock.release()
