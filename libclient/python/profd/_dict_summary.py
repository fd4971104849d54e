"""The statistics that TimeSummary.summary() yields, with the interface of pytorch-pfn-extras' DictSummary."""

from __future__ import annotations

import math
import numbers
from collections.abc import Mapping
from typing import Any, NamedTuple


class Moments(NamedTuple):
    weight: float
    total: float
    center: float  # the running mean: unlike total / weight, it is exact while all samples are equal
    squares: float  # of the distances from it

    def merge(self, other: Moments) -> Moments:
        """Chan's formula, which does not cancel as a sum of squares does."""
        weight = self.weight + other.weight
        share = other.weight / weight if weight else 0
        distance = other.center - self.center
        squares = self.squares + other.squares + distance * distance * self.weight * share
        return Moments(weight, self.total + other.total, self.center + distance * share, squares)

    @property
    def mean(self) -> float:
        return self.total / self.weight if self.weight else math.nan

    @property
    def deviation(self) -> float:
        return math.sqrt(max(self.squares / self.weight, 0)) if self.weight else math.nan


def _is_scalar(value: object) -> bool:
    return isinstance(value, numbers.Real) or getattr(value, "ndim", None) == 0


class DictSummary:
    """The mean and the population deviation of each tag."""

    def __init__(self) -> None:
        self._moments: dict[str, Moments] = {}

    def _merge(self, tag: str, moments: Moments) -> None:
        self._moments[tag] = self._moments[tag].merge(moments) if tag in self._moments else moments

    def add(self, d: Mapping[str, Any]) -> None:
        """Each value is a scalar or a function that gives one, alone or as (value, weight).

        Other values are passed over, so that a whole dict of observations may be given.
        """
        for tag, given in d.items():
            value, weight = given if isinstance(given, tuple) else (given, 1)
            if not _is_scalar(weight):
                raise ValueError(f"the weight of {tag!r} must be a scalar, not {weight!r}")
            value = value() if callable(value) else value
            if _is_scalar(value):
                self._merge(tag, Moments(float(weight), float(weight) * float(value), float(value), 0))

    def compute_mean(self) -> dict[str, float]:
        return {tag: moments.mean for tag, moments in self._moments.items()}

    def make_statistics(self) -> dict[str, float]:
        """The means under TAG, and the deviations under TAG.std."""
        statistics = {}
        for tag, moments in self._moments.items():
            statistics[tag] = moments.mean
            statistics[f"{tag}.std"] = moments.deviation
        return statistics

    def state_dict(self) -> dict[str, dict[str, float]]:
        """For each tag the sum `_x`, the sum of squares `_x2` and the count `_n`."""
        return {
            tag: {"_x": total, "_x2": squares + total * center, "_n": int(weight)}
            for tag, (weight, total, center, squares) in self._moments.items()
        }

    def load_state_dict(self, to_load: Mapping[str, Mapping[str, float]]) -> None:
        loaded = {}
        for tag, state in to_load.items():
            count, total = int(state["_n"]), float(state["_x"])
            center = total / count if count else 0
            loaded[tag] = Moments(count, total, center, max(float(state["_x2"]) - total * center, 0))
        self._moments = loaded

    def __add__(self, other: DictSummary) -> DictSummary:
        if not isinstance(other, DictSummary):
            return NotImplemented
        both = DictSummary()
        for tag, moments in sorted([*self._moments.items(), *other._moments.items()]):
            both._merge(tag, moments)
        return both
