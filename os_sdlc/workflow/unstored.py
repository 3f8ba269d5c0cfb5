"""Handoffs that the ledger could not take, saved as files until it can.

A file is one line of JSON, and then the handoff as it was given. Its name begins with a digest of
the ledger's address, since several ledgers can share a folder.
"""

import json
import os
import stat
import time
from contextlib import suppress
from datetime import datetime

from os_sdlc.cheap_typing import TYPE_CHECKING
from os_sdlc.errors import Problem
from os_sdlc.ledger.connection import storable
from os_sdlc.ledger.location import Location
from os_sdlc.model import MAX_TEXT_BYTES
from os_sdlc.system import clock
from os_sdlc.system.locks import discard
from os_sdlc.system.private import is_private, private_folder, private_path

if TYPE_CHECKING:
    from os_sdlc.workflow.submissions import Submission

_FOLDER, _SUFFIX = "unstored", ".handoff"
_MAX_BYTES = 8 * MAX_TEXT_BYTES  # a stray byte is kept as an escape of up to six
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


class Saved:
    """A saved file, read back. Raises ValueError unless it is whole, and as `save` writes it."""

    def __init__(self, path: str) -> None:
        status = os.lstat(path)
        if not stat.S_ISREG(status.st_mode) or status.st_size > _MAX_BYTES:
            raise ValueError
        with open(path, "rb") as file:
            header, content = json.loads(file.readline()), file.read()
        match header:
            case {
                "dispatch_id": int(id),
                "verdict": None | str() as verdict,
                "content": int(size),
                "caller": dict(caller),
                "whole": bool(whole),
                "dispatch_created_at": None | str() as created_at,
                "saved_at": float(saved_at),
            } if id > 0 and size == len(content) and saved_at > 0 and content.decode().strip():
                caller = {name: str(value) for name, value in caller.items()}
                from os_sdlc.workflow import submissions

                self.submission = submissions.Submission(
                    id, verdict, content.decode(), caller, whole
                )
                self.dispatch_created_at = created_at and datetime.fromisoformat(created_at)
            case _:
                raise ValueError
        self.path = path
        self.slept_since = 0.0  # seconds
        match header.get("clock"):
            case [str(boot), float(lead)]:
                age = max(0, time.time() - status.st_ctime)
                self.slept_since = min(age, clock.read().sleep_since(clock.Reading(boot, lead)))
        # A file can say anything of itself, but nobody can set its change time. Copying it makes
        # that later, so each question is put to the time that gives the file the least.
        self.earliest = min(saved_at, status.st_ctime)
        self.latest = status.st_ctime


def set_aside(path: str) -> str | None:
    """Keep a file that can never be stored where no command reads it. Return where that is."""
    with suppress(OSError):
        os.rename(path, aside := f"{path}.rejected")
        return aside
    return None
