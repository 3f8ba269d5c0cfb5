"""Reading these hosts' settings, and finding the restrictions that a session would not have."""

import json
import os
import re
from collections.abc import Iterable, Sequence
from hashlib import sha256
from pathlib import Path
from tempfile import mkstemp
from typing import Any

from os_sdlc.errors import Problem
from os_sdlc.hosts.launch import Launch, restriction_lost
from os_sdlc.hosts.records import part
from os_sdlc.model import Json
from os_sdlc.system.checkouts import checkout_of, git_folder

_STRING = r'("(?:[^"\\]|\\.)*")'


def unreadable(path: Path, why: object) -> Problem:
    return Problem("bad_settings", f"can't read {path}: {why}", "mend it, and run this again")


def text_of(path: Path) -> str:
    """A file that is not there is empty."""
    try:
        return path.read_text(encoding="utf-8-sig") if os.path.exists(path) else ""
    except (OSError, ValueError) as error:
        raise unreadable(path, error) from None


def read(path: Path) -> Json:
    """JSON, which may have comments and trailing commas."""
    text = re.sub(rf"(?s){_STRING}|//[^\n]*|/\*.*?\*/", r"\1", text_of(path))
    try:
        settings = json.loads(re.sub(rf"{_STRING}|,(?=\s*[]}}])", r"\1", text).strip() or "{}")
    except ValueError as error:
        raise unreadable(path, error) from None
    if not isinstance(settings, dict):
        raise unreadable(path, "the top level is not an object")
    return settings


def at(settings: Json, key: str) -> Any:
    """The value of a key such as `tools.exclude`, or None."""
    *sections, name = key.split(".")
    for section in sections:
        settings = part(settings, section)
    return settings.get(name)


def last_set(layers: Sequence[Json], key: str) -> Any:
    return next((value for each in reversed(layers) if (value := at(each, key)) is not None), None)


def gathered(layers: Iterable[Json], key: str) -> list[Any]:
    """The entries of a list to which each layer adds."""
    values = (at(each, key) for each in layers)
    return [entry for value in values if isinstance(value, list) for entry in value]


def beyond(settings: Json, layers: Sequence[Json], key: str) -> list[Any]:
    """The entries of such a list that none of `layers` has."""
    return [each for each in gathered([settings], key) if each not in gathered(layers, key)]


def is_trusted(directory: Path, trusted_folders: Path) -> bool:
    """The nearest folder that the file names decides."""
    levels: dict[Path, bool] = {}
    for name, level in read(trusted_folders).items():
        folder = (Path(name).parent if level == "TRUST_PARENT" else Path(name)).resolve()
        levels[folder] = levels.get(folder, True) and level in ("TRUST_FOLDER", "TRUST_PARENT")
    return next((levels[each] for each in (directory, *directory.parents) if each in levels), False)


def lacked(what: str, file: Path, directory: Path) -> Problem:
    message = f"{what} of {file} would not hold in {directory}, whose own copy lacks it"
    remedy = "commit that file or name it in .worktreeinclude, and copy it to that worktree"
    return restriction_lost(message, remedy)


def require_ignored_alike(name: str, here: Path, main: Path) -> None:
    """For a file, in gitignore syntax, of what the agent is not to read."""
    lines = {line for line in text_of(main / name).splitlines() if line[:1] not in "#!"}
    if lines - set(text_of(here / name).splitlines()):
        raise lacked("a line", main / name, here)


def write_privately(launch: Launch, name: str, text: str) -> Path:
    """In the checkout's git folder, where it can't be committed, and goes when a worktree does."""
    checkout = checkout_of(launch.directory)
    home = git_folder(checkout) if checkout else launch.location.subfolder("state")
    folder = Path(home, "os-sdlc-settings")
    folder.mkdir(mode=0o700, exist_ok=True)
    # By its content, since agents that start together may need different ones.
    path = folder / f"{sha256(text.encode()).hexdigest()[:16]}-{name}"
    descriptor, draft = mkstemp(dir=folder)
    with open(descriptor, "w", encoding="utf-8") as file:
        file.write(text)
    return Path(draft).replace(path)
