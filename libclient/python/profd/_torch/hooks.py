"""The hooks that need no compiler: phases, module names, roles and ranks."""

from __future__ import annotations

import multiprocessing
from typing import Any

import torch
from torch.multiprocessing.spawn import ProcessContext
from torch.utils.data._utils import fetch

from .. import _imports, _native
from .._framework import after, become_launcher, module_namer, watch_forward
from . import adapter_loader, steps

_FETCHERS = (fetch._MapDatasetFetcher, fetch._IterableDatasetFetcher)
_module_name = module_namer("nn.Module")


def install() -> None:
    adapter_loader.start()
    steps.install()
    _watch_phases()
    _watch_workers()
    _watch_process_group()
    after(ProcessContext, "__init__", become_launcher)
    _imports.after_import("torch.distributed.elastic.multiprocessing.api", __name__, "watch_torchrun")
    _imports.after_import("torch._dynamo", __name__, "adapt_to_dynamo")


def watch_torchrun() -> None:
    from torch.distributed.elastic.multiprocessing.api import PContext

    after(PContext, "start", become_launcher)


def adapt_to_dynamo() -> None:
    from torch._dynamo.eval_frame import OptimizedModule

    from .dynamo import never_compile

    if "__call__" in vars(OptimizedModule):
        watch_forward(OptimizedModule)
    never_compile(_module_name, *steps.hot_functions())


def _watch_phases() -> None:
    _native.watch_modules(torch.nn.Module.__call__.__code__, _module_name)
    watch_forward(torch.nn.Module)
    engine = "_engine_run_backward" if hasattr(torch.autograd, "_engine_run_backward") else "backward"
    setattr(torch.autograd, engine, _native.Phase(getattr(torch.autograd, engine), "backward", "Backward"))


def _watch_fetchers(name: str | None) -> None:
    for fetcher in _FETCHERS:
        fetcher.fetch = _native.Phase(fetcher.fetch, "loading", name)  # type: ignore[method-assign]


def _watch_workers() -> None:
    # Outside workers the loader's own span covers the fetch. The phase still keeps a dataset's transforms,
    # which are often modules, from counting as a forward pass.
    _watch_fetchers(None)
    after(fetch._BaseDatasetFetcher, "__init__", _describe_worker)
    _describe_worker()


def _inherited() -> dict[str, Any]:
    """What multiprocessing hands to every child, however it is started."""
    return vars(multiprocessing.current_process())["_config"]  # type: ignore[no-any-return]


def _describe_worker() -> None:
    worker = torch.utils.data.get_worker_info()
    if worker is None:
        return
    _native.set_metadata("role", f"loader worker {worker.id}")
    if "profd_rank" in _inherited():
        _native.set_rank(*_inherited()["profd_rank"])
    _watch_fetchers("DataLoader.fetch")


def _watch_process_group() -> None:
    if torch.distributed.is_available():
        after(torch.distributed.distributed_c10d, "_update_default_pg", _describe_rank)
        _describe_rank()


def _describe_rank() -> None:
    group = torch.distributed.group.WORLD
    if not isinstance(group, torch.distributed.ProcessGroup) or not 0 <= group.rank() < group.size():
        return
    _inherited()["profd_rank"] = group.rank(), group.size()
    _native.set_rank(group.rank(), group.size())
    _native.set_metadata("backend", str(torch.distributed.get_backend(group)))
    _native.set_metadata("role", "trainer")
