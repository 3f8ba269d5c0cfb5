"""The folders in which a host looks for a project's files, and those that a worktree hides."""

import os
from collections.abc import Iterable
from pathlib import Path

from os_sdlc.ledger.location import locate, workplace


def folders_up_from(directory: Path) -> list[Path]:
    """`directory` and its parents, as far as the top of its checkout."""
    top = Path(workplace(str(directory)))
    directory = directory.resolve()
    return [each for each in (directory, *directory.parents) if each.is_relative_to(top)]


def in_main_checkout(directory: Path) -> Path:
    """The same folder in the main checkout, which alone has the person's uncommitted files."""
    inside = directory.resolve().relative_to(workplace(str(directory)))
    return Path(locate(None, str(directory)).root, inside)


def files_under(folder: Path, suffix: str) -> list[Path]:
    """At any depth, and through links: people keep their agents with their dotfiles."""
    found: list[Path] = []
    visited = set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        if (real := os.path.realpath(parent)) in visited:
            folders.clear()
            continue
        visited.add(real)
        folders.sort()
        found += (Path(parent, name) for name in sorted(names) if name.endswith(suffix))
    return [path for path in found if path.is_file() and os.access(path, os.R_OK)]


def version_of(files: Iterable[Path]) -> object:
    """A key for a cache, which changes when one of the files does."""
    return tuple((file, file.is_file() and file.stat().st_mtime_ns) for file in files)
