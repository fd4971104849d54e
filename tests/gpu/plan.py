"""Which steps the check has, in which order, and how long each may take."""

from typing import NamedTuple

BUDGET_S = 480


class Step(NamedTuple):
    name: str  # its claims are in steps/NAME.py
    limit_s: float  # about three times what it should need, so that only a hang reaches it


# The steps of a stage share the GPU, so they may count kernels but not time them. A step that does has a
# stage to itself. What is most worth knowing comes first, and what may upset the GPU comes last.
STAGES = [
    [
        Step("adapter", 150),  # it may have to compile, and every later step with PyTorch needs the result
        Step("machine", 40),
        Step("loading", 50),
        Step("known_work", 40),
        Step("cupti", 130),
        Step("cycles", 130),
        Step("endings", 60),
    ],
    [
        Step("compiled", 120),
        Step("graph_capture", 90),
        Step("profiler_before", 70),
        Step("profiler_during", 70),
        Step("profiler_after", 70),
        Step("memory", 60),
        Step("workers", 60),
        Step("with_jax", 70),
        Step("generation", 50),
    ],
    [Step("run_ahead", 70)],
    [Step("gpu_steps", 70)],
    [Step("nccl", 100)],
    [Step("nccl_plugin", 110)],
    [Step("findings", 90)],
    [Step("watching", 80)],
    [Step("health", 110)],
    [Step("cost", 90)],
    [Step("stopping", 90)],
    [Step("full_gpu", 40)],
    [Step("gpu_failures", 90)],
]
