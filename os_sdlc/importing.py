"""Importing our own modules, on which a step spends most of its time."""

import gc
import os
import sys

from os_sdlc.cheap_typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec, SourceFileLoader
else:  # the same classes, without importing `importlib`
    from _frozen_importlib import ModuleSpec
    from _frozen_importlib_external import SourceFileLoader


def speed_up_imports() -> None:
    """This changes the whole process, so it is for the command line, and not for the Client."""
    gc.set_threshold(50_000)  # imports make many objects and no garbage
    sys.meta_path.insert(0, OwnModuleFinder())
    if sys.version_info < (3, 12):
        # There `datetime` defines each class in Python, and then replaces it with this module's.
        sys.modules.setdefault("datetime", __import__("_datetime"))


def load(reference: str) -> Any:
    """What `module:name` refers to, for the tables of commands, hosts and kinds of node."""
    module, _, name = reference.partition(":")
    return getattr(__import__(module, fromlist=[name]), name)


class OwnModuleFinder:
    """For `sys.meta_path`. Python would first ask two other finders, and list the folder."""

    def find_spec(
        self, name: str, path: "Sequence[str] | None", target: object = None
    ) -> ModuleSpec | None:
        if not (path and name.startswith("os_sdlc.")):
            return None
        stem = f"{path[0]}/{name.rpartition('.')[2]}"
        for file, folders in ((f"{stem}.py", None), (f"{stem}/__init__.py", [stem])):
            if os.access(file, os.F_OK):
                spec = ModuleSpec(name, SourceFileLoader(name, file), origin=file)
                spec.has_location, spec.submodule_search_locations = True, folders
                return spec
        return None
