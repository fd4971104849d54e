"""What the C benchmarks share: a private daemon, and tests/rigs/jobs/span_costs.c attached to it."""

import json
import re
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "rigs/pytest"))
from capture_rig import Host
from harness import BUILD, PROFCTL, wait_until


class SpanJob(Host):
    def __init__(self, clients=1, **variables):
        super().__init__(**variables)
        self.clients, self.libraries = clients, []

    def __enter__(self):
        self.serve()
        self.jobs = [
            self.spawn(BUILD / "tests/rigs/span_costs", *self.libraries) for _ in range(self.clients)
        ]
        self.wait_for_processes(self.clients)
        return self

    def send(self, command):
        for job in self.jobs:
            print(command, file=job.stdin, flush=True)

    def answer(self):
        """The last job's, once all have answered."""
        return [json.loads(job.stdout.readline()) for job in self.jobs][-1]

    def measure(self, command):
        self.send(command)
        return self.answer()

    def finish(self):
        """Stops the only capture. Returns the events stored, the events dropped and the file's bytes."""
        stop = self.spawn(PROFCTL, "stop", "--format", "none", "-o", self.new_output())
        (trace,) = wait_until(lambda: [each for each in self.json("ls")["traces"] if not each["partial"]])
        self.kill(stop)  # it would go on to diagnose the trace
        return trace["events"], trace["dropped"], trace["bytes"]

    def daemon_cpu_seconds(self):
        return time.clock_gettime(~self.daemon.pid << 3 | 2)  # what clock_getcpuclockid() gives

    def daemon_megabytes(self, key):
        return (
            int(re.search(rf"{key}:\s*(\d+)", Path(f"/proc/{self.daemon.pid}/status").read_text())[1]) / 1024
        )
