"""Describes where the threads of a hung process are. It avoids imports and files, which may block."""

from __future__ import annotations

import _thread
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType

_MAX_BYTES = 15_000
_MAX_FRAMES = 40


def _describe_stack(frame: FrameType | None) -> list[str]:
    lines: list[str] = []
    while frame and len(lines) < _MAX_FRAMES:
        lines.append(
            f'  File "{frame.f_code.co_filename}", line {frame.f_lineno}, in {frame.f_code.co_name}\n'
        )
        frame = frame.f_back
    return [*lines, "  ...\n"] if frame else lines


def describe_threads() -> str:
    """The oldest thread comes first, so a cut spares the main one."""
    threads = dict(getattr(sys.modules.get("threading"), "_active", {}))
    frames = sys._current_frames()
    del frames[_thread.get_ident()]
    lines = []
    for ident in [*(each for each in threads if each in frames), *(frames.keys() - threads.keys())]:
        lines.append(f"Thread {threads[ident].name if ident in threads else ident} (innermost call first):\n")
        lines += _describe_stack(frames[ident])
    text = "".join(lines).encode(errors="backslashreplace")
    if len(text) > _MAX_BYTES:
        text = text[: text.rfind(b"\n", 0, _MAX_BYTES) + 1] + b"...\n"
    return text.decode()
