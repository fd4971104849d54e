"""A few deterministic steps in one process. Prints each loss; given a path, torch.profiler writes there."""

import contextlib
import gc
import os
import sys
import threading

import torch
from torch import nn
from torch.profiler import profile, record_function
from torch.utils.data import DataLoader, TensorDataset


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(2, 4, 3, stride=2, padding=1, groups=2)
        self.norm = nn.BatchNorm2d(4)
        self.hidden = nn.Linear(64, 8)
        self.out = nn.Linear(16, 3)

    def forward(self, images):
        x = self.hidden(nn.functional.dropout(self.norm(self.conv(images)).relu().flatten(1), 0.25))
        return self.out(torch.cat([x, x * 0.5], dim=1))


class Transformed(TensorDataset):
    transform = nn.Tanh()

    def __getitem__(self, index):
        image, label = super().__getitem__(index)
        return self.transform(image), label


def train_epoch():
    for images, labels in loader:
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(images), labels)
        loss.backward()
        optimizer.step()
        print(loss.item().hex())


def pass_awkward_scalars():
    for value in 0.1, -1e-8, -0.0, 3.0, 1e15, -1e30, float("inf"), float("nan"), -(2**63), True, 1.5 - 2j:
        torch.full((1,), value)


def on_another_thread():
    with record_function('a "quoted" range\\ é'):
        torch.eye(7).trace()


torch.manual_seed(0)
torch.set_num_threads(1)
model = Net()
optimizer = torch.optim.Adam(model.parameters(), foreach=True)
loader = DataLoader(Transformed(torch.randn(14, 2, 8, 8), torch.arange(14) % 3), batch_size=4)
gc.collect()
gc.disable()
if os.environ.get("PAUSE"):
    profile()  # which imports more
    print("ready", flush=True)
    input()

reference = profile(record_shapes=True, profile_memory=True) if sys.argv[1:] else contextlib.nullcontext()
with reference, record_function("measured"):
    train_epoch()
    pass_awkward_scalars()
if sys.argv[1:]:
    reference.export_chrome_trace(sys.argv[1])

thread = threading.Thread(target=on_another_thread)
thread.start()
thread.join()
with record_function("collecting"):
    gc.collect()
