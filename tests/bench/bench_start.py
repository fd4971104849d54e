"""From running `profctl start` to the job's first event, beside `profctl --version`. Goal: 5 ms."""

import statistics
import time

from span_job import SpanJob

ROUNDS = 50


def main():
    first, bare = [], []
    with SpanJob() as host:
        for _ in range(ROUNDS):
            start = time.monotonic_ns()
            host.ctl("--version")
            bare.append((time.monotonic_ns() - start) / 1e6)

            host.send("first")
            start = time.monotonic_ns()
            host.ctl("start")
            first.append((host.answer()["at_ns"] - start) / 1e6)
            (trace,) = host.json("stop", "--format", "none", "-o", host.new_output())["traces"]
            assert (trace["events"], trace["dropped"]) == (1, 0)
    print(f"{'':28} {'median':>9} {'worst':>9}")
    for label, ms in (("profctl --version", bare), ("profctl start to first event", first)):
        print(f"{label:28} {statistics.median(ms):6.2f} ms {max(ms):6.2f} ms")
    print(f"  {statistics.median(first) / statistics.median(bare):.2f}x, over {ROUNDS} captures")


if __name__ == "__main__":
    main()
