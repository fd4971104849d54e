"""A MindSpore job that marks nothing for profd. Each line of input names a function to call."""

import csv
import json
import sys
import tempfile
from pathlib import Path

import mindspore as ms
import numpy as np
from mindspore import dataset, nn

images = np.random.default_rng(0).random((10, 1, 4, 4), np.float32)
batches = dataset.NumpySlicesDataset((images, images.mean(axis=(2, 3))), shuffle=False).batch(4)


class Net(nn.Cell):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(1, 2, 3, weight_init="ones")
        self.dense = nn.Dense(32, 1, weight_init="zeros", bias_init="zeros")

    def construct(self, x):
        return self.dense(ms.ops.relu(self.conv(x)).reshape(-1, 32))


net = Net()
with_loss = nn.WithLossCell(net, nn.MSELoss())
optimizer = nn.Momentum(net.trainable_params(), 0.001, 0.9)
gradients_of = ms.value_and_grad(with_loss, None, optimizer.parameters)
train_cell = nn.TrainOneStepCell(with_loss, optimizer)
other_optimizer = nn.Momentum(net.trainable_params(), 0.001, 0.9)


def epoch(step, data=batches):
    return [float(step(x, y)) for x, y in data.create_tuple_iterator(num_epochs=1)]


def eager_step(x, y):
    loss, gradients = gradients_of(x, y)
    optimizer(gradients)
    return loss


def update(gradients):
    return other_optimizer(gradients)


@ms.jit
def compiled_step(x, y):
    loss, gradients = gradients_of(x, y)
    update(gradients)
    return loss


@ms.jit
def compiled_evaluation(x, y):
    return with_loss(x, y) + other_optimizer.learning_rate


def eager():
    return epoch(eager_step)


def with_workers():
    pairs = [(image, image.mean(axis=(1, 2))) for image in images]
    return epoch(eager_step, dataset.GeneratorDataset(pairs, ["x", "y"], num_parallel_workers=2).batch(4))


def gradients():
    _, found = gradients_of(ms.Tensor(images), ms.Tensor(images.mean(axis=(2, 3))))
    return [each.asnumpy().tolist() for each in found]


def cell():
    return epoch(train_cell)


def compiled():
    return epoch(compiled_step)


def evaluate():
    return epoch(with_loss) + epoch(compiled_evaluation)


def own_profiler():
    """Returns the calls of each type of operator by MindSpore's count, and the headers of its tables."""
    folder = tempfile.mkdtemp(dir=".")
    handler = ms.profiler.tensorboard_trace_handler(folder, analyse_flag=False)
    activities = [ms.profiler.ProfilerActivity.CPU]
    with ms.profiler.profile(activities=activities, on_trace_ready=handler):
        eager()
    (table,) = Path(folder).rglob("cpu_op_type_info_*.csv")
    rows = list(csv.DictReader(table.read_text().splitlines()))
    headers = {path.name: path.read_text().partition("\n")[0] for path in table.parent.glob("cpu_op*.csv")}
    return {row["op_type"]: int(row["type_occurrences"]) for row in rows}, headers


def parameter_counts():
    from profd.compat.mindspore import ProfileOption, Profiler

    def count(*arguments):
        try:
            return Profiler.profile(*arguments)
        except ValueError as error:
            return str(error).split()[0]

    frozen, option = nn.Dense(3, 5), ProfileOption.trainable_parameters
    frozen.weight.requires_grad = False
    return [count(frozen, option), count(frozen), count(frozen, 0), count("net", option)]


for line in sys.stdin:
    print("answer", json.dumps(globals()[line.strip()]()), flush=True)
