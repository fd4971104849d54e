"""Finds the optimizer that a cell or a function calls. In compiled code Python never sees the call."""

from __future__ import annotations

import dis
import inspect
import types
import weakref
from collections.abc import Callable, Iterator
from typing import Any

from mindspore import nn
from mindspore.experimental import optim

OPTIMIZERS = (nn.Optimizer, optim.Optimizer)
_MAX_DEPTH = 4

# By cell or function, then by the address of `self`. Nothing is kept alive.
_known: weakref.WeakKeyDictionary[Any, dict[int, Callable[[], object]]] = weakref.WeakKeyDictionary()


def optimizer_of(owner: object, self: object = None) -> object:
    """`owner` is a cell, or a function that may be a method of `self`. None if it does not train."""
    try:
        found = _known.get(owner) or _known.setdefault(owner, {})
        if id(self) not in found:
            found[id(self)] = type(None)
            for optimizer in _optimizers(owner, self, _MAX_DEPTH):
                found[id(self)] = weakref.ref(optimizer)
                break
        return found[id(self)]()
    except Exception:  # the program's objects may be unhashable, or raise when looked at
        return None


def _optimizers(value: object, first_argument: object, depth: int) -> Iterator[object]:
    if isinstance(value, nn.Cell):
        yield from (cell for _, cell in value.cells_and_names() if isinstance(cell, OPTIMIZERS))
    elif isinstance(value, types.MethodType):
        yield from _optimizers(value.__func__, value.__self__, depth)
    elif isinstance(value, types.FunctionType) and depth:
        for used in _values_used(inspect.unwrap(value), first_argument):
            yield from _optimizers(used, None, depth - 1)


def _values_used(function: types.FunctionType, first_argument: object) -> Iterator[object]:
    """What its expressions such as `a` and `self.b.c` stand for: `optimizer.parameters` is no optimizer."""
    code = function.__code__
    outer = dict(zip(code.co_freevars, (cell.cell_contents for cell in function.__closure__ or ())))
    local = {**dict.fromkeys(code.co_varnames[: min(code.co_argcount, 1)], first_argument), **outer}
    value = None
    for instruction in dis.get_instructions(code):
        name, operation = instruction.argval, instruction.opname
        if operation in ("LOAD_ATTR", "LOAD_METHOD"):
            value = None if isinstance(value, types.ModuleType) else getattr(value, name, None)
        elif operation != "EXTENDED_ARG":
            yield value
            scope = function.__globals__ if operation == "LOAD_GLOBAL" else local
            value = scope.get(name) if operation in ("LOAD_GLOBAL", "LOAD_DEREF", "LOAD_FAST") else None
