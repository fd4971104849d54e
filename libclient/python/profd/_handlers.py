"""The stock values of `on_trace_ready`. They only ask for an export, so step() does not wait."""

from __future__ import annotations

import os
import socket
import time
from collections.abc import Callable

from ._profctl import ProfilerError, is_url
from ._profiler import Profiler

Handler = Callable[[Profiler], None]

_SUFFIXES = {
    "chrome": ".json.gz",
    "perfetto": ".pftrace",
    "tensorboard": ".tensorboard",
    "tensorboard-file": ".pt.trace.json.gz",
    "hta": ".hta",
    "folded": ".folded",
    "csv": ".csv",
    "pb": ".pb",
    "profd": ".profd",
}


def _handler(folder: str | os.PathLike[str], worker_name: str | None, suffixes: dict[str, str]) -> Handler:
    def export(profiler: Profiler) -> None:
        try:
            if not is_url(folder):
                os.makedirs(folder, exist_ok=True)
        except OSError as error:
            raise ProfilerError(f"cannot create the folder {os.fspath(folder)}: {error.strerror}") from error
        worker = worker_name or f"{socket.gethostname()}_{os.getpid()}"
        stem = os.path.join(folder, f"{worker}.{time.time_ns()}")
        for format, suffix in suffixes.items():
            profiler.export(stem + suffix, format, wait=False)

    return export


def export_handler(folder: str | os.PathLike[str], *formats: str, worker_name: str | None = None) -> Handler:
    """Writes each window as WORKER.TIME.SUFFIX, by default in the formats `profd` and `chrome`."""
    for format in formats:
        if format not in _SUFFIXES:
            raise ValueError(f"there is no format named {format!r}; choose from {', '.join(_SUFFIXES)}")
    return _handler(folder, worker_name, {each: _SUFFIXES[each] for each in formats or ("profd", "chrome")})


def tensorboard_handler(
    folder: str | os.PathLike[str], worker_name: str | None = None, use_gzip: bool = True
) -> Handler:
    """Writes each window as WORKER.TIME.pt.trace.json.gz, for `tensorboard --logdir`."""
    return _handler(folder, worker_name, {"tensorboard-file": ".pt.trace.json" + (".gz" if use_gzip else "")})
