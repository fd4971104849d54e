"""A capture whose windows this process opens, and the `profctl drive` child that fetches and exports them."""

from __future__ import annotations

import atexit
import contextlib
import errno
import json
import os
import shutil
import socket
import subprocess
import tempfile
import threading
import time
import weakref
from pathlib import Path
from typing import Any

from . import _native, _profctl
from ._profctl import ProfilerError, warn

# enum profd_drive_flag
WARM, AT_STEP, NO_STEPS = 1, 2, 4

_ANNOUNCEMENT_S = 10
_WARM_UP_S = 10
_LONGEST_POLL_S = 0.005

_PROCESS_MARK = os.urandom(8).hex()
_captures: weakref.WeakSet[Capture] = weakref.WeakSet()
_folders: set[Path] = set()


def _remove_folder(folder: Path) -> None:
    if folder in _folders:
        _folders.discard(folder)
        shutil.rmtree(folder, ignore_errors=True)


@atexit.register
def _remove_folders() -> None:
    """Not left to the finalizers, which would run before a profiler that is stopped at exit has exported."""
    for folder in list(_folders):
        _remove_folder(folder)


class Capture:
    """Its folder lasts for as long as it, or any of its results, is referred to."""

    def __init__(self, sources: list[str]) -> None:
        mark = f"{os.getpid()}-{_PROCESS_MARK}"
        _native.set_metadata("driver", mark)
        program = _profctl.program()
        self.folder = Path(tempfile.mkdtemp(prefix="profd-")).absolute()
        _folders.add(self.folder)
        weakref.finalize(self, _remove_folder, self.folder).atexit = False
        self.running = True
        self.unwanted: list[int] = []  # windows; finalizers add to it, so they need no lock
        self._lock = threading.RLock()
        self._unanswered = 1
        # Not pipes: a job may have restored the default action of SIGPIPE.
        self._socket, theirs = socket.socketpair()
        self._socket.settimeout(None)
        theirs.settimeout(None)
        self._received = bytearray()
        with theirs:
            # In a session of its own, it survives the Ctrl-C after which stop() still needs it.
            self._child = subprocess.Popen(
                [program, "drive", *_profctl.options(driver=mark, output=self.folder, sources=sources)],
                stdin=theirs.fileno(),
                stdout=theirs.fileno(),
                start_new_session=True,
            )
        _captures.add(self)
        try:
            self._await_announcement()
        except BaseException:
            self.close()
            raise

    def _await_announcement(self) -> None:
        reply = self._receive()
        if reply["errors"]:
            raise ProfilerError(reply["errors"][0])
        self.id: int = reply["id"]
        if reply["warnings"] or not self._repeat_while(errno.ENOENT, _ANNOUNCEMENT_S, 0, 0, 0, 0):
            causes = [*reply["warnings"], "PROFD_RUNTIME_DIR may have changed since the process attached"]
            raise ProfilerError(f"the daemon does not record this process: {causes[0]}")

    def _repeat_while(self, code: int, patience_s: float, *drive: int) -> bool:
        deadline, pause = time.monotonic() + patience_s, 5e-5
        while _native.drive(self.id, *drive) == -code:
            if time.monotonic() > deadline:
                return False
            time.sleep(pause)
            pause = min(2 * pause, _LONGEST_POLL_S)
        return True

    def drive(self, window: int, step: int, muted: int, flags: int) -> None:
        _native.drive(self.id, window, step, muted, flags)

    def warm_up(self, window: int, step: int, muted: int, flags: int) -> None:
        """The same, and waits until the library's own thread has the sources ready."""
        if not self._repeat_while(errno.EAGAIN, _WARM_UP_S, window, step, muted, flags | WARM):
            warn(f"the sources were not ready within {_WARM_UP_S} s, so the window may lack its first events")

    def send(self, verb: str, window: int = 0, format: str = "", path: str = "") -> None:
        """Does not wait. If the child is gone, the next reply says so."""
        with self._lock, contextlib.suppress(OSError):
            requests = [(verb, window, format, path)]
            while self.unwanted:
                requests.insert(0, ("drop", self.unwanted.pop(), "", ""))
            words = [os.fsencode(str(word)) + b"\0" for request in requests for word in request]
            self._socket.sendall(b"".join(words), socket.MSG_NOSIGNAL)

    def _receive(self) -> dict[str, Any]:
        """The answer to the latest request: a wait that was interrupted leaves an earlier one."""
        while True:
            while b"\n" not in self._received:
                data = b""
                with contextlib.suppress(ConnectionError):
                    data = self._socket.recv(1 << 16)
                if not data:
                    raise ProfilerError("'profctl drive' ended early, so traces are missing")
                self._received += data
            line, _, self._received = self._received.partition(b"\n")
            self._unanswered -= 1
            if not self._unanswered:
                reply: dict[str, Any] = json.loads(line)
                return reply

    def wait(self, window: int = 0) -> Path | None:
        """Returns the window's file, once it and all that was requested before are written."""
        with self._lock:
            self._unanswered += 1
            self.send("wait", window)
            reply = self._receive()
        path = self.folder / reply["file"] if reply["file"] else None
        lost = reply["errors"].pop() if window and not path else None
        for text in dict.fromkeys([*reply["errors"], *reply["warnings"], *_shortcomings(reply["traces"])]):
            if text != lost:
                warn(text)
        if lost:
            raise ProfilerError(lost)
        return path

    def find(self, window: int) -> Path:
        if self.running:
            paths = [path for path in [self.wait(window)] if path]
        else:
            paths = list(self.folder.glob(f"*-w{window:04}.profd"))
        if not paths:
            raise ProfilerError(f"window {window} has no trace: the capture ended before it was written")
        return paths[0]

    def close(self) -> None:
        self.send("stop")
        self.running = False
        self._socket.close()
        self._child.wait()

    def leave_to_parent(self) -> None:
        """A fork that kept the socket would keep the child from noticing that the job has died."""
        self.running = False
        self._socket.close()
        self._child.returncode = 0  # not ours to wait for


def _shortcomings(traces: list[dict[str, Any]]) -> list[str]:
    texts = [text for trace in traces for text in trace["warnings"]]
    if dropped := sum(trace["dropped"] for trace in traces):
        remedy = "record less, or start the job with a larger PROFD_RING_BYTES, such as 64M"
        texts.append(f"{dropped} events were dropped, so calls and times are too low; {remedy}")
    return texts


def _leave_to_parent() -> None:
    _folders.clear()
    for capture in _captures:
        capture.leave_to_parent()


os.register_at_fork(after_in_child=_leave_to_parent)
