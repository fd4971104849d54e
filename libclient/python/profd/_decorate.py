"""profd.span as a decorator. The span of a coroutine or a generator lasts until it finishes."""

from __future__ import annotations

import functools
import inspect
from collections.abc import AsyncGenerator, Callable, Generator
from typing import TYPE_CHECKING, Any

from ._native import span

if TYPE_CHECKING:
    from ._native import Kind


def decorate(
    function: Callable[..., Any], name: str | None, kind: Kind, args: dict[str, Any] | None
) -> Callable[..., Any]:
    if not callable(function):
        raise TypeError(f"a span decorates a function, not {type(function)!r}")
    label = getattr(function, "__qualname__", type(function).__qualname__) if name is None else name

    def call(*values: Any, **keywords: Any) -> Any:
        with span(label, kind=kind, args=args):
            return function(*values, **keywords)

    async def wait(*values: Any, **keywords: Any) -> Any:
        with span(label, kind=kind, args=args):
            return await function(*values, **keywords)

    def generate(*values: Any, **keywords: Any) -> Generator[Any, Any, Any]:
        with span(label, kind=kind, args=args):
            return (yield from function(*values, **keywords))

    async def generate_async(*values: Any, **keywords: Any) -> AsyncGenerator[Any, Any]:
        with span(label, kind=kind, args=args):
            inner = function(*values, **keywords)
            advance = inner.asend(None)
            while True:
                try:
                    item = await advance
                except StopAsyncIteration:
                    return
                try:
                    advance = inner.asend((yield item))
                except GeneratorExit:
                    await inner.aclose()
                    raise
                except BaseException as error:
                    advance = inner.athrow(error)

    wrapper: Callable[..., Any] = call
    if inspect.iscoroutinefunction(function):
        wrapper = wait
    elif inspect.isgeneratorfunction(function):
        wrapper = generate
    elif inspect.isasyncgenfunction(function):
        wrapper = generate_async
    # torch.compile keeps its graphs per code object: wrappers that shared one would recompile each other.
    wrapper.__code__ = wrapper.__code__.replace()
    return functools.wraps(function)(wrapper)
