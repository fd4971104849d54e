"""What `record` and `stop` write for a capture whose JSON no viewer would open."""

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
