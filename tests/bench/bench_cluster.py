"""Many nodes: `diagnose` and `merge` on 1,024 generated ranks, with 1,024 open files at most."""

import argparse
import json
import resource
import subprocess
import tempfile
from pathlib import Path

from peak_memory import peak_bytes

ROOT = Path(__file__).resolve().parents[2]
OTHER_EVENTS_PER_STEP = 10


def cpu_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(options, folder, *arguments):
    """The CPU seconds, the peak MB and the JSON."""
    command = [options.build / "bin/profctl", *arguments, "--json"]
    with open(folder / "output", "w+") as output:
        start = cpu_seconds()
        peak = peak_bytes(command, stdout=output, stderr=subprocess.DEVNULL)
        seconds = cpu_seconds() - start
        output.seek(0)
        return seconds, peak / 1e6, json.load(output)


def run_case(options, ranks, ranks_per_node, steps):
    """Returns the nanoseconds that `diagnose` takes for each event."""
    nodes, events = ranks // ranks_per_node, ranks * steps * (options.operators + OTHER_EVENTS_PER_STEP)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        counts = map(str, [nodes, ranks_per_node, 1, steps, options.operators])
        subprocess.run([options.build / "tests/rigs/make_parts", folder, *counts], check=True)
        seconds, peak, diagnosis = measure(options, folder, "diagnose", folder)
        assert diagnosis["findings"][0]["ranks"] == [ranks - 1], diagnosis
        merge_s, merge_peak, report = measure(options, folder, "merge", folder, "-o", folder / "all.profd")
        assert report["windows"][0]["parts"][-1]["shift_ns"] == -(nodes - 1) * 1_000_000, report
    print(
        f"{ranks:5,} ranks in {nodes:5,} parts, {steps:4} steps, {events:11,} events: "
        f"diagnose {seconds:6.2f} s {peak:5.0f} MB, merge {merge_s:6.2f} s {merge_peak:5.0f} MB"
    )
    return seconds * 1e9 / events


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ranks", type=int, default=1024)
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--operators", type=int, default=500, help="in each step")
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    options = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))
    fewer_ranks = run_case(options, options.ranks // 8, 8, options.steps)
    fewer_steps = run_case(options, options.ranks, 8, options.steps // 10)
    full = run_case(options, options.ranks, 8, options.steps)
    run_case(options, options.ranks, 1, options.steps // 10)
    print(
        f"diagnose takes {full:.0f} ns an event: {full / fewer_ranks:.2f}x that with an eighth of the ranks, "
        f"{full / fewer_steps:.2f}x that with a tenth of the steps"
    )


if __name__ == "__main__":
    main()
