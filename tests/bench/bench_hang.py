"""How long after the configured silence a blocked rank of a PyTorch job is named. Goal: within 1 s."""

import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "rigs/pytest"))
from harness import PROFCTL, Rig, wait_until
from steering import JOBS

SILENCE_S = 3


def main():
    with tempfile.TemporaryDirectory() as folder, Rig(folder) as rig:
        rig.start_daemon()
        options = ("--history", "30s", "--trigger", f"hang={SILENCE_S}s")
        job = rig.spawn(PROFCTL, "record", *options, "--", sys.executable, JOBS / "troubled_ddp.py", "hang")
        job.stdout.readline()
        due = time.monotonic() + SILENCE_S
        wait_until(lambda: "did not enter" in rig.log.read_text())
        print(f"named in the log {time.monotonic() - due:.2f} s after the {SILENCE_S} s of silence")
        wait_until(lambda: list(rig.folder.glob("profd-traces/*.profd")))
        print(f"its trace, with stacks, is delivered after {time.monotonic() - due:.2f} s")


if __name__ == "__main__":
    main()
