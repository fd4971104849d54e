"""The worker processes of a GeneratorDataset: their role, and a span for each item."""

from __future__ import annotations

import functools
from typing import Any

from mindspore.dataset.engine import datasets_user_defined

from .. import _native


class _TimedSource:
    def __init__(self, source: Any) -> None:
        self._source = source

    def __getitem__(self, index: Any) -> Any:
        with _native.span("GeneratorDataset.fetch", kind="loading"):
            return self._source[index]


def install() -> None:
    serve = datasets_user_defined._generator_worker_loop

    @functools.wraps(serve)
    def serve_timed(source: Any, *args: Any, **kwargs: Any) -> Any:
        *_, is_process, number = args[:5]
        if is_process:  # a thread's fetching would count as the trainer's waiting
            _native.set_metadata("role", f"loader worker {number}")
            source = _TimedSource(source)
        return serve(source, *args, **kwargs)

    datasets_user_defined._generator_worker_loop = serve_timed
