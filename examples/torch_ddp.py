"""A data-parallel PyTorch job that knows nothing of profd. It trains until it is interrupted.

profctl run -- torchrun --standalone --nproc-per-node 2 examples/torch_ddp.py
profctl run -- python examples/torch_ddp.py     # starts two ranks itself
"""

import argparse
import itertools
import os
import tempfile

import torch
import torch.distributed as dist
from torch import nn
from torch.utils.data import DataLoader, Dataset, DistributedSampler


class NoisyDigits(Dataset):
    def __len__(self):
        return 100_000

    def __getitem__(self, index):
        label = index % 10
        return torch.randn(1, 16, 16) + label, label


def train(rank, world_size, rendezvous, options):
    dist.init_process_group("gloo", init_method=rendezvous, rank=rank, world_size=world_size)
    torch.set_num_threads(1)
    layers = nn.Sequential(nn.Conv2d(1, 8, 3), nn.ReLU(), nn.Flatten(), nn.Linear(8 * 14 * 14, 10))
    model = nn.parallel.DistributedDataParallel(layers)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-4)
    data = NoisyDigits()
    loader = DataLoader(
        data,
        batch_size=32,
        sampler=DistributedSampler(data),
        num_workers=options.workers,
        multiprocessing_context=options.worker_start if options.workers else None,
        persistent_workers=options.workers > 0,
    )
    batches = itertools.chain.from_iterable(itertools.repeat(loader))
    for step, (images, labels) in enumerate(itertools.islice(batches, options.steps)):
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(images), labels)
        loss.backward()
        optimizer.step()
        if rank == 0 and step % 500 == 0:
            print(f"step {step}: loss {loss.item():.3f}", flush=True)
    dist.destroy_process_group()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--steps", type=int, help="stop after this many")
    parser.add_argument("--workers", type=int, default=2, help="loader workers for each rank")
    parser.add_argument("--worker-start", choices=["fork", "spawn", "forkserver"], default="fork")
    options = parser.parse_args()
    if "RANK" in os.environ:
        train(int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"]), "env://", options)
        return
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.spawn(train, (2, f"file://{folder}/rendezvous", options), nprocs=2)


if __name__ == "__main__":
    main()
