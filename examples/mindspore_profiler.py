"""Profiles a MindSpore model with the API of MindSpore 1.x, and prints its costliest types of operator.

python examples/mindspore_profiler.py
"""

from pathlib import Path

import mindspore
import numpy as np
from mindspore import dataset, nn

from profd.compat.mindspore import ProfileOption, Profiler  # was: from mindspore.profiler import ...

mindspore.set_context(mode=mindspore.GRAPH_MODE)
network = nn.SequentialCell(nn.Dense(64, 128), nn.ReLU(), nn.Dense(128, 1))
model = mindspore.train.Model(network, nn.MSELoss(), nn.Momentum(network.trainable_params(), 0.01, 0.9))
inputs = np.random.rand(256, 64).astype(np.float32)
batches = dataset.NumpySlicesDataset((inputs, inputs.mean(axis=1, keepdims=True))).batch(32)

profiler = Profiler(output_path="profile")
model.train(1, batches)
profiler.analyse()

print(Profiler.profile(network, ProfileOption.trainable_parameters))
table = max(Path("profile").glob("profiler-*/cpu_op_type_info_*.csv"))
print(*table.read_text().splitlines()[:4], sep="\n")
