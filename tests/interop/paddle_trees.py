"""Prints what Paddle's own reader finds in each .pb file, as JSON, once Paddle's tables have accepted it."""

import json
import sys

from paddle.profiler import load_profiler_result
from paddle.profiler.profiler_statistic import StatisticData, _build_table

FIELDS = """name start_ns end_ns thread_id input_shapes correlation_id device_id stream_id num_bytes grid_x block_x
    registers_per_thread increase_bytes place current_allocated timestamp_ns""".split()
LISTS = ["children_node", "runtime_node", "device_node", "mem_node"]


def plain(node):
    fields = {key: getattr(node, key) for key in FIELDS if hasattr(node, key)}
    lists = {key: [plain(each) for each in getattr(node, key, ())] for key in LISTS}
    return {"type": node.type.name, **fields, **lists}


def read(path):
    result = load_profiler_result(path)
    trees, extra = result.get_data(), result.get_extra_info()
    tables = _build_table(StatisticData(trees, extra))
    return {"trees": {tid: plain(root) for tid, root in trees.items()}, "extra": extra, "tables": tables}


print(json.dumps([read(path) for path in sys.argv[1:]]))
