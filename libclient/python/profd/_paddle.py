"""The adapter for Paddle: steps, loading, layers, the backward pass, optimizers and RecordEvent.

native/paddle.c has the operators and memory.
"""

from __future__ import annotations

import contextlib
import functools
import os
import sys
import threading
from collections.abc import Callable
from typing import Any

import paddle
from paddle.base import core
from paddle.io.dataloader import dataloader_iter, fetcher
from paddle.profiler import RecordEvent, utils

from . import _imports, _native
from ._framework import (
    Follower,
    after,
    batch_samples,
    become_launcher,
    module_namer,
    subclasses,
    watch_forward,
)

_KINDS: dict[str, _native.Kind] = {
    "Dataloader": "loading",
    "Forward": "forward",
    "Backward": "backward",
    "Optimization": "optimizer",
    "ProfileStep": "user",
    "PythonOp": "user",
    "PythonUserDefined": "user",
}
_NO_SPAN = contextlib.nullcontext()
_follower = Follower()
_detailed = 0


def install() -> None:
    watch_forward(paddle.nn.Layer)
    _native.watch_modules(paddle.nn.Layer.__call__.__code__, module_namer("nn.Layer"))
    core.eager.run_backward = _native.Phase(core.eager.run_backward, "backward", "Gradient Backward")
    _watch_optimizers()
    _watch_loaders()
    _watch_record_events()
    after(paddle.nn.Layer, "eval", _native.excuse_step)
    after(paddle, "save", _native.excuse_step)
    paddle.save.__module__ = paddle.__name__  # pickle must find the wrapper under its own name
    _imports.after_import("paddle.distributed.spawn", __name__, "watch_spawn")
    _imports.after_import("paddle.distributed.launch.job.container", __name__, "watch_launch")
    _watch_operators()


def _watch_operators() -> None:
    library = os.fsencode(core.libpaddle.__file__)
    folder = os.path.join(os.path.dirname(os.path.dirname(library)), b"")
    _native.watch_paddle(library, folder, int(paddle.version.major), int(paddle.version.minor))


def record_details(on: bool) -> None:
    """Records all that Paddle's profiler would: Paddle then marks its phases itself, and every layer."""
    global _detailed
    _detailed += 1 if on else -1
    if on:
        utils.wrap_optimizers()
    utils._is_profiler_used = _detailed > 0
    _native.detail_paddle(_detailed > 0)


def _span(name: str, kind: _native.Kind) -> contextlib.AbstractContextManager[object]:
    return _NO_SPAN if _detailed else _native.span(name, kind=kind)


def _ending_step(update: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(update)
    def update_and_count(self: object, *args: Any, **kwargs: Any) -> Any:
        # In a static graph it only adds operators.
        if _follower.stepping or not paddle.in_dynamic_mode():
            return update(self, *args, **kwargs)
        _follower.stepping = True
        try:
            with _span("Optimization Step", "optimizer"):
                result = update(self, *args, **kwargs)
        finally:
            _follower.stepping = False
        if _follower.accepts(self):
            _native.automatic_step()
        return result

    return update_and_count


def _watch_optimizer(optimizer_class: type) -> None:
    for name in {"step", "minimize"} & vars(optimizer_class).keys():
        setattr(optimizer_class, name, _ending_step(getattr(optimizer_class, name)))


def _watch_optimizers() -> None:
    base = paddle.optimizer.Optimizer
    for each in {base, *subclasses(base)}:
        _watch_optimizer(each)

    def watch_subclass(subclass: type, /, **keywords: Any) -> None:
        super(base, subclass).__init_subclass__(**keywords)
        _watch_optimizer(subclass)

    base.__init_subclass__ = classmethod(watch_subclass)


def _timing_next(iterator_class: Any) -> Callable[[Any], Any]:
    load, name = iterator_class.__next__, iterator_class.__name__

    @functools.wraps(load)
    def timed_next(self: Any) -> Any:
        samples = 0
        _native.begin_loading()
        try:
            with _span(name, "loading"):
                batch = load(self)
            if self._auto_collate_batch and paddle.is_grad_enabled():
                samples = batch_samples(batch, getattr(self._batch_sampler, "batch_size", None))
            return batch
        finally:
            _native.end_loading(samples)

    return timed_next


def _watch_loaders() -> None:
    for each in (dataloader_iter._DataLoaderIterSingleProcess, dataloader_iter._DataLoaderIterMultiProcess):
        each.__next__ = _timing_next(each)
    for each in (fetcher._MapDatasetFetcher, fetcher._IterableDatasetFetcher):
        each.fetch = _native.Phase(each.fetch, "loading", "DataLoader.fetch")
    after(fetcher._DatasetFetcher, "__init__", _describe_worker)
    start = paddle.io.DataLoader.__iter__

    @functools.wraps(start)
    def timed_iter(self: object) -> Any:
        _native.excuse_step()
        with _span("iter(DataLoader)", "loading"):
            return start(self)

    paddle.io.DataLoader.__iter__ = timed_iter


def _describe_worker() -> None:
    if (worker := paddle.io.get_worker_info()) is not None:
        _native.set_metadata("role", f"loader worker {worker.id}")


def _watch_record_events() -> None:
    begin, end = RecordEvent.begin, RecordEvent.end

    @functools.wraps(begin)
    def begin_span(self: Any) -> None:
        begin(self)
        type_name = getattr(self.event_type, "name", "")
        kind = _KINDS.get(type_name)
        # Under its own profiler Paddle marks steps and phases, which the trace has already.
        marked_by_paddle = utils._is_profiler_used and not _detailed and "Python" not in type_name
        if kind and not marked_by_paddle and (_detailed or _native.recording()):
            args = {"Event type": type_name} if type_name in ("ProfileStep", "PythonOp") else None
            span = _native.span(str(self.name), kind=kind, args=args)
            vars(self).setdefault("_profd_spans", []).append((threading.get_ident(), span.__enter__()))

    @functools.wraps(end)
    def end_span(self: Any) -> None:
        if spans := vars(self).get("_profd_spans"):
            # As a decorator, one event may be open on several threads.
            own = [each for each in spans[:] if each[0] == threading.get_ident()] or spans
            spans.remove(newest := own[-1])
            newest[1].__exit__()
        end(self)

    RecordEvent.begin, RecordEvent.end = begin_span, end_span


def watch_spawn() -> None:
    spawn = sys.modules["paddle.distributed.spawn"]
    after(spawn.MultiprocessContext, "__init__", become_launcher)
    after(spawn, "_set_trainer_env", _describe_rank)


def _describe_rank() -> None:
    with contextlib.suppress(KeyError, ValueError):
        _native.set_rank(int(os.environ["PADDLE_TRAINER_ID"]), int(os.environ["PADDLE_TRAINERS_NUM"]))


def watch_launch() -> None:
    after(sys.modules["paddle.distributed.launch.job.container"].Container, "start", become_launcher)
