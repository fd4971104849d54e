"""Prints what Paddle's own reader finds in each .pb file, as JSON, once Paddle's tables have accepted it."""

import json
import mmap
import sys
from pathlib import Path

from google.protobuf import descriptor_pb2, message_factory
from paddle.base import core
from paddle.profiler import load_profiler_result
from paddle.profiler.profiler_statistic import StatisticData, _build_table

FIELDS = ["name", "start_ns", "end_ns", "thread_id", "input_shapes", "increase_bytes"]
FIELDS += ["correlation_id", "grid_x", "block_x"]
LISTS = ["children_node", "runtime_node", "device_node", "mem_node"]


def plain(node):
    fields = {key: getattr(node, key) for key in FIELDS if hasattr(node, key)}
    lists = {key: [plain(each) for each in getattr(node, key, ())] for key in LISTS}
    return {"type": node.type.name, **fields, **lists}


def schema():
    """The root message, from the description that Paddle's library carries."""
    with (
        open(core.libpaddle.__file__, "rb") as file,
        mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data,
    ):
        begin = data.rfind(b"\n", 0, data.find(b"nodetree.proto\x12\x0fpaddle.platform"))
        last = b"ReservedFree\x10\x03"
        description = descriptor_pb2.FileDescriptorProto.FromString(
            data[begin : data.find(last, begin) + len(last)]
        )
    return message_factory.GetMessages([description])["paddle.platform.NodeTreesProto"]


def shapes(path):
    """By operator. Paddle's reader keeps the names of inputs, but drops their shapes."""
    message = Root.FromString(Path(path).read_bytes())
    assert message.IsInitialized()
    nodes = [node for tree in message.thread_trees for node in tree.host_nodes]
    return {
        node.host_trace_event.name: [
            [list(shape.size) for shape in each.shapes]
            for each in inputs.op_supplement_event.input_shapes.shape_vecs
        ]
        for node in nodes
        for inputs in node.op_supplement_nodes
    }


def read(path):
    result = load_profiler_result(path)
    trees, extra = result.get_data(), result.get_extra_info()
    tables = _build_table(StatisticData(trees, extra))
    return {
        "trees": {tid: plain(root) for tid, root in trees.items()},
        "extra": extra,
        "tables": tables,
        "shapes": shapes(path),
    }


Root = schema()
print(json.dumps([read(path) for path in sys.argv[1:]]))
