"""Spans to the disk for each second of the daemon's CPU time, and its memory as a capture grows.
Goals: 25 million with no loss; within 20% of that from 64 clients; flat memory."""

import argparse
import os
from statistics import median

from span_job import SpanJob


def pin(host):
    """All the daemon's threads share one core, and all the jobs another."""
    cores = sorted(os.sched_getaffinity(0))
    for thread in os.listdir(f"/proc/{host.daemon.pid}/task"):
        os.sched_setaffinity(int(thread), {cores[0]})
    for job in host.jobs:
        os.sched_setaffinity(job.pid, {cores[-1]})


def drain(io, clients, rate, seconds):
    """Returns millions of spans for a second of the daemon's CPU time and for a second, the spans dropped,
    and the bytes of each."""
    with SpanJob(clients, PROFD_IO=io) as host:
        pin(host)
        host.start()
        before = host.daemon_cpu_seconds()
        run = host.measure(f"rate {seconds * (rate or 25e6) / clients} {rate / clients}")
        events, dropped, size = host.finish()
        assert events + dropped == run["spans"] * clients
        return (
            events / (host.daemon_cpu_seconds() - before) / 1e6,
            events * 1e3 / run["ns"],
            dropped,
            size / events,
        )


def measure_rates(seconds, rounds=3):
    cases = {
        "1 client, 10 M/s": (None, 1, 10e6, seconds),
        "the same, a tenth as long": (None, 1, 10e6, seconds / 10),
        "the same, on epoll": ("epoll", 1, 10e6, seconds),
        "64 clients, 10 M/s in all": (None, 64, 10e6, seconds),
        "1 client, flat out": (None, 1, 0, seconds),
    }
    runs = zip(*([drain(*case) for case in cases.values()] for _ in range(rounds)), strict=True)
    print(f"{'':26} {'M a CPU second':>24} {'M a second':>11} {'dropped':>12} {'bytes each':>11}")
    for label, results in zip(cases, runs, strict=True):
        per_cpu, per_second, dropped, size = zip(*results, strict=True)
        print(
            f"{label:26} {median(per_cpu):8.1f} ({min(per_cpu):5.1f} to {max(per_cpu):5.1f})"
            f"{median(per_second):11.1f} {sum(dropped):12,} {median(size):11.2f}"
        )


def measure_memory(seconds):
    print(f"\n{'spans so far':>14} {'daemon MB':>10} {'peak, with the rings':>21}")
    with SpanJob() as host:
        host.start()
        total, sizes = 0, []
        for share in (0.1, 0.9, 1):
            total += host.measure(f"rate {share * seconds * 10e6} 10e6")["spans"]
            sizes.append(host.daemon_megabytes("VmHWM"))
            print(f"{total:14,} {host.daemon_megabytes('RssAnon'):10.1f} {sizes[-1]:21.1f}")
        _, dropped, _ = host.finish()
    print(f"  twenty times the spans: {sizes[-1] / sizes[0]:.2f}x the peak, {dropped:,} dropped")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=3, help="of each run")
    seconds = parser.parse_args().seconds
    measure_rates(seconds)
    measure_memory(seconds)


if __name__ == "__main__":
    main()
