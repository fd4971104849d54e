"""What the adapters of frameworks share. It imports none of them."""

from __future__ import annotations

import functools
import itertools
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from . import _native

# An optimizer that steps this often while the followed one does not takes its place.
_STEPS_TO_TAKE_OVER = 3


class Follower:
    """Chooses the one optimizer whose updates are the steps."""

    def __init__(self) -> None:
        self.stepping = False
        self.followed: Callable[[], object] = type(None)
        self.others: dict[int, int] = {}

    def accepts(self, optimizer: object) -> bool:
        followed = self.followed()
        if followed is not optimizer:
            count = self.others[id(optimizer)] = self.others.get(id(optimizer), 0) + 1
            if followed is not None and count < _STEPS_TO_TAKE_OVER:
                return False
            self.followed = weakref.ref(optimizer)
        self.others.clear()
        return True


def after(owner: object, attribute: str, action: Callable[[], None]) -> None:
    """Has each call of a function or method that returns be followed by `action`."""
    original = getattr(owner, attribute)

    @functools.wraps(original)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        result = original(*args, **kwargs)
        action()
        return result

    setattr(owner, attribute, wrapper)


def subclasses(base: type[object]) -> Iterator[type]:
    for subclass in base.__subclasses__():
        yield subclass
        yield from subclasses(subclass)


def become_launcher() -> None:
    _native.set_metadata("role", "launcher")


def watch_forward(module_class: type) -> None:
    """While spans are recorded, each outermost call of an instance is a span Forward#CLASS."""
    call = vars(module_class)["__call__"]
    _native.stand_in(module_class, "__call__", call, _native.Phase(call, "forward", "Forward#"))


def module_namer(prefix: str) -> Callable[[object], str]:
    """For `_native.watch_modules`: numbers instances by class, in the order first seen."""
    # Keyed by address, so that no module is kept alive.
    known: defaultdict[type, dict[int, str]] = defaultdict(dict)
    numbers: defaultdict[str, Iterator[int]] = defaultdict(itertools.count)

    def module_name(module: object) -> str:
        names = known[type(module)]
        if id(module) not in names:
            class_name = type(module).__name__
            names[id(module)] = f"{prefix}: {class_name}_{next(numbers[class_name])}"
        return names[id(module)]

    return module_name


def batch_samples(batch: Any, batch_size: int | None) -> int:
    """The length of the batch's first field, up to the loader's batch size; 0 if it has none."""
    try:
        if isinstance(batch, (list, tuple)):
            batch = batch[0]
        elif isinstance(batch, Mapping):
            batch = next(iter(batch.values()))
        count = batch.shape[0] if hasattr(batch, "shape") else len(batch)
        nominal = batch_size or count
        return max(int(nominal if nominal < count or isinstance(batch, (dict, str)) else count), 0)
    except Exception:  # a collate function may return anything
        return 0
