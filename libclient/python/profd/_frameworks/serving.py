"""Steps and idle time in the libraries that generate. native/loops does the frequent part."""

from __future__ import annotations

import functools
import sys
from typing import Any

from .. import _imports, _native
from .._hooks import after, hook

# The function of this file that is called once a module has been imported.
_WATCHED = {
    "transformers.generation.utils": "watch_generate",
    "vllm.v1.core.sched.scheduler": "watch_vllm_scheduler",
    "vllm.v1.engine.core": "watch_vllm_engine",
    # These replay most calls of their model from a graph, so the calls that are seen are not the steps.
    "vllm.v1.worker.worker_base": "ignore_model_calls",
    "sglang.srt.managers.scheduler": "ignore_model_calls",
}

# The loops of generate(), and whether an iteration of each may add several tokens to a sequence.
_DECODING_LOOPS = {"_sample": False, "_beam_search": False, "_assisted_decoding": True}
# These end all sequences at once, or end one with a token of its own.
_CRITERIA_WITHOUT_PADDING = {"MaxLengthCriteria", "MaxTimeCriteria", "EosTokenCriteria"}


def install() -> None:
    _native.watch_model_calls(sys.modules["torch"].is_grad_enabled)
    for module, function in _WATCHED.items():
        _imports.after_import(module, __name__, function)


def ignore_model_calls() -> None:
    _native.ignore_model_calls()


def watch_generate() -> None:
    """Every loop asks its stopping criteria once it has chosen the next token."""
    generation = sys.modules["transformers.generation.utils"]
    mixin = generation.GenerationMixin
    hook(generation.StoppingCriteriaList, "__call__", _native.ending_token)
    hook(mixin, "generate", _native.generating)
    for name in _DECODING_LOOPS.keys() & vars(mixin).keys():
        hook(mixin, name, functools.partial(_decoding, _DECODING_LOOPS[name]))
    if "_has_unfinished_sequences" in vars(mixin):
        hook(mixin, "_has_unfinished_sequences", _native.going_on)


def _decoding(adds_several: bool, loop: Any) -> Any:
    return _native.decoding(loop, adds_several)


def host_flags(is_done: Any) -> tuple[Any, int, int] | None:
    """For finished_rows.c: a tensor's copy_(), address and length. A copy may stall other devices."""
    torch = sys.modules["torch"]
    if type(is_done) is not torch.Tensor or is_done.device.type not in ("cpu", "cuda"):
        return None
    rows = is_done.numel()
    flags = torch.zeros(rows, dtype=torch.bool, device="cpu", pin_memory=is_done.is_cuda)
    return flags.copy_, flags.data_ptr(), rows


def _length_of(answer: list[int], ends: set[int], padding: int | None) -> int:
    for place, token in enumerate(answer):
        if token in ends:
            return place + 1
    # One that a stop string ended has only its padding to show for it.
    length = len(answer)
    while length and answer[length - 1] == padding:
        length -= 1
    return length


def count_tokens(result: Any, prompt_length: int, options: dict[str, Any]) -> int:
    """For generation.c: the new tokens in a search's result, without the padding."""
    sequences = getattr(result, "sequences", result).tolist()
    configuration = options["generation_config"]
    ends = configuration.eos_token_id
    ends = {ends} if isinstance(ends, int) else set(ends or ())
    # A model may choose the token that pads, too. It is padding only where an answer can end early.
    criteria = {type(each).__name__ for each in options.get("stopping_criteria", ())}
    padding = configuration.pad_token_id if criteria - _CRITERIA_WITHOUT_PADDING else None
    return sum(_length_of(each[prompt_length:], ends, padding) for each in sequences)


def _end_vllm_iteration(arguments: tuple[Any, ...]) -> None:
    """The model's output has come. A request that decodes was given its last token, and any drafts."""
    _scheduler, batch, output = arguments
    if not batch.total_num_scheduled_tokens:
        return
    drafts = sum(map(len, batch.scheduled_spec_decode_tokens.values()))
    has_prompt = batch.total_num_scheduled_tokens > len(batch.num_scheduled_tokens) + drafts
    tokens = sum(map(len, output.sampled_token_ids or ()))
    _native.end_engine_iteration(bool(has_prompt or batch.scheduled_new_reqs), tokens)


def _rest_unless_busy(scheduler: Any) -> None:
    if _native.serves() and not scheduler.has_unfinished_requests():
        _native.idle_begin()


def _rest(_arguments: object) -> None:
    _native.idle_begin()


def _resume(_arguments: object) -> None:
    _native.idle_end()


def watch_vllm_scheduler() -> None:
    scheduler = sys.modules["vllm.v1.core.sched.scheduler"].Scheduler
    hook(scheduler, "update_from_output", lambda update: _native.preceded_by(update, _end_vllm_iteration))
    after(scheduler, "update_from_output", _rest_unless_busy)
    hook(scheduler, "schedule", lambda schedule: _native.preceded_by(schedule, _resume))


def watch_vllm_engine() -> None:
    """An engine in a process of its own waits for requests here."""
    engine = sys.modules["vllm.v1.engine.core"].EngineCoreProc
    hook(engine, "_process_input_queue", lambda wait: _native.preceded_by(wait, _rest))
    after(engine, "_process_input_queue", _resume)
