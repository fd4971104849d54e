"""Profiles a few steps from inside the script, with profd's own API.

python examples/torch_profiler.py
"""

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import profd


def main():
    loader = DataLoader(
        TensorDataset(torch.randn(640, 64), torch.randn(640, 1)), batch_size=32, num_workers=1
    )
    model = nn.Sequential(nn.Linear(64, 128), nn.GELU(), nn.Linear(128, 1))
    optimizer = torch.optim.AdamW(model.parameters())

    schedule = profd.schedule(wait=2, warmup=1, active=5, repeat=2)
    with profd.Profiler(
        schedule=schedule, on_trace_ready=profd.export_handler("out"), with_flops=True
    ) as prof:
        for inputs, targets in loader:
            nn.functional.mse_loss(model(inputs), targets).backward()
            optimizer.step()
            optimizer.zero_grad()
            prof.step()
            if prof.step_num % 10 == 0:
                print(f"step {prof.step_num}: {prof.step_info()}")

    print(prof.summary("model", "operator", limit=5))
    heaviest = prof.table("operator", sort="flops")[0]
    print(f"{heaviest['name']} did {heaviest['flops']:,} FLOPs in {heaviest['calls']} calls")


if __name__ == "__main__":
    main()
