"""Compiles the PyTorch adapter into the user's cache, unless it is there, so that no test waits for it.

The cache is keyed by the adapter's sources, so each change to them is compiled for real."""

import functools
import os
import subprocess
import sys
from pathlib import Path

from harness import BUILD, CACHE

COMPILE = """
import sys
from profd._torch.adapter_cache import Entry
entry = Entry()
if not entry.library.exists():
    print("Compiling the PyTorch adapter into", entry.folder, file=sys.stderr)
entry.wait(urgent=True)
print(entry.library)
"""


@functools.cache
def compiled_adapter():
    env = {**os.environ, "PYTHONPATH": str(BUILD / "lib/profd/python"), "PROFD_CACHE_DIR": str(CACHE)}
    return Path(subprocess.check_output([sys.executable, "-c", COMPILE], env=env, text=True).strip())


if __name__ == "__main__":
    compiled_adapter()
