"""The quick start of torch.profiler, run on profd and shown by the real `tensorboard --logdir`."""

import gzip
import json
import re
import subprocess
import sys
import urllib.parse
import urllib.request

import pytest
from harness import BUILD, CACHE, PATIENCE_S, ROOT, Rig, wait_until

TENSORBOARD = CACHE / "readers/bin/tensorboard"


def test_tensorboard_shows_the_run_of_the_quick_start(tmp_path):
    if not TENSORBOARD.exists():
        pytest.skip("`make test-interop` installs tests/interop/requirements/readers.txt")
    with Rig(tmp_path) as rig:
        rig.start_daemon()
        job = rig.spawn(
            sys.executable,
            ROOT / "examples/torch_compat.py",
            env={"PYTHONPATH": str(BUILD / "lib/profd/python")},
        )
        job.communicate(timeout=3 * PATIENCE_S)
        assert job.returncode == 0
        options = "--logdir log --host 127.0.0.1 --port 0 --load_fast=false"
        server = rig.spawn(
            TENSORBOARD, *options.split(), stderr=subprocess.STDOUT, env={"TMPDIR": str(tmp_path)}
        )
        address = next(filter(None, (re.search(r"http://127.0.0.1:\d+", line) for line in server.stdout)))[0]
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

        def get(route, **query):
            url = f"{address}/data/plugin/pytorch_profiler/{route}?{urllib.parse.urlencode(query)}"
            with opener.open(url, timeout=PATIENCE_S) as response:
                body = response.read()
                return json.loads(gzip.decompress(body) if response.headers["Content-Encoding"] else body)

        assert wait_until(lambda: get("runs")["runs"], "the run") == ["convnet"]
        assert {"Overview", "Operator", "Trace", "Memory", "Module"} <= set(get("views", run="convnet"))
        (worker,) = get("workers", run="convnet", view="Overview")
        assert worker.endswith(f"_{job.pid}")
        assert get("spans", run="convnet", worker=worker) == ["1", "2"]
        second = {"run": "convnet", "worker": worker, "span": "2"}
        overview = get("overview", **second)
        assert [row[0] for row in overview["steps"]["rows"]] == ["7", "8", "9"]
        assert {each["name"]: each["value"] for each in overview["performance"][0]["children"]}[
            "DataLoader"
        ] > 0
        rows = get("operation/table", group_by="OperationAndInputShape", **second)["data"]
        (convolution,) = [row for row in rows if row["name"] == "aten::conv2d"]
        assert convolution["calls"] == 3 and convolution["input_shape"].startswith("[[8, 3, 16, 16]")
