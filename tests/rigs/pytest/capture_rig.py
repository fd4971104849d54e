"""The harness with C jobs that a test steers, other users, sanitized daemons and exact timelines."""

import gzip
import json
import os
import shutil
import subprocess
from collections import defaultdict
from decimal import Decimal

import pytest
from harness import BUILD, PROFCTL, PROFD, Rig, refuse_constant, wait_until

PROGRAMS = [PROFD, PROFCTL, BUILD / "tests/rigs/puppet", BUILD / "examples/trainer"]


def succeeds(*command):
    return subprocess.run(command, capture_output=True).returncode == 0


needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to act as other users")
needs_mounts = pytest.mark.skipif(
    not succeeds("unshare", "--mount", "true"),
    reason="needs root, and the right to make a mount namespace",
)


def identity(uid=None, *groups):
    return {} if uid is None else {"user": uid, "group": uid, "extra_groups": groups}


class Timeline:
    """The JSON of one window, parsed strictly and with exact times."""

    def __init__(self, data):
        self.json = json.loads(data.decode(), parse_float=Decimal, parse_constant=refuse_constant)
        self.info = self.json["profd"]
        self.processes = self.info["processes"]
        self.pids = sorted(process["pid"] for process in self.processes)
        self.events = self.json["traceEvents"]
        self.spans = sorted((e for e in self.events if e["ph"] == "X"), key=lambda e: (e["ts"], -e["dur"]))

    @classmethod
    def in_folder(cls, folder):
        (path,) = folder.glob("*.json.gz")
        return cls(gzip.decompress(path.read_bytes()))

    def named(self, name):
        return [event for event in self.events if event["name"] == name]

    def lanes(self):
        found = defaultdict(list)
        for span in self.spans:
            found[span["pid"], span["tid"]].append(span)
        return found

    def outline(self, process=None):
        """The spans in order, as `name`, `name:cut` or `name:unfinished`."""
        return [
            ":".join([span["name"], *(mark for mark in ("cut", "unfinished") if span["args"].get(mark))])
            for span in self.spans
            if process is None or span["pid"] == process["trace_pid"]
        ]


class Puppet:
    """tests/rigs/jobs/puppet.c, which lists the commands."""

    def __init__(self, process):
        self.process = process
        self.pid = int(process.stdout.readline())

    def send(self, command):
        self.process.stdin.write(f"{command}\n")
        self.process.stdin.flush()

    def ask(self, command):
        self.send(command)
        return self.process.stdout.readline()

    def do(self, *commands):
        """Returns the pid of the process that answered last."""
        return [int(self.ask(command)) for command in commands][-1]

    def exit(self, status=0):
        self.send(f"exit {status}")
        assert self.process.wait() == status


class Host(Rig):
    """Works in a folder that every user may enter. `variables` go to all it starts; None unsets one."""

    def __init__(self, **variables):
        super().__init__("/")
        self.folder, self.log = self.home, self.home / "profd.log"
        self.programs = {path.name: path for path in PROGRAMS}
        self.env = {key: str(value) for key, value in (self.env | variables).items() if value is not None}

    def share(self):
        """Copies the programs to where other users can run them."""
        self.folder.chmod(0o1777)
        self.programs = {path.name: shutil.copy(path, self.folder) for path in PROGRAMS}
        shutil.copy(BUILD / "lib/libprofd.so.1", self.folder)
        self.env["LD_LIBRARY_PATH"] = str(self.folder)
        return self

    def serve(self, *wrapper, sanitizer=None, user=None):
        program = BUILD / sanitizer / "bin/profd" if sanitizer else self.programs["profd"]
        # Older sanitizer runtimes cannot start where the kernel randomizes addresses widely.
        if sanitizer and succeeds("setarch", "-R", "true"):
            wrapper = ("setarch", "-R")
        first, *rest = *wrapper, program
        self.start_daemon(*rest, program=first, **identity(user))
        return self

    def ctl(self, *arguments, user=None, groups=(), **options):
        return super().ctl(*arguments, program=self.programs["profctl"], **identity(user, *groups), **options)

    def attached(self, **options):
        return [process["pid"] for process in self.json("ps", **options)["processes"]]

    def puppet(self, *arguments, attach=True, user=None, **variables):
        env = {key: str(value) for key, value in variables.items()}
        command = [self.programs["puppet"], *arguments]
        job = Puppet(self.spawn(*command, env=env, errors="surrogateescape", **identity(user)))
        if attach:
            wait_until(lambda: job.pid in self.attached(), "the job to attach")
        return job

    def new_output(self):
        self.collections += 1
        return self.folder / f"out-{self.collections}"

    def stop(self, *arguments, **options):
        out = self.new_output()
        self.ctl("stop", *arguments, "-o", out, **options)
        return Timeline.in_folder(out)

    def export(self, path):
        return Timeline(self.ctl("export", path, "-o", "-").stdout.encode())
