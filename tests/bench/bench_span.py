"""A C span's cost beside two reads of its clock, LTTng-UST and Tracy, each with its collector draining.
Goals: 1.25x the clock reads, with p99.9 under 1 µs; off, 1.5x LTTng-UST."""

from span_job import SpanJob

import span_peers  # isort: skip


def row(label, figures, base, dropped=""):
    low, median, high = figures
    print(f"  {label:24} {median:8.2f} ns  ({low:.2f} to {high:.2f}) {median / base[1]:7.2f}x {dropped}")


def with_peers(kinds):
    host = SpanJob()
    peers = [kind(host) for kind in kinds]
    host.libraries = [peer.library for peer in peers]
    return host, peers


def while_recording(kinds):
    host, peers = with_peers(kinds)
    with host:
        host.start()
        for peer in peers:
            peer.start()
        on = host.measure("cost")
        events, dropped, _ = host.finish()
        assert events + dropped == on["spans"]
        print("A span, while recording: median, quartiles, ratio, events dropped")
        row("two clock reads", on["clock"], on["clock"])
        row("profd", on["profd"], on["clock"], dropped)
        for index, peer in enumerate(peers):
            row(peer.name, on[f"peer{index}"], on["clock"], peer.dropped())


def while_off(kinds):
    """Without Tracy, which cannot be switched off."""
    host, peers = with_peers([kind for kind in kinds if kind is span_peers.Lttng])
    with host:
        off = host.measure("cost")
    print("With nothing recording")
    labels = {"peer0": "LTTng-UST"} if peers else {}
    labels |= {"empty": "an empty loop", "profd": "profd"}
    for key, label in labels.items():
        row(label, off[key], off[next(iter(labels))])


def alone(title, **variables):
    with SpanJob(**variables) as host:
        host.start()
        fresh, on, warm = host.measure("tail 200000"), host.measure("cost"), host.measure("tail 2000000")
        _, dropped, _ = host.finish()
    print(title)
    row("profd", on["profd"], on["clock"], dropped)
    for label, tail in ("the ring's first lap", fresh), ("later, ten times as many", warm):
        print(f"  {label:24} " + ", ".join(f"{key} {ns:,.0f} ns" for key, ns in tail.items()))


def main():
    kinds = [kind for kind in span_peers.PEERS if kind.installed] if span_peers.isolate() else []
    for kind in set(span_peers.PEERS) - set(kinds):
        print(f"{kind.name} is left out: it is not installed, or namespaces are not allowed")
    while_recording(kinds)
    while_off(kinds)
    alone("With no peer loaded; each span of a tail is timed, which adds two clock reads")
    alone("On CLOCK_MONOTONIC, as where the cycle counter is not trusted", PROFD_CLOCK="monotonic")


if __name__ == "__main__":
    main()
