"""A host whose daemon has a config file, and whose programs know of no storage but the test's own."""

import os
import socket

from capture_rig import Host
from harness import wait_until

KEY_ID, SECRET = "profd-test", "s3cret/of+the=test"


def is_storage_setting(variable):
    return variable.startswith(("AWS_", "RCLONE_", "CREDENTIALS_", "SSL_CERT")) or "proxy" in variable.lower()


class StorageHost(Host):
    def __init__(self, **variables):
        super().__init__(**{name: None for name in os.environ if is_storage_setting(name)} | variables)
        self.env |= {"HOME": str(self.folder), "XDG_CONFIG_HOME": str(self.folder / ".config")}
        self.config = self.folder / "profd.conf"

    def serve_with(self, config, **options):
        self.config.write_text(config)
        self.start_daemon("--config", self.config, **options)
        return self

    def reload(self, config):
        self.config.write_text(config)
        self.ctl("reload")

    def crash(self):
        self.daemon.kill()
        self.daemon.wait()

    def traces(self, **options):
        return self.json("ls", **options)["traces"]

    def run_job(self, spans=3, **options):
        """A job from its start to its end, for a rule to record."""
        job = self.puppet(**options)
        job.do("await-on", f"spans {spans}")
        job.exit()

    def wait_for_uploads(self, *states):
        """Waits until the traces' uploads are in those states, and returns the traces."""

        def reached():
            traces = [trace for trace in self.traces() if not trace["partial"]]
            return tuple(trace.get("upload", {}).get("state") for trace in traces) == states and traces

        return wait_until(reached, f"uploads that are {states}")


def refusing_socket():
    """Holds a port on loopback at which nothing listens."""
    held = socket.socket()
    held.bind(("127.0.0.1", 0))
    return held
