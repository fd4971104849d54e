"""LTTng-UST and Tracy, as libraries for span_costs to load, each with its collector."""

import os
import re
import shutil
import signal
import socket
import struct
import subprocess
import sys
import threading
from pathlib import Path

from harness import CACHE

SOURCES = Path(__file__).with_name("peers")
TRACY = CACHE / "tracy"
TRACY_PORT = 8086
ISOLATE = 'ip link set lo up && mount -t tmpfs none /run && mount -t tmpfs none /dev/shm && exec "$@"'


def isolate():
    """Runs the script again with a network, /run and /dev/shm of its own, since both peers use fixed places.
    Returns False if that is not allowed."""
    if os.environ.get("BENCH_ISOLATED"):
        return True
    command = ["unshare", "--map-root-user", "--mount", "--net", "sh", "-c", ISOLATE, "sh"]
    if subprocess.run([*command, "true"], capture_output=True).returncode:
        return False
    return os.execvpe(
        command[0], [*command, sys.executable, *sys.argv], {**os.environ, "BENCH_ISOLATED": "1"}
    )


def build(host, name, *flags):
    library = host.folder / f"{name}.so"
    source = SOURCES / f"{name}_spans.c"
    subprocess.run(
        ["cc", "-O2", "-fPIC", "-shared", f"-I{SOURCES}", source, "-o", library, *flags], check=True
    )
    return library


class Lttng:
    name = "LTTng-UST"
    installed = bool(shutil.which("lttng-sessiond"))

    def __init__(self, host):
        self.host = host
        self.library = build(host, "lttng", "-llttng-ust")
        host.env["LTTNG_HOME"] = str(host.folder)
        # It signals when it is ready. Its usual group is not mapped into the namespace.
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGUSR1})
        host.spawn("lttng-sessiond", "--no-kernel", "--group=root", "--sig-parent")
        assert signal.sigtimedwait({signal.SIGUSR1}, 10), "LTTng's daemon did not start"

    def control(self, *words):
        command = ["lttng", "--no-sessiond", *words]
        return subprocess.run(command, env=self.host.env, capture_output=True, text=True, check=True)

    def start(self):
        self.control("create", "bench", f"--output={self.host.folder / 'lttng'}")
        self.control("enable-channel", "--userspace", "--subbuf-size=1M", "--num-subbuf=8", "spans")
        self.control("enable-event", "--userspace", "--channel=spans", "bench:*")
        self.control("start")

    def dropped(self):
        self.control("stop")
        return int(re.search(r"Discarded events: (\d+)", self.control("list", "bench").stdout)[1])


class Tracy:
    """It has no off switch at run time, and never drops: its queue grows instead."""

    name = "Tracy"
    installed = TRACY.exists()

    def __init__(self, host):
        flags = [f"-I{TRACY}/include/tracy", f"-L{TRACY}/lib", f"-Wl,-rpath,{TRACY}/lib", "-lTracyClient"]
        self.library = build(host, "tracy", "-DTRACY_ENABLE", *flags)
        host.env.update(TRACY_ONLY_LOCALHOST="1", TRACY_NO_SYS_TRACE="1", TRACY_PORT=str(TRACY_PORT))

    def start(self):
        """The package has no viewer, so this takes the stream in its place, and throws it away."""
        header = (TRACY / "include/tracy/common/TracyProtocol.hpp").read_text()
        version = int(re.search(r"ProtocolVersion = (\d+)", header)[1])
        viewer = socket.create_connection((None, TRACY_PORT))  # loopback, by IPv6 or IPv4
        viewer.sendall(b"TracyPrf" + struct.pack("<I", version))
        assert viewer.recv(1) == b"\1", "Tracy refused the connection"
        threading.Thread(target=self.discard, args=[viewer], daemon=True).start()

    @staticmethod
    def discard(viewer):
        while viewer.recv(1 << 20):
            pass

    def dropped(self):
        return 0


PEERS = [Lttng, Tracy]
