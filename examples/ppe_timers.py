"""Times parts of a loop, and of its loader's workers, with the API of pytorch-pfn-extras.

python examples/ppe_timers.py
"""

import torch

from profd.compat import ppe as profiler  # was: from pytorch_pfn_extras import profiler


class Samples(torch.utils.data.Dataset):
    def __len__(self):
        return 256

    @profiler.record_function("load")
    def __getitem__(self, index):
        return torch.randn(64)


model = torch.nn.Linear(64, 1)
loader = torch.utils.data.DataLoader(Samples(), 32, num_workers=2, multiprocessing_context="fork")

for batch in profiler.record_iterable("batch", loader):
    with profiler.record("forward"):
        loss = model(batch).square().mean()
    loss.backward()
    model.zero_grad()

with profiler.get_time_summary().summary(clear=True) as (statistics, extremes):
    for tag, mean in statistics.compute_mean().items():
        count, longest = statistics.state_dict()[tag]["_n"], extremes[f"{tag}.max"]
        print(f"{tag:8}{count:4} times, mean {mean * 1e3:.3f} ms, longest {longest * 1e3:.3f} ms")
