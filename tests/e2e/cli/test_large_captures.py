"""What `record` and `stop` write for a capture that no viewer would open whole as JSON."""

import sys

SPANS = 550_000
RING = {"PROFD_RING_BYTES": "32M"}  # which holds them all, however slow the daemon is

# A long name makes 300 MB of JSON out of few events.
JOB = f"""
import profd
for _ in range({SPANS}):
    with profd.span("request " * 60):
        pass
"""

# Arguments that never repeat make 420 MB of Perfetto's packets, so even half of them are too many.
NOTES = 140_000
WIDE_RING = {"PROFD_RING_BYTES": "512M"}
WORDY_JOB = f"""
import profd
for number in range({NOTES}):
    profd.instant("note", args=dict(text=str(number).rjust(3000)))
"""


def test_json_that_is_too_large_gives_way_to_perfetto_and_the_findings_come_first(host):
    host.serve()
    out = host.new_output()
    told = host.ctl("record", "-o", out, "--", sys.executable, "-c", JOB, env=RING).stderr
    assert sorted(path.suffix for path in out.iterdir()) == [".pftrace", ".profd"]
    assert told.index("Trace 1") < told.index("For more:") < told.index("Wrote:")
    assert "Open a .pftrace" in told and "\n\n\n" not in told
    assert "JSON would be too large for viewers, so the export is in Perfetto's format" in told


def test_a_format_that_is_named_is_written_however_large(host):
    host.serve()
    out = host.new_output()
    report = host.json("record", "-o", out, "-f", "chrome", "--", sys.executable, "-c", JOB, env=RING)
    assert sorted(report["files"]) == sorted(map(str, out.iterdir()))
    assert [path.suffix for path in sorted(out.iterdir())] == [".gz", ".profd"]
    assert report["traces"][0]["events"] >= SPANS


def test_of_a_trace_that_no_browser_loads_the_end_is_exported(host):
    host.serve()
    out = host.new_output()
    told = host.ctl("record", "-o", out, "--", sys.executable, "-c", WORDY_JOB, env=WIDE_RING).stderr
    export, trace = sorted(out.iterdir())
    assert export.name == f"{trace.stem}-end.pftrace" and str(export) in told
    assert f"{NOTES:,} events, 0 dropped" in told
    assert "so the export has the last" in told and f"'profctl export {trace} -o part.pftrace'" in told
    assert "more than a browser can load" not in told

    whole = out / "whole.pftrace"
    assert f"{whole} may be more than a browser can load" in host.ctl("export", trace, "-o", whole).stderr
    assert 0.15 < export.stat().st_size / whole.stat().st_size < 0.45
