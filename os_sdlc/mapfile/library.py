"""Finding a map by its path or its name."""

import os
from collections.abc import Iterable
from pathlib import Path

from os_sdlc.errors import Problem, instead_of

BUNDLED = Path(__file__).parent.parent / "maps"


def named_maps(folders: Iterable[Path]) -> dict[str, Path]:
    """Each name's file. Earlier folders win, and the bundled maps come last."""
    found: dict[str, Path] = {}
    for folder in (*folders, BUNDLED):
        for path in (*sorted(folder.glob("*.yaml")), *sorted(folder.glob("*.yml"))):
            found.setdefault(path.stem, path)
    return found


def find(wanted: str, folders: Iterable[Path], as_a_path: str) -> str:
    names = named_maps(folders)
    if wanted in names:
        return str(names[wanted])
    if "/" in wanted or os.path.isfile(as_a_path):
        return as_a_path
    remedy = f"give a map's path, or use {instead_of(Path(wanted).stem, names)}"
    raise Problem("unknown_map", f"there is no map '{wanted}'", remedy)
