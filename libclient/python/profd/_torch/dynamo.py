"""Keeps profd from breaking or multiplying the graphs of torch.compile.

In compiled code a span has nothing to enclose, so it traces as nothing, as record_function does.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any

import torch._dynamo
from torch._dynamo.guards import GuardBuilder
from torch._dynamo.variables.builder import VariableBuilder
from torch._dynamo.variables.ctx_manager import NullContextVariable

from .. import _native


def _no_span(*_values: object, **_keywords: object) -> contextlib.nullcontext[None]:
    return contextlib.nullcontext()


def _no_event(*_values: object, **_keywords: object) -> None:
    return None


def _not_recording() -> bool:
    return False


def _trace_existing_span(builder: VariableBuilder, _span: object) -> NullContextVariable:
    builder.install_guards(GuardBuilder.TYPE_MATCH)
    return NullContextVariable(source=builder.source)


def never_compile(*functions: Callable[..., Any]) -> None:
    """Runs the functions as they are when they are called. What they call is still compiled."""
    for function in functions:
        torch._dynamo.eval_frame.skip_code(function.__code__)


def install() -> None:
    substitutes: dict[Callable[..., Any], Callable[..., Any]] = {
        _native.span: _no_span,
        _native.instant: _no_event,
        _native.counter: _no_event,
        _native.recording: _not_recording,
    }
    for function, substitute in substitutes.items():
        torch._dynamo.substitute_in_graph(function, skip_signature_check=True)(substitute)
    for traces_numpy in (False, True):
        VariableBuilder._type_dispatch_impl(traces_numpy)[_native.Span] = _trace_existing_span
