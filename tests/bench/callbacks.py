"""A loop of cheap operators, and the callback that does nothing: the least that recording operators costs."""

import contextlib
import ctypes
import functools
import subprocess
from pathlib import Path

import torch

from profd._torch import adapter_cache


@functools.cache
def operators():
    source, libraries = Path(__file__).with_name("torch_operators.cpp"), Path(torch.__file__).with_name("lib")
    command = ["c++", *adapter_cache._flags(), "-fvisibility=default", "-shared", source]
    linked = libraries / "libc10.so", libraries / "libtorch_cpu.so"
    subprocess.run([*command, *linked, "-o", "operators.so"], check=True)
    return ctypes.CDLL("./operators.so")


@contextlib.contextmanager
def empty_callback(needs_inputs=False):
    handle = operators().empty_callback_add(needs_inputs)
    yield
    operators().empty_callback_remove(handle)
