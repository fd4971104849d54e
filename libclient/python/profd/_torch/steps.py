"""Steps from the optimizer, and their loading time and samples from the DataLoader. A step that also
evaluates, saves a checkpoint or starts an epoch is excused from triggers.

These hooks run whether or not a capture does, so they do little. When torch.compile traces through one, it
steps aside. Until the adapter is there to record PyTorch's own spans, they record the same ones.
"""

from __future__ import annotations

import functools
import gc
import types
from collections.abc import Callable
from typing import Any

import torch
from torch.optim import Optimizer
from torch.utils.data import DataLoader
from torch.utils.data.dataloader import _BaseDataLoaderIter

from .. import _imports, _native
from .._framework import Follower, batch_samples, subclasses
from . import adapter_loader

_is_traced: Callable[[], bool] = getattr(
    getattr(torch, "compiler", None), "is_dynamo_compiling", torch._utils.is_compiling
)


def _callees_are_compiled() -> bool:
    """Compiled code drops record_function, and with it the optimizer's own span."""
    frames = getattr(getattr(torch._C, "_dynamo", None), "eval_frame", None)
    return bool(getattr(frames, "get_eval_frame_callback", type(None))())


_follower = Follower()


def _ending_step(step: Callable[..., Any]) -> Callable[..., Any]:
    """Goes around PyTorch's own wrapper, so the step ends after the Optimizer.step span, not inside it."""

    @functools.wraps(step)
    def step_and_count(*args: Any, **kwargs: Any) -> Any:
        if _is_traced() or _follower.stepping:
            return step(*args, **kwargs)
        _follower.stepping = True
        try:
            if not _native.recording() or (adapter_loader.loaded and not _callees_are_compiled()):
                result = step(*args, **kwargs)
            else:
                with _native.span(f"Optimizer.step#{type(args[0]).__name__}.step", kind="optimizer"):
                    result = step(*args, **kwargs)
        finally:
            _follower.stepping = False
        if _follower.accepts(args[0]):
            _native.automatic_step()
        return result

    return step_and_count


def _watch_existing_optimizers() -> None:
    """For a process that attaches at its first span, when its optimizers are already made."""
    classes: list[Any] = [
        each for each in set(subclasses(Optimizer)) if getattr(vars(each).get("step"), "hooked", False)
    ]
    for each in classes:
        each.step = _ending_step(each.step)
    # A learning-rate scheduler has stored the old method on its optimizer.
    for optimizer in gc.get_referrers(*classes) if classes else ():
        if type(optimizer) in classes and "step" in vars(optimizer):
            optimizer.step = types.MethodType(_ending_step(_as_method(optimizer.step)), optimizer)


def _as_method(function: Callable[..., Any]) -> Callable[..., Any]:
    return functools.wraps(function)(lambda _self, *args, **kwargs: function(*args, **kwargs))


def _watch_optimizers() -> None:
    add_span = Optimizer.profile_hook_step
    Optimizer.profile_hook_step = staticmethod(lambda step: _ending_step(add_span(step)))  # type: ignore[assignment]
    _watch_existing_optimizers()


def _samples(loader: Any, batch: Any) -> int:
    """0 during evaluation, or if the dataset does its own batching."""
    if not loader._auto_collation or not torch.is_grad_enabled():
        return 0
    return batch_samples(batch, getattr(loader._index_sampler, "batch_size", None))


_load_next = _BaseDataLoaderIter.__next__
_start_loading = DataLoader.__iter__


@functools.wraps(_load_next)
def _timed_next(self: _BaseDataLoaderIter) -> Any:
    if _is_traced():
        return _load_next(self)
    samples = 0
    _native.begin_loading()
    try:
        if adapter_loader.loaded:
            batch = _load_next(self)
        else:
            with _native.span(self._profile_name, kind="loading"):
                batch = _load_next(self)
        samples = _samples(self, batch)
        return batch
    finally:
        _native.end_loading(samples)


@functools.wraps(_start_loading)
def _timed_iter(self: DataLoader[Any]) -> Any:
    _excuse()
    with _native.span("iter(DataLoader)", kind="loading"):
        return _start_loading(self)


def _excuse() -> None:
    if not _is_traced():
        _native.excuse_step()


def _excusing(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def excused(*args: Any, **kwargs: Any) -> Any:
        _excuse()
        return function(*args, **kwargs)

    return excused


_set_mode = torch.nn.Module.train


@functools.wraps(_set_mode)
def _excusing_evaluation(self: torch.nn.Module, mode: bool = True) -> torch.nn.Module:
    if not mode:
        _excuse()
    return _set_mode(self, mode)


def watch_distributed_checkpoints() -> None:
    from torch.distributed import checkpoint

    for name in {"save", "async_save", "save_state_dict"} & vars(checkpoint).keys():
        wrapper = _excusing(getattr(checkpoint, name))
        wrapper.__module__ = checkpoint.__name__  # pickle must find the wrapper under its own name
        setattr(checkpoint, name, wrapper)


def hot_functions() -> list[Callable[..., Any]]:
    """The functions that may be called from compiled code."""
    wrappers = [wrap(len) for wrap in (_ending_step, _as_method, _excusing)]
    return [
        *wrappers,
        Follower.accepts,
        _callees_are_compiled,
        _samples,
        batch_samples,
        _timed_next,
        _timed_iter,
        _excuse,
        _excusing_evaluation,
    ]


def install() -> None:
    _watch_optimizers()
    _BaseDataLoaderIter.__next__ = _timed_next  # type: ignore[method-assign]
    DataLoader.__iter__ = _timed_iter  # type: ignore[method-assign]
    torch.nn.Module.train = _excusing_evaluation  # type: ignore[method-assign, assignment]
    torch.save = torch.serialization.save = _excusing(torch.save)
    _imports.after_import("torch.distributed.checkpoint", __name__, "watch_distributed_checkpoints")
