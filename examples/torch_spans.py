"""A training loop that adds its own spans, a counter and steps to what profd records of PyTorch.

profctl record -o out -- python examples/torch_spans.py
"""

import torch
from torch import nn

import profd


@profd.span("make batch", kind="loading")
def make_batch(size):
    inputs = torch.randn(size, 64)
    return inputs, inputs.sum(dim=1, keepdim=True)


model = nn.Sequential(nn.Linear(64, 128), nn.GELU(), nn.Linear(128, 1))
optimizer = torch.optim.AdamW(model.parameters())

for _ in range(20):
    inputs, targets = make_batch(256)
    loss = nn.functional.mse_loss(model(inputs), targets)
    loss.backward()
    with profd.span("clip", args={"max_norm": 1.0}):
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
    optimizer.zero_grad()
    if profd.recording():
        profd.counter("loss", loss.item())
    profd.step(len(inputs))
