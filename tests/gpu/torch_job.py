"""A small PyTorch training job that does what each line of its input says, and answers in JSON."""

import json
import sys
import tempfile
import time

import torch
from torch import nn

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"  # the CPU only serves to rehearse the checks
WIDTH, LAYERS, TOKENS, BATCH = (1024, 4, 512, 16) if DEVICE == "cuda" else (16, 1, 4, 2)


class Training:
    def __init__(self):
        layers = (nn.TransformerEncoderLayer(WIDTH, 8, 4 * WIDTH, batch_first=True) for _ in range(LAYERS))
        self.model = nn.Sequential(*layers).to(DEVICE)
        self.optimizer = torch.optim.AdamW(self.model.parameters())
        self.batch = torch.randn(BATCH, TOKENS, WIDTH, device=DEVICE)
        self.profiler = None

    def step(self, batch):
        with torch.autocast(DEVICE, torch.bfloat16, enabled=DEVICE == "cuda"):
            loss = self.model(batch).square().mean()
        loss.backward()
        self.optimizer.step()
        self.optimizer.zero_grad()
        return loss.item()

    def steps(self, count):
        """The median time of a step."""
        times = []
        for _ in range(int(count)):
            begin = time.perf_counter_ns()
            self.step(self.batch)
            times.append(time.perf_counter_ns() - begin)
        return sorted(times)[len(times) // 2]

    def launches(self, count):
        """The mean time of an operator that launches one tiny kernel."""
        value = torch.zeros(1, device=DEVICE)
        begin = time.perf_counter_ns()
        for _ in range(int(count)):
            value.add_(1)
        value.item()
        return (time.perf_counter_ns() - begin) / int(count)

    def load(self):
        """Trains from forked workers, with PyTorch's own NVTX ranges."""
        data = torch.randn(2 * BATCH, TOKENS, WIDTH)
        loader = torch.utils.data.DataLoader(data, BATCH, num_workers=2, multiprocessing_context="fork")
        with torch.autograd.profiler.emit_nvtx(enabled=DEVICE == "cuda"):
            return [self.step(batch.to(DEVICE)) for batch in loader]

    def reduce(self):
        with tempfile.TemporaryDirectory() as folder:
            backend = "nccl" if DEVICE == "cuda" else "gloo"
            torch.distributed.init_process_group(backend, f"file://{folder}/store", world_size=1, rank=0)
            torch.distributed.all_reduce(self.batch)
            self.batch.sum().item()
            torch.distributed.destroy_process_group()

    def kineto_start(self):
        self.profiler = torch.profiler.profile()
        self.profiler.start()

    def kineto_stop(self, path=None):
        self.profiler.stop()
        if path:
            self.profiler.export_chrome_trace(path)

    def device(self):
        return DEVICE


if __name__ == "__main__":
    torch.set_num_threads(1)
    training = Training()
    for line in sys.stdin:
        verb, *words = line.split()
        print(json.dumps(getattr(training, verb)(*words)), flush=True)
