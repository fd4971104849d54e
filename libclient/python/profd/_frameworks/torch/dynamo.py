"""Keeps profd from breaking or multiplying the graphs of torch.compile.

In compiled code a span has nothing to enclose, so it traces as nothing, as record_function does.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any

import torch

from ... import _imports, _native


def _no_span(*_values: object, **_keywords: object) -> contextlib.nullcontext[None]:
    return contextlib.nullcontext()


def _no_event(*_values: object, **_keywords: object) -> None:
    return None


def _not_recording() -> bool:
    return False


def trace_functions() -> None:
    substitutes: dict[Callable[..., Any], Callable[..., Any]] = {
        _native.span: _no_span,
        _native.instant: _no_event,
        _native.counter: _no_event,
        _native.recording: _not_recording,
    }
    for function, substitute in substitutes.items():
        torch.compiler.substitute_in_graph(function, skip_signature_check=True)(substitute)


def trace_spans() -> None:
    """Those that were made outside the compiled code. PyTorch has no public way to add a type."""
    from torch._dynamo.guards import GuardBuilder
    from torch._dynamo.variables.builder import VariableBuilder
    from torch._dynamo.variables.ctx_manager import NullContextVariable

    def trace_span(builder: VariableBuilder, _span: object) -> NullContextVariable:
        builder.install_guards(GuardBuilder.TYPE_MATCH)
        return NullContextVariable(source=builder.source)

    if hasattr(VariableBuilder, "_type_dispatch_impl"):
        tables = [VariableBuilder._type_dispatch_impl(traces_numpy) for traces_numpy in (False, True)]
    else:
        tables = [VariableBuilder._type_dispatch()]
    for table in tables:
        table[_native.Span] = trace_span


def keep_methods_bound() -> None:
    """At a graph break, PyTorch 2.12 to 2.14 would call a hooked method without its object."""
    if not torch.__version__.startswith(("2.12.", "2.13.", "2.14.")):
        return
    variable_type: Any = torch._dynamo.variables.UserDefinedObjectVariable
    resolve = variable_type.resolve_type_attr

    def resolve_type_attr(self: Any, tx: Any, name: str, type_attr: object, source: Any) -> Any:
        variable = resolve(self, tx, name, type_attr, source)
        if type(type_attr) is _native.Hook:
            variable.source = source
        return variable

    variable_type.resolve_type_attr = resolve_type_attr


def install() -> None:
    _imports.install_parts(trace_functions, trace_spans, keep_methods_bound)
