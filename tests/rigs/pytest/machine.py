"""A throwaway Debian system with systemd as its pid 1, and no network but its own loopback.

`make test-interop` makes the image. What a test changes in it is kept in memory and goes with the machine.
"""

import contextlib
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from capture_rig import Host
from harness import BUILD, CACHE, PATIENCE_S, ROOT, wait_until

IMAGE = CACHE / "image"

needs_machine = pytest.mark.skipif(
    os.geteuid() != 0 or not IMAGE.is_dir() or not shutil.which("systemd-nspawn"),
    reason="needs root, systemd-nspawn and the image that `make test-interop` makes on Debian",
)

# $1 is a list of cgroups to join. The private /run keeps nspawn's own files off this system.
BOOT = """for group in $1; do echo $$ >"$group/cgroup.procs"; done
shift; mount -t tmpfs tmpfs /run && exec "$@"
"""


def own_cgroups():
    """Where this process is, in the hierarchies that systemd manages."""
    top = Path("/sys/fs/cgroup")
    mounts = {"name=systemd": top / "systemd", "": top / "unified" if (top / "unified").is_dir() else top}
    entries = (line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines())
    return [mounts[name] / path.lstrip("/") for _, name, path in entries if name in mounts]


class Machine(Host):
    """A Host whose commands run inside. `folder` has the same path on both sides; users go by name."""

    def __init__(self, *read_only):
        """`read_only` are further paths to show inside."""
        super().__init__()
        self.folder.chmod(0o1777)
        self.programs = {"profctl": "profctl", "puppet": "puppet", "trainer": "trainer"}
        self.env = {"PATH": "/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "LANG": "C.UTF-8"}
        self.cgroups = [group / self.home.name for group in own_cgroups()]
        self.read_only = read_only
        self.nspawn = self.init = None

    def __enter__(self):
        try:
            self.boot()
        except BaseException:
            self.__exit__()
            raise
        return self

    def boot(self):
        for group in self.cgroups:
            group.mkdir()
        command = ["unshare", "--mount", "sh", "-ec", BOOT, "sh", " ".join(map(str, self.cgroups))]
        command += [
            "systemd-nspawn",
            "--boot",
            f"--directory={IMAGE}",
            "--volatile=overlay",
            "--machine=node",
        ]
        command += ["--private-network", "--register=no", "--keep-unit", "--console=pipe"]
        command += ["--link-journal=no", "--resolv-conf=off", "--timezone=off", f"--bind={self.folder}"]
        command += [f"--bind-ro={path}" for path in self.read_only]
        command += ["systemd.unit=basic.target"]
        with open(self.log, "w") as log:
            env = {**self.env, "SYSTEMD_NSPAWN_LOCK": "0"}
            self.nspawn = subprocess.Popen(command, env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        self.init = wait_until(self.find_init, "systemd")
        wait_until(lambda: self.sh("systemctl start dbus", status=None).returncode == 0, "the boot")

    def find_init(self):
        assert self.nspawn.poll() is None, self.log.read_text()
        for pid in Path(f"/proc/{self.nspawn.pid}/task/{self.nspawn.pid}/children").read_text().split():
            with contextlib.suppress(OSError):
                if Path(f"/proc/{pid}/comm").read_text() == "systemd\n":
                    return int(pid)
        return None

    def __exit__(self, *_):
        if self.nspawn and self.nspawn.poll() is None:
            os.kill(self.init or self.nspawn.pid, signal.SIGKILL)  # and with it all that is inside
        for process in self.processes:
            self.kill(process)
        if self.nspawn:
            self.nspawn.wait(PATIENCE_S)
        for group in self.cgroups:
            for folder, _, _ in os.walk(group, topdown=False):
                os.rmdir(folder)
        super().__exit__()

    def inside(self, command, user=None):
        enter = ["nsenter", f"--target={self.init}", "--all", "--root", f"--wdns={self.folder}"]
        become = ["setpriv", f"--reuid={user}", f"--regid={user}", "--init-groups"] if user else []
        return [*enter, *become, *map(str, command)]

    def spawn(self, *command, user=None, group=None, extra_groups=(), **options):
        return super().spawn(*self.inside(command, user), **options)

    def spawn_on_its_network(self, *command, **options):
        """Starts a program of the outer system, such as a server, on the machine's loopback."""
        return super().spawn("nsenter", f"--target={self.init}", "--net", *command, **options)

    def execute(self, *command, user=None, **options):
        """Runs a command to its end. The options are those of `Rig.ctl`."""
        first, *rest = self.inside(command, user)
        return super(Host, self).ctl(*rest, program=first, **options)

    def sh(self, script, **options):
        return self.execute("sh", "-ec", script, **options)

    def ctl(self, *arguments, **options):
        return self.execute("profctl", *arguments, **options)

    def path(self, inner):
        """For reading and writing a file of the machine from here."""
        return Path(f"/proc/{self.init}/root{inner}")

    def put(self, source, inner):
        self.path(inner).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, self.path(inner))

    def unit(self, name, unit="profd.service"):
        """A property, as `systemctl show` gives it."""
        return self.execute("systemctl", "show", "--value", f"--property={name}", unit).stdout.strip()

    def add_users(self, *names):
        self.sh("; ".join(f"useradd --create-home --user-group {name}" for name in names))

    def install_build(self):
        """Puts the build where the package puts it, with the tests' jobs, and enables the service."""
        for program in [*BUILD.glob("bin/prof*"), BUILD / "tests/rigs/puppet", BUILD / "examples/trainer"]:
            self.put(program, f"/usr/bin/{program.name}")
        self.put(BUILD / "lib/libprofd.so.1", "/usr/lib/libprofd.so.1")
        for name, place in {
            "profd.service": "/usr/lib/systemd/system/profd.service",
            "profd.socket": "/usr/lib/systemd/system/profd.socket",
            "profd.sysusers": "/usr/lib/sysusers.d/profd.conf",
            "profd.tmpfiles": "/usr/lib/tmpfiles.d/profd.conf",
            "profd.conf": "/etc/profd/profd.conf",
        }.items():
            self.put(ROOT / "systemd" / name, place)
        self.sh("systemd-sysusers; systemd-tmpfiles --create profd.conf; systemctl enable --now profd.socket")
