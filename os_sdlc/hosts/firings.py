"""When each hook last fired, for `doctor`. It is a file's time, which costs no commit."""

import os
from contextlib import suppress

from os_sdlc.ledger.location import Location


def note_firing(location: Location, host: str, name: str) -> None:
    if name.isascii() and name.isalpha():
        with suppress(OSError), open(f"{location.subfolder('hooks')}/{host}.{name}", "w"):
            pass


def seen_firing(location: Location, host: str) -> dict[str, float]:
    """When each of the host's events last fired."""
    with suppress(FileNotFoundError), os.scandir(f"{location.folder}/hooks") as entries:
        named = ((entry.name.partition("."), entry) for entry in entries)
        return {name: entry.stat().st_mtime for (owner, _, name), entry in named if owner == host}
    return {}
