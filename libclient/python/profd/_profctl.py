"""Runs profctl, which does all the control, analysis and export, so that none of it loads into the job."""

from __future__ import annotations

import functools
import os
import re
import shutil
import subprocess
import sys
import warnings
from pathlib import Path

from . import _native


class ProfilerError(RuntimeError):
    """The daemon could not be reached, or a trace could not be had, read or written."""


class ProfilerWarning(RuntimeWarning):
    """Something that was asked for is missing, but the job runs on."""


def warn(text: str) -> None:
    """Blames the first caller outside the package."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] == __package__:
        frame, level = frame.f_back, level + 1
    warnings.warn(text, ProfilerWarning, stacklevel=level)


@functools.cache
def program() -> str:
    """The one that was built with this package: in lib/profd/python or site-packages, under its prefix."""
    package = Path(_native.__file__).resolve().parent
    for folder in list(package.parents)[:4]:
        if os.access(folder / "bin/profctl", os.X_OK):
            return str(folder / "bin/profctl")
    found = shutil.which("profctl")
    if not found:
        raise ProfilerError("profctl was not found beside the profd package or on PATH; reinstall profd")
    return found


def is_url(place: str | os.PathLike[str]) -> bool:
    return bool(re.match(r"rclone:|[A-Za-z0-9]+://", os.fspath(place)))


def absolute(place: str | os.PathLike[str]) -> str:
    """The job may change its folder before a path is used."""
    return os.fspath(place) if is_url(place) or os.path.isabs(place) else os.path.join(os.getcwd(), place)


def options(**values: object) -> list[str]:
    """Keywords as options: True is a flag, a list is joined by commas, and None or False is left out."""
    words = []
    for key, value in values.items():
        text = ",".join(map(str, value)) if isinstance(value, (list, tuple)) else str(value)
        if value is not None and value is not False:
            words.append("--" + key.replace("_", "-") + ("" if value is True else f"={text}"))
    return words


def run(*words: str) -> str:
    """Returns its output. Warnings become Python's, bad usage ValueError, and failure ProfilerError."""
    done = subprocess.run([program(), *words], stdin=subprocess.DEVNULL, capture_output=True, check=False)
    problems = done.stderr.decode(errors="replace").strip()
    if done.returncode:
        raise (ValueError if done.returncode == 2 else ProfilerError)(problems or "profctl was killed")
    for line in problems.splitlines():
        warn(line.partition("warning: ")[2] or line)
    return done.stdout.decode(errors="replace")
