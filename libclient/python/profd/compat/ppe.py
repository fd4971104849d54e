"""pytorch_pfn_extras.profiler on profd: `from profd.compat import ppe as profiler`.

It needs neither that package nor PyTorch. The package's own tracers and runtimes work where it is installed.
"""

from __future__ import annotations

import contextlib
import functools
import importlib
import inspect
import sys
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from .. import _native
from .._time_summary import TimeSummary

__all__ = ["ProfileReport", "TimeSummary", "get_time_summary", "record", "record_function", "record_iterable"]

_T = TypeVar("_T")
_ORIGINAL = "pytorch_pfn_extras"
_TRACING_NAMES = {
    "ChromeTracer",
    "TraceableDataset",
    "Tracer",
    "clear_tracer",
    "enable_global_trace",
    "enable_thread_trace",
    "get_tracer",
    "load_chrome_trace_as_json",
}
_this_thread = threading.local()


def __getattr__(name: str) -> Any:
    if name not in _TRACING_NAMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{_ORIGINAL}.profiler"), name)


def get_time_summary() -> TimeSummary:
    """The calling thread's own summary, which record() reports to."""
    summary = getattr(_this_thread, "summary", None)
    if summary is None:
        summary = _this_thread.summary = TimeSummary(auto_init=False)
    return summary


get_time_summary()  # before any fork, so that what a loader's workers record reaches this process


def ProfileReport(*args: Any, **kwargs: Any) -> Any:
    """Makes the original's training extension, and has it log this module's summary instead of its own."""
    extension = importlib.import_module(f"{_ORIGINAL}.training.extensions").ProfileReport(*args, **kwargs)
    extension.time_summary = get_time_summary()
    extension.time_summary.initialize()
    return extension


class _NoReport:
    def defer(self) -> None:
        pass

    def complete(self) -> None:
        pass


def _caller(depth: int) -> str:
    frame = sys._getframe(depth + 1)
    return f"{inspect.getmodulename(frame.f_code.co_filename)}:{frame.f_lineno}:{frame.f_code.co_name}"


def _range(tag: str) -> Any:
    """A running torch.profiler sees only PyTorch's own ranges, which profd records too."""
    profiler = sys.modules.get("torch.autograd.profiler")
    if profiler and getattr(profiler, "_is_profiler_enabled", False):
        return profiler.record_function(tag)
    return _native.span(tag)


def _other_ranges(tag: str, use_cuda: bool, device: Any, trace: Any) -> Iterator[Any]:
    original = sys.modules.get(_ORIGINAL)
    if use_cuda and (cuda := importlib.import_module("torch.cuda")).is_available():
        yield cuda.nvtx.range(tag.replace("{", "{{").replace("}", "}}"))  # it takes a format
    if original and device != "cpu":
        runtime = original.runtime.runtime_registry.get_runtime_class_for_device_spec(device)
        if runtime is not original.runtime.PyTorchRuntime:
            yield runtime.trace(tag, None)
    if trace is True and not original:
        warnings.warn(
            f"trace=True is for the tracer of {_ORIGINAL}, which is not imported; "
            "`profctl record` captures the same ranges",
            stacklevel=4,
        )
    elif trace is True and original:
        yield original.profiler.get_tracer().add_event(tag)
    elif trace:
        yield trace.add_event(tag)


@contextlib.contextmanager
def record(
    tag: str | None,
    metric: str | None = None,
    use_cuda: bool = False,
    enable: bool = True,
    device: Any = "cpu",
    trace: Any = False,
) -> Iterator[_native.Report | _NoReport]:
    """Makes the block a span named `tag`, and reports its time under `metric`, by default the same name."""
    if not enable and not trace:
        yield _NoReport()
        return
    if tag is None:
        tag = _caller(2)
    with _range(tag), contextlib.ExitStack() as others:
        for other in _other_ranges(tag, use_cuda, device, trace):
            others.enter_context(other)
        if not enable:
            yield _NoReport()
            return
        summary = get_time_summary()
        summary._initialized = True  # also in a fork, as the table has been shared since it was made
        with summary.report(tag if metric is None else metric, use_cuda) as report:
            yield report


def record_function(
    tag: str | None, use_cuda: bool = False, enable: bool = True, device: Any = "cpu", trace: Any = False
) -> Callable[[Callable[..., _T]], Callable[..., _T]]:
    """record() for each call of the decorated function, by default under its name."""

    def decorate(function: Callable[..., _T]) -> Callable[..., _T]:
        @functools.wraps(function)
        def recorded(*args: Any, **kwargs: Any) -> _T:
            with record(tag or function.__name__, None, use_cuda, enable, device, trace):
                return function(*args, **kwargs)

        return recorded

    return decorate


def record_iterable(
    tag: str | None,
    iter: Iterable[_T],
    divide_metric: bool = False,
    use_cuda: bool = False,
    enable: bool = True,
    device: Any = "cpu",
    trace: Any = False,
) -> Iterable[_T]:
    """record() for the body of the loop over each item, as TAG-0, TAG-1 and so on. Fetching is not timed."""
    stem = _caller(1) if tag is None else tag

    def items() -> Iterator[_T]:
        for number, item in enumerate(iter):
            with record(f"{stem}-{number}", None if divide_metric else stem, use_cuda, enable, device, trace):
                yield item

    return items()
