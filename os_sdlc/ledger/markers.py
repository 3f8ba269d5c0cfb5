"""An empty file for each agent whose tool calls concern us, so that other agents' hooks can leave.

A marker says only "ask the ledger". One too many costs time; one too few loses a note or a fence.
"""

import os
import time
from contextlib import suppress

from os_sdlc.ledger.location import Location

# A fenced agent may be woken again, so its marker stays until it has been silent for this long.
KEPT_SECONDS = 7 * 24 * 3600
_FOLDER = "agents"


def _path(location: Location, agent_id: str) -> str:
    name = "".join(each for each in agent_id[:200] if each.isascii() and each.isalnum())
    return f"{location.path_of(_FOLDER)}/agent-{name}"


def is_marked(location: Location, agent_id: str) -> bool:
    return os.path.exists(_path(location, agent_id))


def mark(location: Location, agent_id: str) -> None:
    with suppress(OSError):  # as in a sandbox; its hooks run outside, and mark it too
        if not is_marked(location, agent_id):
            _remove_old(location.subfolder(_FOLDER))
        open(_path(location, agent_id), "w").close()


def unmark(location: Location, agent_id: str) -> None:
    with suppress(OSError):
        os.unlink(_path(location, agent_id))


def _remove_old(folder: str) -> None:
    for path in (f"{folder}/{name}" for name in os.listdir(folder)):
        with suppress(FileNotFoundError):
            if time.time() - os.path.getmtime(path) > KEPT_SECONDS:
                os.unlink(path)
