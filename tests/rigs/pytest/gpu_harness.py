"""Drives jobs that take commands by line, and reads their GPU traces. It also goes into the GPU bundle."""

import contextlib
import select
import shutil
from collections import defaultdict
from pathlib import Path

from harness import PATIENCE_S, Rig, read_json

WORK = ("kernel", "gpu_memcpy", "gpu_memset")
CALLS = ("cuda_runtime", "cuda_driver")


class Trace:
    """A Chrome JSON trace, profd's or PyTorch's."""

    def load(self, path):
        self.document = read_json(path)
        self.processes = self.document.get("profd", {}).get("processes", [])
        self.calls = defaultdict(list)
        for call in self.of(*CALLS):
            self.calls[call["args"]["correlation"]].append(call)
        return self

    def of(self, *categories, name=None):
        events = (event for event in self.document["traceEvents"] if event.get("cat") in categories)
        return sorted((event for event in events if name in (None, event["name"])), key=lambda e: e["ts"])

    def names(self, *categories):
        return [event["name"] for event in self.of(*categories)]

    def launch_of(self, work):
        """The one call that caused `work`. For traces with one process that uses the GPU."""
        (call,) = self.calls[work["args"]["correlation"]]
        return call

    def unfinished(self):
        return [call for call in self.of(*CALLS) if call["args"].get("unfinished")]

    def notes(self, topic="gpu"):
        found = (process.get("metadata", {}).get(f"note.{topic}") for process in self.processes)
        return [note for note in found if note]

    def losses(self):
        totals = defaultdict(int)
        for process in self.processes:
            for holder in (process, *process["lanes"]):
                for cause, count in (holder.get("dropped") or {}).items():
                    totals[cause] += count
        return {cause: count for cause, count in totals.items() if count}


class Job:
    def __init__(self, process):
        self.process = process

    def ask(self, lines):
        """Sends commands, of which one prints a line, and returns that line."""
        print(lines, file=self.process.stdin, flush=True)
        assert select.select([self.process.stdout], [], [], PATIENCE_S)[0], f"no answer to {lines[:80]!r}"
        answer = self.process.stdout.readline()
        assert answer, f"the job ended with status {self.process.wait()} during {lines[:80]!r}"
        return answer.rstrip("\n")

    def finish(self):
        self.process.stdin.close()
        status = self.process.wait(PATIENCE_S)
        assert status == 0, f"the job ended with status {status}"

    def proc(self, name):
        return Path(f"/proc/{self.process.pid}/{name}").read_text()

    def mapped(self, prefix):
        paths = {line.split(maxsplit=5)[-1] for line in self.proc("maps").splitlines()}
        return sorted(path for path in paths if Path(path).name.startswith(prefix))


class Node(Rig):
    """A running daemon from the folder `root`. With `user`, every process runs as that uid."""

    def __init__(self, root, folder, user=None):
        super().__init__(folder)
        self.root = root
        self.identity = {} if user is None else {"user": user, "group": user, "extra_groups": []}
        for path in (self.home, self.folder) if self.identity else ():
            shutil.chown(path, user)

    def __enter__(self):
        self.start_daemon(program=self.root / "bin/profd", **self.identity)
        return self

    def ctl(self, *arguments, **options):
        return super().ctl(*arguments, program=self.root / "bin/profctl", **self.identity, **options)

    def start_job(self, command, injected=True, **env):
        launcher = [self.root / "bin/profctl", "run", "--"] if injected else []
        return Job(self.spawn(*launcher, *command, env=env, **self.identity))

    def await_client(self, job):
        self.wait_for_processes(1, lambda process: process["pid"] == job.process.pid)

    def new_folder(self):
        self.collections += 1
        return self.folder / f"out-{self.collections}"

    @contextlib.contextmanager
    def window(self, *options, status=0):
        """Records the block. The trace that it gives is filled in afterwards."""
        trace, out = Trace(), self.new_folder()
        self.ctl("start", *options)
        yield trace
        done = self.ctl("stop", "-o", out, status=status)
        (path,) = out.glob("*.json.gz")
        trace.load(path).printed = done.stdout + done.stderr

    def record(self, command, lines, *options, **env):
        """Returns a trace for each window."""
        out = self.new_folder()
        done = self.ctl("record", "-o", out, *options, "--", *command, input=f"{lines}\n", env=env)
        traces = [Trace().load(path) for path in sorted(out.glob("*.json.gz"))]
        for trace in traces:
            trace.printed, trace.output = done.stderr, done.stdout
        return traces
