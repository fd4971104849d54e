"""The cache of compiled adapters: one entry for each build of PyTorch and of profd, shared by all ranks."""

from __future__ import annotations

import fcntl
import hashlib
import json
import os
import shlex
import shutil
import stat
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch

from .. import _native
from . import adapter_build
from .adapter_build import Part, Recipe

_SOURCES = Path(__file__).with_name("adapter")
_TORCH = Path(torch.__file__).parent

# So that every process of a job does not repeat a compilation that fails.
_FAILURE_LIFETIME_S = 600
_ATTEMPTS = 3


class AdapterError(Exception):
    """Says why there is no adapter, and what to do about it."""


def _private_folder() -> Path:
    folder = Path(tempfile.gettempdir(), f"profd-cache-{os.geteuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    status = folder.lstat()
    if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.geteuid() or status.st_mode & 0o022:
        raise AdapterError(f"{folder} is not this user's own; set PROFD_CACHE_DIR to a writable folder")
    return folder


def _entry_folder(name: str) -> Path:
    chosen = os.environ.get("PROFD_CACHE_DIR")
    usual = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "profd")
    folder = Path(chosen or usual, name).absolute()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if chosen or os.access(folder, os.W_OK) or (folder / "adapter.so").exists():
            return folder
    except OSError:
        if chosen:
            raise
    folder = _private_folder() / name
    folder.mkdir(exist_ok=True)
    return folder


def _digest(*pieces: object) -> str:
    return hashlib.sha256(repr(pieces).encode()).hexdigest()[:16]


def _compiler() -> list[str]:
    chosen = shlex.split(os.environ.get("CXX", ""))
    for command in [chosen] if chosen else [["c++"], ["g++"], ["clang++"]]:
        if path := shutil.which(command[0]):
            return [path, *command[1:]]
    missing = f"CXX names {chosen[0]}, which was not found" if chosen else "no C++ compiler was found"
    raise AdapterError(f"{missing}; install g++ or set CXX, then restart the job")


def _cuda_headers() -> list[str]:
    """NVIDIA's wheels have the runtime's headers, and Triton's has the few that they lack."""
    toolkit = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))
    folders = [
        *sorted(_TORCH.parent.glob("nvidia/*/include")),
        toolkit / "include",
        _TORCH.parent / "triton/backends/nvidia/include",
    ]
    return [str(folder) for folder in folders if folder.is_dir()]


def _flags() -> list[str]:
    standard = "c++20" if torch.__version__ >= "2.10" else "c++17"  # it compares as a version
    return [
        *(f"-std={standard}", "-O2", "-fPIC", "-fvisibility=hidden", "-w"),
        "-DNDEBUG",  # the layout of RecordFunction depends on it
        f"-D_GLIBCXX_USE_CXX11_ABI={int(torch.compiled_with_cxx11_abi())}",
        f"-I{_TORCH}/include",
        *(f"-idirafter{folder}" for folder in _cuda_headers()),
    ]


def _parts() -> list[Part]:
    libraries = [_native.library_path(), f"{_TORCH}/lib/libc10.so", f"{_TORCH}/lib/libtorch_cpu.so", "-ldl"]
    parts = [Part(f"{_SOURCES}/operators.cpp", True, libraries), Part(f"{_SOURCES}/cpu_memory.cpp", True, [])]
    if torch.distributed.is_available():
        parts.insert(0, Part(f"{_SOURCES}/collectives.cpp", False, []))
    if torch.version.cuda:
        parts.append(Part(f"{_SOURCES}/cuda_memory.cpp", False, [f"{_TORCH}/lib/libc10_cuda.so"]))
    return parts


class Entry:
    def __init__(self) -> None:
        sources = [file.read_bytes() for file in sorted(_SOURCES.iterdir())]
        built = torch.version.git_version, torch.version.cuda, torch.compiled_with_cxx11_abi()
        system = os.uname().machine, os.confstr("CS_GNU_LIBC_VERSION")
        self.folder = _entry_folder(f"torch-{torch.__version__}-{_digest(sources, built, system)}")
        self.library = self.folder / "adapter.so"
        self._builder: subprocess.Popen[bytes] | None = None

    def _log(self) -> Path:
        return self.folder / f"failed-{_digest(_compiler())}.log"

    def _open_lock(self) -> int:
        return os.open(self.folder / "lock", os.O_RDWR | os.O_CREAT | os.O_CLOEXEC, 0o666)

    def _check_recent_failure(self) -> None:
        log = self._log()
        if log.exists() and time.time() - log.stat().st_mtime < _FAILURE_LIFETIME_S:
            raise AdapterError(f"the adapter did not compile; see {log}, and delete it to try again")

    def start_build(self, urgent: bool) -> bool:
        """Returns whether this process started it. No other does while the lock is held."""
        lock = self._open_lock()
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if self.library.exists():
                return False
            self._check_recent_failure()
            recipe = Recipe(
                _compiler(), _flags(), _parts(), str(self.library), str(self._log()), lock, urgent
            )
            self._builder = subprocess.Popen(
                [sys.executable, "-I", "-S", adapter_build.__file__, json.dumps(recipe)],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=[lock],
            )
            return True
        except BlockingIOError:
            return False
        finally:
            os.close(lock)

    def _wait_for_lock(self) -> None:
        lock = self._open_lock()
        try:
            fcntl.flock(lock, fcntl.LOCK_SH)
            fcntl.flock(lock, fcntl.LOCK_UN)
        finally:
            os.close(lock)
        if self._builder:
            self._builder.wait()

    def wait(self, urgent: bool) -> None:
        """Blocks until the library exists. Takes over from a compilation that was killed."""
        builds = 0
        while builds < _ATTEMPTS:
            self._wait_for_lock()
            if self.library.exists():
                return
            builds += self.start_build(urgent)
        raise AdapterError(f"the adapter's compilation keeps being killed; check memory and {self.folder}")
