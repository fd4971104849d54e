"""Spans from one thread to the disk, with all the daemon's threads on one core, and its memory as a capture
grows. Goal: 10 million a second with no loss, and flat memory."""

import argparse
import os

from span_job import SpanJob


def pin(host):
    cores = sorted(os.sched_getaffinity(0))
    for thread in os.listdir(f"/proc/{host.daemon.pid}/task"):
        os.sched_setaffinity(int(thread), {cores[0]})
    os.sched_setaffinity(host.job.pid, {cores[-1]})


def measure_rates(seconds):
    print(f"{'I/O':9} {'asked':>9} {'M spans/s':>10} {'dropped':>12} {'daemon core':>12} {'bytes/span':>11}")
    for io in (None, "epoll"):
        for label, rate in (("10 M/s", 10e6), ("flat out", 0)):
            with SpanJob(PROFD_IO=io) as host:
                pin(host)
                host.start()
                before = host.daemon_cpu_seconds()
                run = host.measure(f"rate {seconds * (rate or 20e6)} {rate}")
                events, dropped, size = host.finish()
                share = (host.daemon_cpu_seconds() - before) * 1e9 / run["ns"]
                assert events + dropped == run["spans"]
                backend = host.json("status")["io"]
                print(
                    f"{backend:9} {label:>9} {events * 1e3 / run['ns']:10.1f} {dropped:12,} "
                    f"{share:12.0%} {size / events:11.2f}"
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
    parser.add_argument("--seconds", type=float, default=5, help="of each run")
    seconds = parser.parse_args().seconds
    measure_rates(seconds)
    measure_memory(seconds)


if __name__ == "__main__":
    main()
