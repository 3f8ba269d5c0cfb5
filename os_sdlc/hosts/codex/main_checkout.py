"""What the main checkout's `.codex` holds, and Codex does not see from a worktree."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from os_sdlc.hosts.codex.config import PROJECT, Layer, persons_layers
from os_sdlc.hosts.launch import restriction_lost
from os_sdlc.hosts.project_files import files_under, in_main_checkout
from os_sdlc.text import quoted


def hidden_layers(directory: Path, arguments: Sequence[str]) -> list[Layer]:
    """The main checkout's layers. Those that the worktree has a copy of come with no settings."""
    main = in_main_checkout(directory)
    if main == directory.resolve():
        return []
    hidden = []
    for layer in persons_layers(main, arguments):
        if layer.kind == PROJECT and layer.file:
            copy = Path(os.path.normpath(directory / os.path.relpath(layer.file, main)))
            if layer.loaded and "--ignore-rules" not in arguments:
                _require_rules(layer.file.parent / "rules", copy.parent / "rules")
            hidden.append(layer._replace(settings={}) if _is_copy(copy, layer.file) else layer)
    return hidden


def _require_rules(main: Path, here: Path) -> None:
    """No option gives Codex a rules file, so one that forbids something must be in the worktree."""
    for file in files_under(main, ".rules"):
        copy = here / file.relative_to(main)
        if re.search(rb"""["'](forbidden|prompt)["']""", file.read_bytes()) and not _is_copy(
            copy, file
        ):
            message = f"Codex would not see the rules in {file} from {here.parent.parent}"
            source, folder = quoted(str(file)), quoted(str(copy.parent))
            raise restriction_lost(message, f"mkdir -p {folder} && cp {source} {folder}")


def _is_copy(copy: Path, file: Path) -> bool:
    return copy.is_file() and file.is_file() and copy.read_bytes() == file.read_bytes()
