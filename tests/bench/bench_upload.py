"""Export and upload to a MinIO on loopback: memory as the trace grows, and time beside boto3's upload."""

import argparse
import contextlib
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "rigs/pytest"))

from exporting import make_trace
from harness import PROFCTL
from minio_rig import MINIO, Minio
from storage_rig import KEY_ID, SECRET

TARGET_MB = 64


def note_peaks(pid, peaks):
    """Of a process and its descendants, by name."""
    with contextlib.suppress(OSError):
        status = Path(f"/proc/{pid}/status").read_text()
        if found := re.search(r"Name:\s*(prof\S+).*VmHWM:\s*(\d+)", status, re.DOTALL):
            peaks[found[1]] = max(peaks.get(found[1], 0), int(found[2]) * 1024 / 1e6)
        for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
            note_peaks(child, peaks)


def measure(command, env):
    """Returns the seconds, and the peak MB of each program."""
    peaks, start = {}, time.perf_counter()
    with subprocess.Popen(command, env=env, stderr=subprocess.DEVNULL) as process:  # it warns of large JSON
        while process.poll() is None:
            note_peaks(process.pid, peaks)
            time.sleep(0.005)
    assert process.returncode == 0, command
    return time.perf_counter() - start, peaks


def compare(minio, folder, operators):
    bucket = minio.new_bucket()
    env = {"AWS_ENDPOINT_URL": minio.endpoint, "AWS_ACCESS_KEY_ID": KEY_ID, "AWS_SECRET_ACCESS_KEY": SECRET}
    trace, local = make_trace(folder / "trace.profd", "operators", operators), folder / "trace.json"
    seconds, peaks = measure([PROFCTL, "export", trace, "-o", f"{bucket.url}/ours.json"], env)
    start = time.perf_counter()
    measure([PROFCTL, "export", trace, "-o", local], env)
    minio.s3.upload_file(str(local), bucket.name, "peer.json")
    peer_seconds = time.perf_counter() - start
    each = " + ".join(f"{name} {peak:.1f}" for name, peak in peaks.items())
    print(
        f"{local.stat().st_size / 1e6:6.0f} MB of JSON: {sum(peaks.values()):.1f} MB at the peak ({each}; "
        f"target {TARGET_MB}), {seconds:.2f} s, {seconds / peer_seconds:.2f}x export, then boto3's upload"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--operators", type=int, default=1_600_000, help="also a tenth and five times as many"
    )
    operators = parser.parse_args().operators
    if not MINIO.exists():
        print("Left out: it needs MinIO and boto3, which `make test-interop` installs.")
        return
    with tempfile.TemporaryDirectory() as name, Minio(Path(name)) as minio:
        for count in (operators // 10, operators, operators * 5):
            compare(minio, Path(name), count)


if __name__ == "__main__":
    main()
