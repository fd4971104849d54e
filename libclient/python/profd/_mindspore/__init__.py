"""The adapter for MindSpore. Its parts are installed one by one, so that one may fail to fit alone."""

from __future__ import annotations

import contextlib
import os

from .. import _imports, _native
from .._framework import after, become_launcher


def install() -> None:
    for part in ("steps", "operators", "shapes", "workers"):
        _imports.after_import("mindspore", f"{__name__}.{part}")
    _imports.after_import("mindspore.parallel.cluster.process_entity", __name__, "watch_msrun")
    if os.environ.get("MS_ROLE") == "MS_SCHED":
        become_launcher()
        return
    with contextlib.suppress(KeyError, ValueError):
        _native.set_rank(int(os.environ["RANK_ID"]), int(os.environ["RANK_SIZE"]))


def watch_msrun() -> None:
    from mindspore.parallel.cluster.process_entity import _ProcessManager

    after(_ProcessManager, "__init__", become_launcher)
