"""A Paddle job that knows nothing of profd. It prints the operators that Paddle's profiler saw in step 2."""

import collections
import json
import pickle

import numpy as np
import paddle
from paddle import profiler


class Images(paddle.io.Dataset):
    def __len__(self):
        return 14

    def __getitem__(self, index):
        return np.full((1, 9, 9), index, "float32"), np.array([index % 4], "int64")


class OwnOptimizer(paddle.optimizer.SGD):
    def step(self):
        super().step()


def operators(node):
    if node.type == profiler.TracerEventType.Operator:
        yield node.name
    for child in node.children_node:
        yield from operators(child)


def train(images, labels, update):
    with profiler.RecordEvent("loss"):
        loss = paddle.nn.functional.cross_entropy(model(images), labels)
    loss.backward()
    update(loss)


layers = paddle.nn.Conv2D(1, 2, 3, stride=2, padding=1), paddle.nn.ReLU(), paddle.nn.Flatten()
model = paddle.nn.Sequential(*layers, paddle.nn.Linear(50, 4))
optimizer = OwnOptimizer(0.001, parameters=model.parameters())
theirs = profiler.Profiler(on_trace_ready=lambda _: None, record_shapes=True, profile_memory=True)
for step, batch in enumerate(paddle.io.DataLoader(Images(), batch_size=4, num_workers=1)):
    if step == 2:
        theirs.start()
    train(*batch, optimizer.minimize if step == 1 else lambda _: optimizer.step())
    if step == 2:
        theirs.stop()

with profiler.RecordEvent("products"):
    paddle.matmul(paddle.ones([7, 2, 3]), paddle.ones([5, 3]), transpose_y=True)
    paddle.matmul(paddle.ones([3, 2]), paddle.ones([3]), transpose_x=True)
    paddle.concat([paddle.ones([2]), paddle.ones([3])])
    paddle.nn.functional.conv2d(
        paddle.ones([1, 8, 6, 4]), paddle.ones([6, 2, 3, 3]), None, 2, "SAME", groups=2, data_format="NHWC"
    )
with profiler.RecordEvent("memory"):
    block = paddle.ones([250_000])
    del block
with profiler.RecordEvent("static"):
    for whole in (True, False):
        static = paddle.jit.to_static(paddle.nn.Sequential(paddle.nn.Linear(2, 2)), full_graph=whole)
        static(paddle.ones([1, 2]))
pickle.dumps(paddle.save)
roots = theirs.profiler_result.get_data().values()
print(json.dumps(collections.Counter(name for root in roots for name in operators(root))))
