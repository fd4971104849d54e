"""Drives a headless Chromium through the DevTools protocol, as NUL-terminated JSON on two pipes."""

import contextlib
import json
import os
import select
import signal
import subprocess
import tempfile
from pathlib import Path

PATIENCE_S = 120
FLAGS = [
    "--headless",
    "--no-sandbox",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--remote-debugging-pipe",
]


class Chromium:
    """One tab. `errors` and `requests` are those since the last `open`."""

    def __init__(self, width=1440, height=900):
        self.profile = tempfile.TemporaryDirectory(prefix="profd-chromium-", ignore_cleanup_errors=True)
        # Chromium wants its pipes as descriptors 3 and 4.
        command = ["sh", "-c", 'exec chromium "$@" 3<&0 4>&1 </dev/null >/dev/null', "sh", *FLAGS]
        self.process = subprocess.Popen(
            [*command, f"--user-data-dir={self.profile.name}"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        self.received, self.calls, self.session = b"", 0, {}
        self.errors, self.requests, self.loaded = [], [], False
        target = self.call("Target.createTarget", url="about:blank")["targetId"]
        self.session = self.call("Target.attachToTarget", targetId=target, flatten=True)
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")
        self.call("Emulation.setFocusEmulationEnabled", enabled=True)
        self.resize(width, height)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.communicate()
        self.profile.cleanup()

    def receive(self):
        while b"\0" not in self.received:
            assert select.select([self.process.stdout], [], [], PATIENCE_S)[0], "Chromium does not answer"
            more = os.read(self.process.stdout.fileno(), 1 << 20)
            assert more, "Chromium ended, or is not installed"
            self.received += more
        text, _, self.received = self.received.partition(b"\0")
        message = json.loads(text)
        method, details = message.get("method"), message.get("params")
        if method in ("Runtime.exceptionThrown", "Log.entryAdded"):
            self.errors.append(details)
        elif method == "Network.requestWillBeSent":
            self.requests.append(details["request"]["url"])
        self.loaded |= method == "Page.loadEventFired"
        return message

    def call(self, method, **params):
        self.calls += 1
        request = {"id": self.calls, "method": method, "params": params, **self.session}
        self.process.stdin.write(json.dumps(request).encode() + b"\0")
        self.process.stdin.flush()
        while (reply := self.receive()).get("id") != self.calls:
            pass
        assert "error" not in reply, reply
        return reply["result"]

    def evaluate(self, expression):
        reply = self.call("Runtime.evaluate", expression=expression, awaitPromise=True, returnByValue=True)
        assert "exceptionDetails" not in reply, reply
        return reply["result"].get("value")

    def wait_for(self, condition):
        """Returns once the expression has been true for a whole frame, so that its result is drawn."""
        self.evaluate(f"""(async () => {{
            do await new Promise(requestAnimationFrame); while (!({condition}));
            await new Promise(requestAnimationFrame);
        }})()""")

    def open(self, path):
        self.errors, self.requests, self.loaded = [], [], False
        self.call("Page.navigate", url=Path(path).as_uri())
        while not self.loaded:
            self.receive()

    def resize(self, width, height, scale=1):
        metrics = {"width": width, "height": height, "deviceScaleFactor": scale, "mobile": False}
        self.call("Emulation.setDeviceMetricsOverride", **metrics)

    def prefer(self, scheme):
        self.call("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": scheme}])

    def press(self, *keys):
        for key in keys:
            text = "\r" if key == "Enter" else key if len(key) == 1 else ""
            self.call("Input.dispatchKeyEvent", type="keyDown", key=key, text=text)
            self.call("Input.dispatchKeyEvent", type="keyUp", key=key)

    def mouse(self, action, x, y, **more):
        """`action` is Moved, Pressed, Released or Wheel."""
        self.call("Input.dispatchMouseEvent", type=f"mouse{action}", x=x, y=y, **more)

    def texts(self, selector):
        return self.evaluate(
            f"[...document.querySelectorAll({json.dumps(selector)})].map(e => e.textContent)"
        )
