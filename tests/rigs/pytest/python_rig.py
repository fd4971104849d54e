"""For the tests of Python and PyTorch: jobs that answer line by line, and questions to ask of a trace."""

import contextlib
import copy

import pytest
from harness import BUILD, PATIENCE_S, ROOT, Rig, read_json
from span_times import ends
from torch_adapter import compiled_adapter

JOBS = ROOT / "tests/rigs/jobs/python"
PACKAGE = BUILD / "lib/profd/python"
EXPORTERS_KEYS = {"External id", "kind", "lane tid", "Python id", "Python parent id"}


def inside(event, outer):
    return outer["ts"] <= event["ts"] and ends(event) <= ends(outer)


def line_of(path, text):
    """The number of the one line of a file that ends with the text."""
    (number,) = (n for n, line in enumerate(path.read_text().splitlines(), 1) if line.endswith(text))
    return number


def own_args(event):
    return {key: value for key, value in event["args"].items() if key not in EXPORTERS_KEYS}


class Trace:
    """A Chrome trace, with what the recorded command printed. Its events are in time order."""

    def __init__(self, path, output="", errors=""):
        (path,) = path.glob("*.json.gz") if path.is_dir() else [path]
        self.folder = path.parent
        content = read_json(path)
        events = [event for event in content["traceEvents"] if event["ph"] in "XiC" and "cat" in event]
        self.events = sorted(events, key=lambda event: (event["ts"], -event.get("dur", 0)))
        self.processes = content.get("profd", {}).get("processes")
        self.output, self.errors = output, errors

    def named(self, name):
        return [event for event in self.events if event["name"] == name]

    def one(self, name):
        (event,) = self.named(name)
        return event

    def within(self, outer, name=None):
        events = self.named(name) if name else self.events
        return [event for event in events if event is not outer and inside(event, outer)]

    def process(self, event):
        return next(process for process in self.processes if process["trace_pid"] == event["pid"])

    def of_process(self, process):
        part = copy.copy(self)
        part.events = [event for event in self.events if event["pid"] == process["trace_pid"]]
        return part


class Job:
    def __init__(self, process):
        self.process = process

    def ask(self, line=""):
        print(line, file=self.process.stdin, flush=True)
        # Under PyTorch 2.8 to 2.10, Gloo reports its connections on standard output.
        while (answer := self.process.stdout.readline()).startswith("[Gloo]"):
            pass
        return answer.strip()


class PythonRig(Rig):
    """Keyword arguments are environment variables."""

    def environment(self, **variables):
        return {**self.env, **{key: str(value) for key, value in variables.items()}}

    def _new_folder(self):
        self.collections += 1
        return self.folder / f"out-{self.collections}"

    def trace_of(self, *command, options=(), **variables):
        folder = self._new_folder()
        done = self.ctl("record", "-o", folder, *options, "--", *command, env=self.environment(**variables))
        return Trace(folder, done.stdout, done.stderr)

    def trace_at_stop(self, *capture):
        folder = self._new_folder()
        self.ctl("stop", *capture, "-o", folder)
        return Trace(folder)

    @contextlib.contextmanager
    def job(self, *command, endless=False, **variables):
        """Unless it is endless, the job must end well once its input does."""
        process = self.run(*command, env=self.environment(**variables))
        try:
            yield Job(process)
            process.stdin.close()
            assert endless or process.wait(PATIENCE_S) == 0
        finally:
            process.terminate()  # torchrun's ranks are outside its group, so it must end them itself
            process.wait(PATIENCE_S)
            self.kill(process)

    def wait_for(self, condition):
        return self.wait_for_processes(1, condition)[0]


@contextlib.contextmanager
def running_rig(folder, **variables):
    with PythonRig(folder) as made:
        made.env = made.environment(GLOO_SOCKET_IFNAME="lo", OMP_NUM_THREADS=1, **variables)
        made.start_daemon()
        yield made


@pytest.fixture(scope="module")
def rig(request, tmp_path_factory):
    """One daemon for the module. The PyTorch modules find the adapter compiled."""
    if request.module.__name__.startswith("test_torch"):
        compiled_adapter()
    with running_rig(tmp_path_factory.mktemp("rig")) as made:
        yield made
