"""What the C benchmarks share: a private daemon, and tests/rigs/jobs/span_costs.c attached to it."""

import json
import os
import re
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "rigs/pytest"))
from capture_rig import Host
from harness import BUILD, wait_until


class SpanJob(Host):
    libraries = ()

    def __enter__(self):
        self.serve()
        self.job = self.spawn(BUILD / "tests/rigs/span_costs", *self.libraries)
        wait_until(lambda: self.job.pid in self.attached())
        return self

    def send(self, command):
        self.job.stdin.write(f"{command}\n")
        self.job.stdin.flush()

    def answer(self):
        return json.loads(self.job.stdout.readline())

    def measure(self, command):
        self.send(command)
        return self.answer()

    def finish(self):
        """Stops the capture. Returns the events stored, the events dropped and the file's bytes."""
        out = self.new_output()
        (window,) = self.json("stop", "--format", "none", "-o", out)["traces"]
        (path,) = out.glob("*.profd")
        size = path.stat().st_size
        path.unlink()
        return window["events"], window["dropped"], size

    def daemon_cpu_seconds(self):
        fields = Path(f"/proc/{self.daemon.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def daemon_megabytes(self, key):
        return (
            int(re.search(rf"{key}:\s*(\d+)", Path(f"/proc/{self.daemon.pid}/status").read_text())[1]) / 1024
        )
