"""A script for torch.profiler and its TensorBoard plugin. Only the import of the profiler has changed.

python examples/torch_compat.py
tensorboard --logdir log
"""

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from profd.compat.torch import ProfilerActivity, profile, record_function, schedule, tensorboard_trace_handler

device = "cuda" if torch.cuda.is_available() else "cpu"
loader = DataLoader(TensorDataset(torch.randn(96, 3, 16, 16), torch.randint(10, [96])), batch_size=8)
model = nn.Sequential(nn.Conv2d(3, 8, 3), nn.ReLU(), nn.Flatten(), nn.Linear(8 * 14 * 14, 10)).to(device)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)

with profile(
    activities=[ProfilerActivity.CPU, ProfilerActivity.CUDA if device == "cuda" else ProfilerActivity.CPU],
    schedule=schedule(wait=1, warmup=1, active=3, repeat=2),
    on_trace_ready=tensorboard_trace_handler("log/convnet"),
    record_shapes=True,
    profile_memory=True,
    with_stack=True,
) as prof:
    for images, labels in loader:
        with record_function("loss"):
            loss = nn.functional.cross_entropy(model(images.to(device)), labels.to(device))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        prof.step()

print(prof.key_averages().table(sort_by="self_cpu_time_total", row_limit=10))
