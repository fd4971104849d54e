"""Installs hooks in a framework once the program has imported it. profd never imports one first."""

from __future__ import annotations

import sys

from . import _native

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType

    Part = tuple[str, str]  # a module of this package, and a function in it
else:
    ModuleSpec = type(sys.__spec__)  # importlib may not be loaded yet

_waiting: dict[str, list[Part]] = {}
# What importlib.util.find_spec() calls. A finder must import nothing: importlib.util itself may import a
# watched module, and would be only half loaded when the finder is asked for that.
_find_spec = sys.modules["_frozen_importlib"]._find_spec


def after_import(watched: str, hooks: str, function: str = "install") -> None:
    """Calls `function` of the module `hooks` as soon as `watched` is imported, which may be now."""
    spec = _native.stored(sys.modules.get(watched), "__spec__")
    if type(spec) in (ModuleSpec, _UnfinishedSpec) and _native.stored(spec, "_initializing"):
        spec.__class__ = _UnfinishedSpec
    elif watched in sys.modules:
        _install([(hooks, function)])
        return
    _waiting.setdefault(watched, []).append((hooks, function))
    if _watcher not in sys.meta_path:
        sys.meta_path.insert(0, _watcher)


def install_parts(*functions: Callable[[], None]) -> None:
    """Calls each function. Hooks rely on internals, so one may not fit: the others still work."""
    _install([(function.__module__, function.__name__) for function in functions])


def _install(parts: list[Part]) -> None:
    """An interruption waits until the other parts are installed."""
    interruption = None
    for hooks, function in parts:
        try:
            __import__(hooks)
            getattr(sys.modules[hooks], function)()
        except Exception as error:
            from ._errors import is_interruption

            if is_interruption(error):
                interruption = error
                problem = f"was interrupted by {error!r} while it was installed"
            else:
                problem = f"does not fit this framework version ({error!r}); update profd"
            topic = hooks.rpartition(".")[2] if function == "install" else function
            _native.note(topic.lstrip("_"), f"{hooks}.{function} {problem}")
    if interruption:
        raise interruption


class _UnfinishedSpec(ModuleSpec):
    """Of a module whose import began before it was watched, as it was the first to import its framework."""

    def __setattr__(self, name: str, value: object) -> None:
        super().__setattr__(name, value)
        if name != "_initializing" or value:
            return
        self.__class__ = ModuleSpec  # type: ignore[assignment]
        if self.name in sys.modules:  # or else its import has failed
            _install(_waiting.pop(self.name, []))


class _Watcher:
    """A finder that leaves the finding to the others, and has the loader report back."""

    def __init__(self) -> None:
        self._searching: set[str] = set()

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in _waiting or name in self._searching:
            return None
        try:
            self._searching.add(name)
            spec: ModuleSpec | None = _find_spec(name, path, target)
        finally:
            self._searching.discard(name)
        loader = spec and spec.loader
        if loader and hasattr(loader, "exec_module") and hasattr(loader, "__dict__"):
            loader.exec_module = _native.followed_by(loader.exec_module, _imported)  # type: ignore[method-assign]
        return spec


def _imported(module: ModuleType) -> None:
    """One loader may serve other modules too."""
    if module.__name__ not in _waiting:
        return
    if _native.stored(module.__loader__, "exec_module"):
        delattr(module.__loader__, "exec_module")
    _install(_waiting.pop(module.__name__))


_watcher = _Watcher()

# The functions that an import in compiled code may call.
ACTIONS = (_Watcher.find_spec, _imported, _install)
