"""Faulty clients, a faulty machine, and a job whose result can be checked."""

import struct

from harness import BUILD

RIGS = BUILD / "tests/rigs"


def misbehave(host, fault):
    """Runs faulty_client.c up to its line. Returns the process, which stays, and the line's number."""
    process = host.spawn(RIGS / "faulty_client", fault)
    return process, int(process.stdout.readline())


class FaultyMachine:
    """Steers faulty_machine.c in the daemon that `serve` starts."""

    FIELDS = ("stalled", "longest_write", "write_errno", "clock_step_s", "forbidden_call")

    def __init__(self, host, **faults):
        self.host, self.path = host, host.folder / "faults"
        self.path.touch()
        self.set(**faults)

    def set(self, **faults):
        """Ends the faults that are not named."""
        with open(self.path, "r+b") as file:
            file.write(struct.pack("5q", *(faults.get(field, 0) for field in self.FIELDS)))

    def serve(self, io="epoll", *arguments):
        env = {"LD_PRELOAD": str(RIGS / "faulty_machine.so"), "FAULTS": str(self.path), "PROFD_IO": io}
        self.host.start_daemon(*arguments, env=env)
        return self


class CountingJob:
    def __init__(self, host, step_ms=1, **env):
        self.process = host.spawn(RIGS / "counting_job", step_ms, env=env)

    def finish(self):
        """Checks that it ends well, with the right result."""
        steps, result = map(int, self.process.communicate()[0].split())
        expected = 0
        for step in range(steps):
            expected = (expected * 31 + step) % 2**64
        assert (self.process.returncode, result) == (0, expected)


def counted(trace, process=None):
    """The numbers in a CountingJob's spans."""
    spans = trace.named("count")
    return sorted(span["args"]["n"] for span in spans if not process or span["pid"] == process["trace_pid"])


def has_no_gap(numbers):
    return not numbers or len(set(numbers)) == max(numbers) - min(numbers) + 1
