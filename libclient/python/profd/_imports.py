"""Installs hooks in a framework once the program has imported it. profd never imports one first."""

from __future__ import annotations

import sys

from . import _native

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType

_waiting: dict[str, list[tuple[str, str]]] = {}


def after_import(watched: str, hooks: str, function: str = "install") -> None:
    """Calls `function` of the module `hooks` as soon as `watched` is imported, which may be now."""
    if watched in sys.modules:
        _install(hooks, function)
        return
    _waiting.setdefault(watched, []).append((hooks, function))
    if _watcher not in sys.meta_path:
        sys.meta_path.insert(0, _watcher)


def _install(hooks: str, function: str) -> None:
    try:
        __import__(hooks)
        getattr(sys.modules[hooks], function)()
    except Exception as error:
        # The hooks rely on internals. A version that lacks them must still train.
        topic = hooks.rpartition(".")[2]
        _native.note(topic, f"{hooks} does not fit this framework version ({error!r}); update profd")


class _Watcher:
    """A finder that leaves the finding to the others, and has the loader report back."""

    def __init__(self) -> None:
        self._searching: set[str] = set()

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in _waiting or name in self._searching:
            return None
        import importlib.util

        self._searching.add(name)
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._searching.discard(name)
        if spec is not None and hasattr(spec.loader, "exec_module"):
            _report_back(spec)
        return spec


def _report_back(spec: ModuleSpec) -> None:
    assert spec.loader is not None
    execute = spec.loader.exec_module

    def exec_module(module: ModuleType) -> None:
        execute(module)
        for hooks, function in _waiting.pop(module.__name__, ()):
            _install(hooks, function)

    spec.loader.exec_module = exec_module  # type: ignore[method-assign]


_watcher = _Watcher()
