"""Prints, as JSON, what torch-tb-profiler serves for a run. Runs in an environment of its own."""

import gzip
import json
import sys
import time

from tensorboard.plugins.base_plugin import TBContext
from torch_tb_profiler.plugin import TorchProfilerPlugin
from werkzeug.test import Client

ROUTES = {
    "Overview": ["overview"],
    "Operator": ["operation/table"],
    "Kernel": ["kernel/table"],
    "Memory": ["memory", "memory_curve"],
    "Module": ["module"],
    "Distributed": ["distributed/overlap", "distributed/waittime", "distributed/commops"],
}


def main(logdir):
    apps = TorchProfilerPlugin(TBContext(logdir=logdir)).get_plugin_apps()

    def get(route, **query):
        response = Client(apps[f"/{route}"]).get(query_string=query)
        assert response.status_code == 200, (route, query, response.status)
        return json.loads(gzip.decompress(response.data) if response.content_encoding else response.data)

    while not (runs := get("runs")["runs"]):
        time.sleep(0.05)
    (run,) = runs
    served = {
        view: {
            worker: {route: get(route, run=run, worker=worker, span="1") for route in ROUTES[view]}
            for worker in get("workers", run=run, view=view)
        }
        for view in ROUTES.keys() & get("views", run=run)
    }
    print(json.dumps(served))


if __name__ == "__main__":
    main(sys.argv[1])
