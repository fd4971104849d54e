"""What the hooks add to a JAX step and to a generated token, beside the step() of an idle torch.profiler."""

import contextlib
import functools
import os
import sys

from python_bench import become_job, interleave, ratio, report

from harness import CACHE  # isort: skip

TRAINERS = CACHE / "trainers"
if sys.prefix != str(TRAINERS):
    os.execv(TRAINERS / "bin/python", [TRAINERS / "bin/python", *sys.argv])
os.environ["JAX_PLATFORMS"] = "cpu"
become_job()

import jax  # noqa: E402
import torch  # noqa: E402

from profd import _native  # noqa: E402

PEER = "idle torch.profiler's step()"
CALLS, ROUNDS, GOAL = 5000, 11, 0.2


def idle_profiler():
    running = []

    @contextlib.contextmanager
    def waiting():
        with torch.profiler.profile(schedule=torch.profiler.schedule(wait=10**9, warmup=1, active=1)) as made:
            running[:] = [made]
            yield

    def take_steps(count):
        for _ in range(count):
            running[0].step()

    return report("The peer", interleave({PEER: (waiting, take_steps)}, CALLS, ROUNDS))


def compare(title, alone, hooked, peer):
    contenders = {"alone": (contextlib.nullcontext, alone), "hooks": (contextlib.nullcontext, hooked)}
    medians = report(title, interleave(contenders, CALLS, ROUNDS), baseline="alone")
    ratio({**medians, **peer}, "hooks", PEER, GOAL)


def generated_token(peer, sequences):
    """The model and the criteria are empty, as their own time would vary by more than the hooks take."""
    tokens, is_done = torch.zeros(sequences, 8), torch.zeros(sequences, dtype=torch.bool)

    class Criteria:
        def check(self, tokens, scores):
            return is_done

    class Hooked(Criteria):
        check = _native.Hook(Criteria.check, _native.ending_token(Criteria.check), {})

    def loop(criteria, tokens, count):
        for _ in range(count):
            criteria.check(tokens, None)

    generate = _native.generating(_native.decoding(loop, False))
    compare(
        f"One iteration of generate(), with a batch of {sequences}",
        lambda count: loop(Criteria(), tokens, count),
        lambda count: generate(Hooked(), tokens, count),
        peer,
    )


def jax_step(peer):
    def update(weights):
        loss, gradient = jax.value_and_grad(lambda each: (each**2).sum())(weights)
        return weights - gradient, loss

    def repeating(step):
        def loop(count):
            weights = jax.numpy.ones(4)
            for _ in range(count):
                weights, loss = step(weights)
                loss.block_until_ready()

        return loop

    # profd leaves alone a function that is jitted to be inlined, which is otherwise the same.
    compare("One JAX step", repeating(jax.jit(update, inline=True)), repeating(jax.jit(update)), peer)


def count_steps(measure, peer):
    before = _native.current_step()
    measure(peer)
    assert _native.current_step() - before >= CALLS * ROUNDS, "the hooks made no steps"


peer_ns = idle_profiler()
count_steps(functools.partial(generated_token, sequences=1), peer_ns)
count_steps(functools.partial(generated_token, sequences=8), peer_ns)
count_steps(jax_step, peer_ns)
