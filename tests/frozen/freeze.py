"""Stores what this build does in a release's folder, which must hold its client.c already:

    unshare --map-root-user --uts python tests/frozen/freeze.py tests/frozen/v2

The namespace is for a neutral host name. A folder that has been released is never made again."""

import gzip
import json
import shutil
import socket
import subprocess
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "rigs/pytest"))
from capture_rig import Host
from harness import BUILD, PROFCTL, ROOT
from surface import output, surface

TORCH_JOB = """
import torch, profd
model = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.ReLU())
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for batch in torch.utils.data.DataLoader(torch.ones(6, 4), batch_size=2):
    model(batch).sum().backward()
    optimizer.step()
"""
LONG_JOB = """
import profd
for _ in range(2500):
    with profd.span("span"):
        pass
"""
SAMPLED_JOB = """
import time, profd
def wait():
    time.sleep(0.03)
for _ in range(30):
    wait()
    profd.step()
"""


def record(host, *arguments):
    out = host.new_output()
    host.ctl("record", "--format", "none", "-o", out, *arguments)
    (trace,) = out.glob("*.profd")
    return trace


def record_client(host, release):
    library = BUILD / "lib/libprofd.so"
    build = [
        "cc",
        release / "client.c",
        library,
        f"-Wl,-rpath,{library.parent}",
        "-o",
        host.folder / "client",
    ]
    subprocess.run(build, check=True)
    return record(host, "--sources", "spans,operators,shapes,memory,gpu", "--", "./client")


def record_torch(host):
    (host.folder / "train.py").write_text(TORCH_JOB)
    # Samples, and a script that Python runs by itself, would give the paths of this machine.
    sources = "cpu,system,shapes,flops,links,memory,modules"
    return record(
        host, "--sources", sources, "--", "python", "-c", "import runpy; runpy.run_path('train.py')"
    )


def record_long(host):
    """Long enough for a block of two frames."""
    (host.folder / "long.py").write_text(LONG_JOB)
    return record(host, "--sources", "cpu", "--", "python", "long.py")


def record_sampled(host):
    """Only steady steps, and with no frame of a library's, which would give the paths of this machine."""
    (host.folder / "sampled.py").write_text(SAMPLED_JOB)
    run = "exec(compile(open('sampled.py').read(), 'sampled.py', 'exec'))"
    return record(host, "--sources", "spans,samples", "--step-range", "5:25", "--", "python", "-c", run)


def facts(value, path=""):
    if isinstance(value, list | dict):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from facts(item, f"{path}.{key}")
    else:
        yield f"{path} {json.dumps(value)}"


def description(trace):
    """All that a trace holds besides its events, as lines. A later release may word its warnings anew."""
    exported = json.loads(output(PROFCTL, "export", trace, "-o", "-"))
    del exported["traceEvents"], exported["profd"]["version"], exported["profd"]["warnings"]
    return set(facts(exported))


def write_lines(path, lines):
    path.write_text("".join(f"{line}\n" for line in sorted(lines)))


def write_contents(host, trace):
    events = host.ctl("export", trace, "--format", "csv", "-o", "-").stdout
    trace.with_suffix(".csv.gz").write_bytes(gzip.compress(events.encode(), mtime=0))
    write_lines(trace.with_suffix(".txt"), description(trace))


def freeze(host, release):
    shutil.copy(ROOT / "libclient/include/profd.h", release)
    client = shutil.copy(record_client(host, release), release / "client.profd")
    shutil.copy(record_torch(host), release / "torch.profd")
    shutil.copy(record_sampled(host), release / "sampled.profd")
    long = shutil.copy(record_long(host), release / "long.profd")
    host.ctl("merge", client, record_client(host, release), "-o", release / "merged.profd")
    host.ctl("merge", client, long, "-o", host.folder / "whole.profd")
    whole = (host.folder / "whole.profd").read_bytes()
    (release / "cut.profd").write_bytes(whole[: len(whole) * 3 // 4])  # inside the long trace's events
    for trace in release.glob("*.profd"):
        write_contents(host, trace)
    write_lines(release / "surface.txt", surface(release, host))


if __name__ == "__main__":
    socket.sethostname("node")
    with Host() as host:
        freeze(host.serve(), Path(sys.argv[1]).resolve())
