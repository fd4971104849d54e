"""Which steps a Profiler records."""

from __future__ import annotations

import enum
import operator
from collections.abc import Callable, Sequence


class ProfilerState(enum.Enum):
    CLOSED = 0
    WARMUP = 1
    RECORD = 2
    RECORD_AND_SAVE = 3


Schedule = Callable[[int], ProfilerState]


def schedule(
    *,
    wait: int = 0,
    warmup: int = 0,
    active: int,
    repeat: int = 0,
    skip_first: int = 0,
    skip_first_wait: int = 0,
) -> Schedule:
    """After `skip_first` steps, `repeat` cycles (0 for ever) that each wait, warm up and record."""
    counts = {"wait": wait, "warmup": warmup, "active": active, "repeat": repeat, "skip_first": skip_first}
    for name, count in counts.items():
        least = 1 if name == "active" else 0
        if operator.index(count) < least:
            raise ValueError(f"{name} must be {least} or more, and is {count}")
    origin = skip_first - (wait if skip_first_wait else 0)
    period = wait + warmup + active

    def state_of(step: int) -> ProfilerState:
        cycle, place = divmod(step - origin, period)
        if step < skip_first or 0 < repeat <= cycle or place < wait:
            return ProfilerState.CLOSED
        if place < wait + warmup:
            return ProfilerState.WARMUP
        return ProfilerState.RECORD if place < period - 1 else ProfilerState.RECORD_AND_SAVE

    return state_of


def as_schedule(given: Schedule | Sequence[int] | None) -> Schedule | None:
    if given is None or callable(given):
        return given
    if not isinstance(given, (tuple, list)) or len(given) != 2:
        raise TypeError(
            f"schedule must be None, a pair (start, end) or a function of the step, not {given!r}"
        )
    start, end = given
    if not 0 <= start < end:
        raise ValueError(f"the range of steps {given!r} needs 0 <= start < end")
    return schedule(wait=max(start - 1, 0), warmup=min(start, 1), active=end - start, repeat=1)
