"""Importing PyTorch's JSON, beside Python's json.load: speed, memory and growth with the number of events."""

import argparse
import gzip
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from peak_memory import peak_bytes

ROOT = Path(__file__).resolve().parents[2]
EVENTS_PER_ROUND = 7

# It reports its own seconds, so that Python's start-up and exit do not count against it.
JSON_LOAD = """
import gzip, json, sys, time
start = time.perf_counter()
trace = json.load((gzip.open if sys.argv[1].endswith(".gz") else open)(sys.argv[1], "rt"))
print(time.perf_counter() - start, flush=True)
"""


def event(head, lane, ns, duration_ns, args):
    return (
        f'  {{\n    "ph": "X", {head}, {lane},\n    "ts": {ns // 1000}.{ns % 1000:03}, '
        f'"dur": {duration_ns / 1000:.3f},\n    "args": {{\n      {args}\n    }}\n  }},\n'
    )


def flow(phase, lane, ns, number):
    return (
        f'  {{\n    "ph": "{phase}", "id": {number}, {lane}, "ts": {ns // 1000}.{ns % 1000:03},\n'
        '    "cat": "ac2g", "name": "ac2g"\n  },\n'
    )


def write_trace(path, events):
    """Three nested operators, a launch, a kernel and their flow, repeated and laid out as PyTorch does."""
    host, stream = '"pid": 2910249, "tid": 2919752', '"pid": 0, "tid": 7'
    with path.open("w") as out:
        out.write('{\n  "schemaVersion": 1,\n  "traceEvents": [\n')
        for i in range(events // EVENTS_PER_ROUND):
            ns = 4458676522690655 + i * 50021 + i * i % 997
            for depth in range(3):
                head = f'"cat": "cpu_op", "name": "aten::op{(i * 3 + depth) % 101}"'
                args = (
                    f'"External id": {i * 3 + depth + 1},"Input type": ["float", "Scalar"], '
                    f'"Input Dims": [[{32 << i % 4}, 256], []], "Ev Idx": {i * 3 + depth}'
                )
                out.write(event(head, host, ns + depth * 1013, 40000 - depth * 5000 + i % 911, args))
            ids = f'"External id": {i * 3 + 3}, "correlation": {i + 1}'
            head = '"cat": "cuda_runtime", "name": "cudaLaunchKernel"'
            out.write(event(head, host, ns + 5000, 7000 + i % 503, f'{ids}, "cbid": 211'))
            head = f'"cat": "kernel", "name": "void at::native::elementwise_kernel<128, {i % 61}>(int)"'
            args = (
                f'{ids}, "queued": 0, "device": 0, "context": 1, "stream": 7, "registers per thread": 40, '
                '"shared memory": 400, "blocks per SM": 4.740741, "warps per SM": 75.851852, '
                '"grid": [512, 1, 1], "block": [512, 1, 1], "est. achieved occupancy %": 75'
            )
            out.write(event(head, stream, ns + 20000, 9000 + i % 1009, args))
            out.write(flow("s", host, ns + 5000, i + 1) + flow("f", stream, ns + 20000, i + 1))
        out.write('  {"ph": "i", "name": "Record Window End", "pid": "", "tid": "", "ts": 0}\n  ]\n}\n')


def import_command(profctl, path):
    return [profctl, "export", path, "--format", "profd", "-o", path.with_name("out.profd")]


def time_import(profctl, path):
    """The seconds of the whole command."""
    start = time.perf_counter()
    subprocess.run(import_command(profctl, path), check=True)
    return time.perf_counter() - start


def time_json_load(path):
    return float(
        subprocess.run([sys.executable, "-c", JSON_LOAD, path], stdout=subprocess.PIPE, check=True).stdout
    )


def compare(profctl, path, plain_bytes, repeats):
    """Prints one row, and returns the import's seconds."""
    seconds = min(time_import(profctl, path) for _ in range(repeats))
    peak = peak_bytes(import_command(profctl, path))
    peer = min(time_json_load(path) for _ in range(repeats))
    print(
        f"{path.name:28} {plain_bytes / 1e6:8.1f} {seconds:9.3f} {peer:12.3f} {peer / seconds:7.1f}x "
        f"{peak / 1e6:8.1f} {peak / plain_bytes:13.3f}"
    )
    return seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("traces", nargs="*", type=Path, help="gzip traces to measure as well")
    parser.add_argument("--events", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--profctl", type=Path, default=ROOT / "build/bin/profctl")
    options = parser.parse_args()
    profctl = options.profctl

    print(
        f"{'':28} {'JSON MB':>8} {'import s':>9} {'json.load s':>12} {'faster':>8} {'peak MB':>8} peak / JSON"
    )
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        seconds = []
        for events in (options.events // 10, options.events):
            path = folder / f"{events}-events.json"
            write_trace(path, events)
            seconds.append(compare(profctl, path, path.stat().st_size, options.repeats))
        packed = path.with_suffix(".json.gz")
        with path.open("rb") as source, gzip.open(packed, "wb", compresslevel=6) as out:
            shutil.copyfileobj(source, out)
        compare(profctl, packed, path.stat().st_size, options.repeats)
        for trace in options.traces:
            path = folder / f"{trace.parent.name}.json"
            path.write_bytes(gzip.decompress(trace.read_bytes()))
            compare(profctl, path, path.stat().st_size, options.repeats)
    print(f"ten times the events take {seconds[1] / seconds[0]:.1f} times as long")


if __name__ == "__main__":
    main()
