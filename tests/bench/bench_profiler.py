"""What a profiler inside the script costs it: step(), the stall at the end of a window, start and stop."""

import contextlib
import statistics
import time
import warnings

from python_bench import become_job, interleave, ratio, report, report_losses

become_job()

import torch  # noqa: E402
import torch.profiler  # noqa: E402

import profd.compat.torch  # noqa: E402

APIS = {"profd.compat.torch": profd.compat.torch, "torch.profiler": torch.profiler}
WINDOWS, ACTIVE_STEPS = 5, 5


def cost_of_step():
    running = []

    @contextlib.contextmanager
    def started(make):
        with make() as prof:
            running[:] = [prof]
            yield

    def take_steps(count):
        step = running[0].step
        for _ in range(count):
            step()

    def contender(api, **counts):
        return lambda: started(lambda: api.profile(schedule=api.schedule(**counts))), take_steps

    for state, wait in {"waiting": 10**9, "recording": 0}.items():
        contenders = {name: contender(api, wait=wait, warmup=1, active=10**9) for name, api in APIS.items()}
        medians = report(f"One step() while {state}", interleave(contenders, 2000, rounds=7))
        ratio(medians, *APIS, 0.5)


def timed_ms(action):
    start = time.perf_counter()
    action()
    return (time.perf_counter() - start) * 1e3


def stall(api, train):
    """By the wall clock, in ms: start(), the median step() that ends a window, and stop()."""
    prof = api.profile(
        schedule=api.schedule(wait=1, warmup=1, active=ACTIVE_STEPS, repeat=WINDOWS),
        on_trace_ready=api.tensorboard_trace_handler(api.__name__),
        record_shapes=True,
        with_stack=True,
    )
    start_ms, ends_ms = timed_ms(prof.start), []
    for _ in range(WINDOWS * (2 + ACTIVE_STEPS)):
        train()
        ends_window = prof.current_action == api.ProfilerAction.RECORD_AND_SAVE
        step_ms = timed_ms(prof.step)
        if ends_window:
            ends_ms.append(step_ms)
    return start_ms, statistics.median(ends_ms), timed_ms(prof.stop)


def stalls():
    model = torch.nn.Sequential(*(torch.nn.TransformerEncoderLayer(64, 2, 128) for _ in range(12)))
    optimizer, batch = torch.optim.Adam(model.parameters()), torch.randn(16, 4, 64)

    def train():
        optimizer.zero_grad()
        model(batch).sum().backward()
        optimizer.step()

    print(
        f"Windows of {ACTIVE_STEPS} steps of a 12-layer transformer, with shapes and stacks, for TensorBoard"
    )
    ends = {}
    for name, api in APIS.items():
        start_ms, ends[name], stop_ms = stall(api, train)
        print(
            f"  {name:<20}window's end {ends[name]:,.2f} ms, start {start_ms:,.0f} ms, stop {stop_ms:,.0f} ms"
        )
    ratio(ends, *APIS, 0.01)


warnings.filterwarnings("ignore", ".*Profiler clears events")
torch.set_num_threads(1)
cost_of_step()
stalls()
report_losses()
