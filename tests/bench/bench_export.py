"""Export: JSON's speed beside torch's export_chrome_trace, Perfetto's size beside JSON, and memory."""

import argparse
import shutil
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from peak_memory import peak_bytes

ROOT = Path(__file__).resolve().parents[2]
SUFFIXES = ["json.gz", "pftrace", "tensorboard", "hta", "folded", "csv", "pb"]


def remove(output):
    (shutil.rmtree if output.is_dir() else Path.unlink)(output)


def measure(command, repeats):
    """The median seconds of a command that writes its last argument, and its peak memory in MB."""
    runs = []
    for _ in range(repeats):
        start = time.perf_counter()
        subprocess.run(command, check=True, stderr=subprocess.DEVNULL)  # it warns of large JSON
        runs.append(time.perf_counter() - start)
        remove(command[-1])
    return statistics.median(runs), peak_bytes(command, stderr=subprocess.DEVNULL) / 1e6


def measure_growth(options, folder):
    print(f"{'':38} {'seconds':>8} {'M events/s':>11} {'peak MB':>8}")
    trace = folder / "trace.profd"
    for workload, count, events_each, suffix in [
        ("operators", options.operators, 1, "json"),
        ("operators", options.operators, 1, "json.gz"),
        *(("kernels", options.operators // 10, 3, suffix) for suffix in SUFFIXES),
    ]:
        rows = []
        for scaled in (count, count * 10):
            with trace.open("wb") as out:
                subprocess.run(
                    [options.build / "tests/rigs/make_trace", workload, str(scaled)], stdout=out, check=True
                )
            output = folder / f"out.{suffix}"
            seconds, peak = measure(
                [options.build / "bin/profctl", "export", trace, "-o", output], options.repeats
            )
            remove(output)
            rows.append((seconds, peak))
            label = f"{scaled:,} {workload} to .{suffix}"
            print(f"{label:38} {seconds:8.3f} {scaled * events_each / seconds / 1e6:11.2f} {peak:8.1f}")
        longer, larger = (big / small for small, big in zip(*rows, strict=True))
        print(f"  ten times the events: {longer:.1f}x the time, {larger:.2f}x the memory")


def compare_sizes(options, folder, label, trace):
    sizes = {}
    for suffix in ("json", "json.gz", "pftrace"):
        output = folder / f"sized.{suffix}"
        subprocess.run([options.build / "bin/profctl", "export", trace, "-o", output], check=True)
        sizes[suffix] = output.stat().st_size
    print(
        f"{label}: Perfetto {sizes['pftrace'] / 1e6:.2f} MB, "
        f"1/{sizes['json'] / sizes['pftrace']:.1f} of the JSON "
        f"and {sizes['pftrace'] / sizes['json.gz']:.2f}x the gzipped JSON"
    )


def compare_with_torch(options, folder):
    import torch

    tensor = torch.zeros(1)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profiler:
        for _ in range(options.operators // 5):
            tensor.neg_()
    theirs, trace = folder / "torch.json", folder / "torch.profd"
    start = time.perf_counter()
    profiler.export_chrome_trace(str(theirs))
    peer = time.perf_counter() - start
    profctl = options.build / "bin/profctl"
    subprocess.run([profctl, "export", theirs, "-o", trace], check=True)
    seconds, _ = measure([profctl, "export", trace, "-o", folder / "ours.json"], options.repeats)
    print(
        f"{options.operators // 5:,} operators of PyTorch: export_chrome_trace {peer:.3f} s, "
        f"profctl export {seconds:.3f} s, {peer / seconds:.1f}x as fast"
    )
    compare_sizes(options, folder, "The same operators", trace)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--operators", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        measure_growth(options, Path(name))
        compare_with_torch(options, Path(name))
        for trace in (ROOT.parent / "shared/traces" / each for each in ("ddp_nccl", "memory_nccl")):
            if trace.exists():
                compare_sizes(options, Path(name), f"The GPU trace {trace.name}", trace)


if __name__ == "__main__":
    main()
