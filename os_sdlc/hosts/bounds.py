"""Where an agent may write besides its own directory, and where it may not even inside it."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from os_sdlc.hosts.registry import settings_paths
from os_sdlc.hosts.settings import folders_up_from
from os_sdlc.ledger.folders import ELSEWHERE, FOLDER, STATE, WORKTREES, is_elsewhere
from os_sdlc.ledger.location import Location
from os_sdlc.system.checkouts import checkout_of, common_git_folder

MAPS, CONFIG = f"{FOLDER}/maps", f"{FOLDER}/config.yaml"


def working_folders(location: Location) -> list[Path]:
    """What an agent's `os-sdlc` commands write. They are made here, since a sandbox can't."""
    names = ["handoffs", "hooks", "logs", *([STATE] if location.shared or location.owner else [])]
    folders = [Path(location.subfolder(name)).resolve() for name in names]
    if not location.shared:  # SQLite keeps its journal beside the file
        folders.append(Path(location.address).resolve().parent)
    return list(dict.fromkeys(folders))


def links_folder(location: Location) -> Path:
    """Where a host is shown agent files. One that an agent added could run any hook."""
    (folder := Path(location.subfolder("hooks"), "agent-links")).mkdir(exist_ok=True)
    return folder


def off_limits(directory: Path, location: Location) -> list[Path]:
    """The maps, settings and tasks' worktrees that exist, with links followed.

    One of them may hold the agent's directory, or a working folder.
    """
    others = (location.root, location.home, location.owner)
    projects = [*folders_up_from(directory), *(Path(each) for each in others if each)]
    names = (*settings_paths(), MAPS, CONFIG)
    paths = [project / name for project in projects for name in names]
    paths += (Path(location.subfolder(WORKTREES)), links_folder(location))
    if os.path.isdir(location.path_of(ELSEWHERE)):
        paths += _worktree_folders_in(directory.resolve())
    real = dict.fromkeys(path.resolve() for path in paths if path.exists())
    return [path for path in real if path != directory.resolve()]


def _worktree_folders_in(directory: Path) -> Iterator[Path]:
    """Those that the setting `worktrees` has put inside it."""
    if checkout := checkout_of(str(directory)):
        for pointer in Path(common_git_folder(checkout)).glob("worktrees/*/gitdir"):
            with suppress(OSError):  # it has just been pruned
                worktree = (pointer.parent / os.fsdecode(pointer.read_bytes())).resolve().parent
                if is_elsewhere(str(worktree)) and worktree.parent.is_relative_to(directory):
                    yield worktree.parent
