"""Keeping the code that a long-lived process began with, though the package is upgraded under it.

Many modules are imported only when they are needed. Reading their files now costs a fiftieth of
importing them.
"""

import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import spec_from_file_location
from types import ModuleType

_PACKAGE = "os_sdlc"
_FOLDER = os.path.dirname(os.path.dirname(__file__))


class _KeptFile(SourceFileLoader):
    """Python still uses its cached bytecode, if that was made from this version of the file."""

    def __init__(self, name: str, path: str) -> None:
        super().__init__(name, path)
        with open(path, "rb", buffering=0) as file:
            self._mtime, self._source = os.fstat(file.fileno()).st_mtime, file.read()

    def get_data(self, path: str) -> bytes:
        return self._source if path == self.path else super().get_data(path)

    def path_stats(self, path: str) -> Mapping[str, float]:
        return {"mtime": self._mtime, "size": len(self._source)}

    def set_data(self, path: str, data: bytes, *, _mode: int = 0o666) -> None:  # type: ignore[override]
        if os.path.exists(self.path):  # or this would bring back a folder that was removed
            super().set_data(path, data, _mode=_mode)


class _KeptModules:
    def __init__(self) -> None:
        unloaded = (each for each in _modules_in(_FOLDER, _PACKAGE) if each[0] not in sys.modules)
        self._files = {name: _KeptFile(name, path) for name, path in unloaded}

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        file = self._files.get(name)
        return spec_from_file_location(name, file.path, loader=file) if file else None


def _modules_in(folder: str, package: str) -> Iterator[tuple[str, str]]:
    for name in os.listdir(folder):
        path = f"{folder}/{name}"
        if name == "__init__.py":
            yield package, path
        elif name.endswith(".py") and name[:-3].isidentifier():
            yield f"{package}.{name[:-3]}", path
        elif name.isidentifier() and os.path.exists(f"{path}/__init__.py"):
            yield from _modules_in(path, f"{package}.{name}")


@contextmanager
def keeping_own_code() -> Iterator[None]:
    """Meanwhile, each of our modules is imported as its file is now."""
    sys.meta_path.insert(0, kept := _KeptModules())
    try:
        yield
    finally:
        sys.meta_path.remove(kept)
