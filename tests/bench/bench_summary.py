"""Summary: speed and memory beside key_averages() on the same operators, and growth with the events."""

import argparse
import resource
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from peak_memory import peak_bytes

ROOT = Path(__file__).resolve().parents[2]


def measure(options, trace):
    """The median seconds for the default summary, and its peak memory in MB."""
    command = [options.build / "bin/profctl", "summary", trace]
    runs = []
    for _ in range(options.repeats):
        start = time.perf_counter()
        subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
        runs.append(time.perf_counter() - start)
    return statistics.median(runs), peak_bytes(["sh", "-c", 'exec "$@" >/dev/null', "sh", *command]) / 1e6


def measure_growth(options, folder):
    trace = folder / "trace.profd"
    for workload, count in [("operators", options.operators), ("kernels", options.operators // 10)]:
        rows = []
        for scaled in (count, count * 10):
            command = [options.build / "tests/rigs/make_trace", workload, str(scaled)]
            trace.write_bytes(subprocess.check_output(command))
            rows.append(measure(options, trace))
            print(f"{scaled:>12,} {workload:10} {rows[-1][0]:7.3f} s {rows[-1][1]:6.1f} MB")
        longer, larger = (big / small for small, big in zip(*rows, strict=True))
        print(f"  ten times the events: {longer:.1f}x the time, {larger:.2f}x the memory")


def compare_with_torch(options, folder):
    import torch

    torch.set_num_threads(1)
    model = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.ReLU(), torch.nn.Linear(4, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
    batch = torch.ones(2, 4)

    def profile(steps):
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profiler:
            for _ in range(steps):
                optimizer.zero_grad()
                model(batch).sum().backward()
                optimizer.step()
        return profiler

    profiler = profile(options.operators // len(profile(1).events()))
    exported, trace = folder / "torch.json", folder / "torch.profd"
    profiler.export_chrome_trace(str(exported))
    subprocess.run([options.build / "bin/profctl", "export", exported, "-o", trace], check=True)
    seconds, peak = measure(options, trace)
    start = time.perf_counter()
    count = sum(average.count for average in profiler.key_averages())
    peer = time.perf_counter() - start
    peer_peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
    print(
        f"{count:,} operators of PyTorch: key_averages() {peer:.1f} s in a process of {peer_peak:,.0f} MB, "
        f"profctl summary {seconds:.3f} s in {peak:.1f} MB, {peer / seconds:.0f}x as fast"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--operators", type=int, default=1_000_000, help="key_averages() needs 8 GB a million"
    )
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        measure_growth(options, Path(name))
        compare_with_torch(options, Path(name))


if __name__ == "__main__":
    main()
