"""The report: its size, and how long it takes to write and to open in Chromium, beside the Chrome JSON."""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "tests/rigs/pytest"))

from chromium import Chromium  # noqa: E402
from harness import BUILD, PROFCTL  # noqa: E402
from reports import make_report, operator, steps, write_trace  # noqa: E402


def seconds(action, *arguments):
    start = time.perf_counter()
    action(*arguments)
    return time.perf_counter() - start


def open_page(browser, page):
    browser.open(page)
    browser.wait_for("document.querySelector('main').dataset.section")


def show_timeline(browser):
    browser.press("3")
    browser.wait_for("document.querySelector('canvas')")


def traces(folder, events):
    """Two ordinary jobs, and the two shapes that fill the page's budgets."""
    trace = folder / "trace.profd"
    for workload, count in [("operators", events), ("kernels", events // 3)]:
        trace.write_bytes(subprocess.check_output([BUILD / "tests/rigs/make_trace", workload, str(count)]))
        yield workload, trace
    ranks = folder / "ranks"
    ranks.mkdir()
    for rank in range(16):
        durations = (1000 + (i * 7919 + rank * 31) % 500 for i in range(events // 32))
        write_trace(ranks / f"{rank}.json", steps(durations), rank)
    yield "16 ranks, tiny steps", ranks
    crowd = [operator(f"op {i % 997}", 10 * i + 2, 1 + i * 7919 % 5003 / 1000) for i in range(events)]
    yield "two huge steps", write_trace(folder / "huge.json", steps([4 * events, 6 * events + 10]) + crowd)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=1_000_000)
    events = parser.parse_args().events
    print(f"{events:,} events. The goals for a million: under 5 MB, and under 2 s to open.")
    print(f"{'':22} {'MB':>6} {'of .json.gz':>12} {'write s':>8} {'open s':>7} {'timeline s':>11}")
    with tempfile.TemporaryDirectory() as name, Chromium() as browser:
        page, export = Path(name) / "report.html", Path(name) / "export.json.gz"
        for label, trace in traces(Path(name), events):
            subprocess.run([PROFCTL, "export", trace, "-o", export], check=True)
            writing = seconds(make_report, page, trace)
            opening, timeline = seconds(open_page, browser, page), seconds(show_timeline, browser)
            assert not browser.errors, browser.errors
            size = page.stat().st_size
            share = size / export.stat().st_size
            print(
                f"{label:22} {size / 1e6:6.2f} {share:12.1%} {writing:8.2f} {opening:7.2f} {timeline:11.2f}"
            )


if __name__ == "__main__":
    main()
