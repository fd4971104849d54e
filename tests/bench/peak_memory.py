"""The peak memory of a command, for benchmarks."""

import re
import subprocess
import time
from pathlib import Path


def peak_bytes(command, **options):
    """Sampled, because a child's ru_maxrss starts from the memory of its parent."""
    peak = 0
    with subprocess.Popen(command, **options) as child:
        while child.poll() is None:
            found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{child.pid}/status").read_text())
            peak = int(found[1]) * 1024 if found else peak
            time.sleep(0.001)
    return peak
