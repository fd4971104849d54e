"""A C span's cost beside two reads of its clock, with the daemon draining. Goal: 1.5x, and about 1 ns off."""

from span_job import SpanJob


def main():
    print(
        f"{'clock':10} {'two reads':>10} {'span':>9} {'ratio':>6} {'dropped':>8} "
        f"{'span off':>9} {'empty loop':>11}"
    )
    for clock in (None, "monotonic"):
        with SpanJob(PROFD_CLOCK=clock) as host:
            off = host.measure("cost")
            host.start()
            on = host.measure("cost")
            events, dropped, _ = host.finish()
        assert events + dropped == on["spans"]
        used = "cycles" if on["uses_cycles"] else "monotonic"
        print(
            f"{used:10} {on[used]:7.1f} ns {on['span']:6.1f} ns {on['span'] / on[used]:5.2f}x {dropped:8,} "
            f"{off['span']:6.2f} ns {off['empty']:8.2f} ns"
        )


if __name__ == "__main__":
    main()
