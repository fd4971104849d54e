"""Paddle's own step timer, which gives `step_info` and the closing table, without that table's two faults."""

from __future__ import annotations

import math

from paddle.profiler.timer import Event, benchmark


class _Statistics(Event):  # type: ignore[misc]
    def record_batch(self, usetime: float, num_samples: int | None = None) -> None:
        super().record_batch(usetime, num_samples)
        # Paddle sums the last of the skipped steps, but does not count it.
        if self.total_iters == self.skip_iter:
            self.total_samples = 0
            self.batch_records = {"max": 0, "min": math.inf, "total": 0}
            self.speed_records = {"max": 0, "min": math.inf}

    def _update_records(self, value: float, records: dict[str, float]) -> None:
        super()._update_records(value, records)
        records["min"] = min(records["min"], value)  # Paddle passes over a new maximum


def begin() -> None:
    benchmark().begin()
    benchmark().current_event.__class__ = _Statistics
