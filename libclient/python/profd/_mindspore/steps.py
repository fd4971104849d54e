"""Phases, cells and loading, and steps: one ends with each call of an optimizer, or of compiled code that
holds one."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable
from typing import Any

from mindspore import nn
from mindspore.dataset.engine.iterators import Iterator
from mindspore.graph.api import _JitExecutor, _pynative_executor
from mindspore.train import serialization

from .. import _native
from .._framework import Follower, after, batch_samples, module_namer
from .shapes import with_shapes
from .trainers import OPTIMIZERS, optimizer_of

_follower = Follower()
_called_eagerly: weakref.WeakSet[object] = weakref.WeakSet()
_latest_samples = 0

_call = nn.Cell.__call__
_forward = _native.Phase(with_shapes(_call), "forward", "Forward#")
_update = _native.Phase(with_shapes(_call), "optimizer", "Optimizer#")
_exchange = _native.Phase(_call, "communication", "Exchange#")
_backward = _native.Phase(with_shapes(_pynative_executor.grad), "backward", "Backward")


def _count_latest_batch() -> None:
    """A batch counts once it is trained on, so those of an evaluation do not."""
    global _latest_samples
    _native.begin_loading()
    _native.end_loading(_latest_samples)
    _latest_samples = 0


def _stepping(optimizer: object, update: Callable[[], Any]) -> Any:
    if optimizer is None or _follower.stepping:
        return update()
    _follower.stepping = True
    try:
        result = update()
    finally:
        _follower.stepping = False
    _count_latest_batch()
    if _follower.accepts(optimizer):
        _native.automatic_step()
    return result


@functools.wraps(_call)
def _call_cell(self: object, *args: Any, **kwargs: Any) -> Any:
    if isinstance(self, nn.DistributedGradReducer):
        return _exchange(self, *args, **kwargs)
    # A cell such as TrainOneStepCell holds all the phases, and is none itself.
    return (_forward if optimizer_of(self) is None else _call)(self, *args, **kwargs)


@functools.wraps(_call)
def _call_optimizer(self: object, *args: Any, **kwargs: Any) -> Any:
    _called_eagerly.add(self)
    return _stepping(self, lambda: _update(self, *args, **kwargs))


def _differentiate(*args: Any) -> Any:
    _count_latest_batch()
    return _backward(*args)


def _watch_compiled(owner: type, method: str, describe: Callable[[Any], tuple[str, object]]) -> None:
    original = getattr(owner, method)

    @functools.wraps(original)
    def run_compiled(self: object, *args: Any, **kwargs: Any) -> Any:
        name, optimizer = describe(self)

        def run() -> Any:
            with _native.span(f"Compiled#{name}"):
                return original(self, *args, **kwargs)

        return _stepping(None if optimizer in _called_eagerly else optimizer, run)

    setattr(owner, method, run_compiled)


def _is_batched(dataset: Any) -> bool:
    """Its get_batch_size() would copy the pipeline, which ends a GeneratorDataset's workers."""
    return "Batch" in type(dataset).__name__ or any(map(_is_batched, dataset.children))


def _watch_loaders() -> None:
    start, load = Iterator.__init__, Iterator.__next__

    @functools.wraps(start)
    def timed_start(self: object, *args: Any, **kwargs: Any) -> None:
        _native.excuse_step()
        with _native.span("iter(Dataset)", kind="loading"):
            start(self, *args, **kwargs)

    @functools.wraps(load)
    def timed_next(self: Any) -> Any:
        global _latest_samples
        try:
            with _native.span("next(Dataset)", kind="loading"):
                batch = load(self)
        except StopIteration:
            _native.excuse_step()
            raise
        _latest_samples = batch_samples(batch, None) if _is_batched(self.dataset) else 0
        return batch

    Iterator.__init__, Iterator.__next__ = timed_start, timed_next


def _watch_evaluation() -> None:
    set_train = nn.Cell.set_train

    @functools.wraps(set_train)
    def excusing_evaluation(self: object, mode: bool = True) -> Any:
        if not mode:
            _native.excuse_step()
        return set_train(self, mode)

    nn.Cell.set_train = excusing_evaluation


def install() -> None:
    _native.stand_in(nn.Cell, "__call__", _call, _call_cell)
    _native.watch_modules(_call.__code__, module_namer("nn.Cell"))
    _pynative_executor.grad = _differentiate
    for each in OPTIMIZERS:
        each.__call__ = _call_optimizer
    _watch_compiled(nn.Cell, "compile_and_run", lambda cell: (type(cell).__name__, optimizer_of(cell)))
    _watch_compiled(
        _JitExecutor, "__call__", lambda jit: (jit.fn.__qualname__, optimizer_of(jit.fn, jit.obj))
    )
    _watch_loaders()
    _watch_evaluation()
    after(serialization, "_exec_save", _native.excuse_step)
