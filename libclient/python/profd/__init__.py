"""Marks spans, steps and counters for the profd daemon to record.

Importing the package starts nothing. The first use attaches the process.
"""

from . import _imports
from ._attach import attach
from ._native import (
    Span,
    counter,
    current_step,
    excuse_step,
    instant,
    mark_exchange,
    recording,
    set_metadata,
    set_rank,
    set_step,
    span,
    step,
    timer_add,
    timer_read,
    trigger,
    version,
)

__version__ = version
__all__ = [
    "Span",
    "attach",
    "counter",
    "current_step",
    "excuse_step",
    "instant",
    "mark_exchange",
    "recording",
    "set_metadata",
    "set_rank",
    "set_step",
    "span",
    "step",
    "timer_add",
    "timer_read",
    "trigger",
]
del version

# Not left to attach(): the first span may be inside compiled code.
_imports.after_import("torch._dynamo", "profd._torch.dynamo")
