"""Trains in many habits, one after the other. A span encloses the steps of each, and has its name."""

import copy
import io
import os
import pickle
import time

import torch
from gloo_group import leave_group
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import profd

PAUSE_S = 0.05
model = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Linear(4, 1))
teacher, criterion = copy.deepcopy(model), nn.MSELoss()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
training = DataLoader(TensorDataset(torch.rand(8 * 6, 4)), 8)
validation = DataLoader(TensorDataset(torch.rand(5 * 3, 4)), 5)
habits = []


def loss_of(inputs):
    return criterion(model(inputs), inputs[:, :1])


def train(before_step=lambda: None):
    for (inputs,) in training:
        before_step()
        loss_of(inputs).backward()
        optimizer.step()


def train_with_chore(chore):
    """The last step is slow, by far more than its chore took."""
    steps_left = len(training)

    def before_step():
        nonlocal steps_left
        began = time.monotonic()
        chore()
        steps_left -= 1
        if steps_left == 0:
            time.sleep(PAUSE_S + 20 * (time.monotonic() - began))

    train(before_step)


def habit(function):
    habits.append(function)


@habit
def plain():
    train()


@habit
def usual_evaluation():
    model.eval()
    with torch.no_grad():
        for (inputs,) in validation:
            loss_of(inputs)
    model.train()
    train()


@habit
def no_grad_for_each_batch():
    for (inputs,) in validation:
        with torch.no_grad():
            outputs = model(inputs)
        criterion(outputs, outputs)
    train()


@habit
def eval_alone():
    model.eval()
    for (inputs,) in validation:
        loss_of(inputs)
    model.train()
    train()


@habit
def batches_with_eval():
    model.eval()
    with torch.inference_mode():
        for _ in range(3):
            loss_of(torch.rand(8, 4))
    model.train()
    train()


@habit
def batches_with_no_grad():
    with torch.no_grad():
        for _ in range(3):
            loss_of(torch.rand(8, 4))
    train()


@habit
def frozen_layer():
    model.train()
    model[1].eval()
    train()
    model.train()


@habit
def rollouts():
    model.eval()
    with torch.no_grad():
        for _ in range(20):
            model(torch.rand(1, 4))
    model.train()
    train()


@habit
def distillation():
    def ask_teacher():
        teacher.eval()
        with torch.no_grad():
            teacher(torch.rand(8, 4))

    train_with_chore(ask_teacher)


@habit
def pickling():
    train_with_chore(lambda: pickle.dumps(model[0].weight.detach()))


@habit
def checkpoint():
    torch.save(model.state_dict(), io.BytesIO())  # PLACE checkpoint
    train()


@habit
def distributed_checkpoint():
    import torch.distributed.checkpoint

    torch.distributed.checkpoint.save(model.state_dict(), checkpoint_id="sharded")  # PLACE sharded


@habit
def own_loader():
    class Restarting(DataLoader):
        def __iter__(self):
            time.sleep(PAUSE_S)
            return super().__iter__()

    for (inputs,) in Restarting(training.dataset, 8):
        loss_of(inputs).backward()
        optimizer.step()


@habit
def closure():
    def training_step():
        loss = loss_of(torch.rand(8, 4))
        time.sleep(PAUSE_S)
        loss.backward()
        return loss

    optimizer.step(training_step)
    optimizer.step(closure=training_step)


@habit
def debugging():
    train()
    loss = loss_of(torch.rand(8, 4))
    with torch.autograd.detect_anomaly():  # PLACE anomaly
        loss.backward()
    optimizer.step()
    os.environ["CUDA_LAUNCH_BLOCKING"] = "1"
    train()
    del os.environ["CUDA_LAUNCH_BLOCKING"]
    torch.distributed.set_debug_level(torch.distributed.DebugLevel.DETAIL)
    optimizer.step()
    torch.distributed.set_debug_level(torch.distributed.DebugLevel.OFF)


@habit
def inputs_of_any_form():
    class Reader(nn.Module):
        def forward(self, *values, **named):
            pass

    Reader()(torch.ones(2, 3), [torch.ones(5), "text"], batch={"x": torch.ones(7, 1), "n": 3})
    torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)
    parallel = nn.parallel.DistributedDataParallel(nn.Linear(4, 1))
    with parallel.no_sync():
        parallel(torch.ones(2, 4)).sum().backward()
    parallel(torch.ones(3, 4)).sum().backward()
    leave_group()


def scaled(values):  # PLACE compiled
    values = values * 2
    if values.sum() > 0:  # PLACE break
        values = values + 1
    return values


@habit
def compilation():
    compiled = torch.compile(scaled, backend="eager", dynamic=False)
    for length in (2, 2, 3):
        compiled(torch.ones(length))
    torch.compile(nn.Linear(2, 2), backend="eager")(torch.ones(2))  # PLACE built-in
    torch.set_num_threads(3)
    optimizer.step()


class Unreadable(torch.utils.data.Dataset):
    def __len__(self):
        return 1

    def __getitem__(self, index):
        raise KeyError("no such row")  # PLACE worker


for function in habits:
    with profd.span(function.__name__):
        function()
next(iter(DataLoader(Unreadable(), num_workers=1)))  # PLACE crash
