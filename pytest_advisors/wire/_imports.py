"""Acts on modules whenever they are imported, without importing them: aiohttp's import is slow."""

import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


@contextmanager
def once_imported(names: Collection[str], action: Callable[[ModuleType], None]) -> Iterator[None]:
    """Calls `action` with each module that is imported already, or is imported inside `with`."""
    for name in filter(sys.modules.get, names):
        action(import_module(name))
    finder = _Finder(names, action)
    sys.meta_path.insert(0, finder)
    try:
        yield
    finally:
        sys.meta_path.remove(finder)


class _Finder:
    def __init__(self, names: Collection[str], action: Callable[[ModuleType], None]) -> None:
        self._names, self._action = names, action

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if name in self._names:
            for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
                if spec := finder.find_spec(name, path, target):
                    loader: Any = spec.loader and _Loader(spec.loader, self._action)
                    spec.loader = loader
                    return spec
        return None


class _Loader:
    def __init__(self, loader: Any, action: Callable[[ModuleType], None]) -> None:
        self._loader, self._action = loader, action

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__spec__.loader = module.__loader__ = self._loader
        self._loader.exec_module(module)
        self._action(module)
