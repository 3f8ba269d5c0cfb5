"""Handoffs that the ledger could not take, saved as files until it can.

A file is one line of JSON, and then the handoff as it was given. Its name begins with a digest of
the ledger's address, since several ledgers can share a folder.
"""

import json
import os
import time
from contextlib import suppress
from datetime import datetime

from os_sdlc.cheap_typing import TYPE_CHECKING
from os_sdlc.errors import Problem
from os_sdlc.ledger.connection import storable
from os_sdlc.ledger.location import Location
from os_sdlc.system import clock
from os_sdlc.system.locks import discard
from os_sdlc.system.private import is_private, private_folder, private_path

if TYPE_CHECKING:
    from os_sdlc.workflow.submissions import Submission

_FOLDER, _SUFFIX = "unstored", ".handoff"
# What libpq takes from the environment when the URL leaves it out.
_POSTGRES_ADDRESS = ("HOST", "HOSTADDR", "PORT", "DATABASE", "USER", "SERVICE", "OPTIONS")


def _temporary() -> str:
    # Not `tempfile`: every command looks here, and that is slow to import and tries a write.
    return os.path.abspath(os.environ.get("TMPDIR") or "/tmp")


def _prefix(location: Location, folder: str) -> str:
    from hashlib import sha256

    if location.shared:
        address = [str(location), *(os.environ.get(f"PG{name}") for name in _POSTGRES_ADDRESS)]
    elif folder == location.path_of(_FOLDER):  # it moves with the repository
        address = [os.path.relpath(location.address, folder)]
    else:
        address = [location.address]
    return sha256(json.dumps(address).encode()).hexdigest()[:16]


def save(location: Location, submission: "Submission", created_at: datetime | None) -> str | None:
    """Return the file, or None if nothing can be written. `created_at` is the dispatch's."""
    content = storable(submission.content).encode()
    header = {
        **submission._asdict(),
        "content": len(content),
        "dispatch_created_at": created_at and created_at.isoformat(),
        "saved_at": time.time(),
        "clock": clock.read(),
    }
    data = b"%b\n%b" % (json.dumps(header).encode(), content)
    with suppress(OSError):
        return _write(location, location.subfolder(_FOLDER), data)
    with suppress(OSError, Problem):
        folder = os.path.join(private_folder(_temporary()), _FOLDER)
        os.makedirs(folder, exist_ok=True)
        return _write(location, folder, data)
    return None


def _write(location: Location, folder: str, data: bytes) -> str:
    path = os.path.join(folder, f"{_prefix(location, folder)}-{os.urandom(6).hex()}{_SUFFIX}")
    draft = f"{path}.draft"
    try:
        with open(draft, "xb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        os.rename(draft, path)
    finally:
        discard(draft)
    return path


def find(location: Location) -> list[str]:
    """The files that were saved for this ledger."""
    private = private_path(_temporary())
    own, temporary = location.path_of(_FOLDER), os.path.join(private, _FOLDER)
    found = []
    for folder in (own, temporary):
        with suppress(OSError):
            names = [name for name in os.listdir(folder) if name.endswith(_SUFFIX)]
            if names and (folder == own or is_private(private)):
                prefix = _prefix(location, folder)
                found += [os.path.join(folder, name) for name in names if name.startswith(prefix)]
    return found
