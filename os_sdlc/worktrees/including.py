"""Copying into a new worktree the ignored files that `.worktreeinclude` names."""

import os
import shutil
import tempfile

from os_sdlc.ledger.folders import FOLDER
from os_sdlc.system.git import git_entries
from os_sdlc.system.inputs import read_text
from os_sdlc.worktrees import byproducts

LIST = ".worktreeinclude"
_MAX_LIST_BYTES = 1 << 20


def copy_included(source: str, worktree: str) -> list[str]:
    """Copy from the checkout `source`, and return warnings. Nothing in the worktree is replaced."""
    if not (paths := _included(source)):
        return []
    warnings = []
    with byproducts.noting(worktree):
        for path in paths:
            original, copy = os.path.join(source, path), os.path.join(worktree, path)
            try:
                if not _make_folders(source, worktree, os.path.dirname(path)):
                    continue
                if not os.path.lexists(copy):
                    shutil.copy2(original, copy, follow_symlinks=False)
            except OSError as error:
                warnings.append(f"{LIST} names {path}, which was not copied: {error.strerror}")
            if environment := _virtual_environment(source, path):
                warnings.append(
                    f"{LIST} brings in the virtual environment {environment}, which may import the "
                    f"code in {source}, so a check can pass without testing the task's work; "
                    "leave it out, and make one with `prepare`, such as: --prepare 'uv sync'"
                )
    return warnings


def _included(source: str) -> list[str]:
    patterns = os.path.join(source, LIST)
    if not os.path.isfile(patterns):
        return []
    text = read_text(patterns, _MAX_LIST_BYTES, "list")
    untracked = ("ls-files", "--others", "--ignored")
    # Git would take the file itself for a list of nothing, if its lines end in a lone CR.
    with tempfile.NamedTemporaryFile(prefix="os-sdlc-", buffering=0) as lines:
        lines.write(b"\n".join(text.encode().splitlines()) + b"\n")
        named = git_entries(source, *untracked, f"--exclude-from={lines.name}")
    ignored = set(git_entries(source, *untracked, "--exclude-standard")) if named else set()
    # Git lists a nested repository or worktree as a folder, and does not look inside.
    files = (path for path in named if path in ignored and not path.endswith("/"))
    return [path for path in files if FOLDER not in path.split("/")]


def _make_folders(source: str, worktree: str, folder: str) -> bool:
    """As private as the originals. False if a link is on the way, which may lead anywhere."""
    if not folder:
        return True
    made = os.path.join(worktree, folder)
    if not _make_folders(source, worktree, os.path.dirname(folder)) or os.path.islink(made):
        return False
    if not os.path.isdir(made):
        os.mkdir(made)
        os.chmod(made, os.stat(os.path.join(source, folder)).st_mode | 0o700)
    return True


def _virtual_environment(source: str, path: str) -> str | None:
    """The one that the path marks, or is a link to."""
    folder, name = os.path.split(path)
    if name == "pyvenv.cfg":
        return folder or "."
    return path if os.path.isfile(os.path.join(source, path, "pyvenv.cfg")) else None
