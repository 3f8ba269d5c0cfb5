"""Reading back a handoff that `unstored` has saved. Anyone may have written the file."""

import json
import os
import stat
import time
from contextlib import suppress
from datetime import datetime

from os_sdlc.model import MAX_TEXT_BYTES
from os_sdlc.system import clock
from os_sdlc.workflow.submissions import Submission

_MAX_BYTES = 8 * MAX_TEXT_BYTES  # a stray byte is kept as an escape of up to six


class Saved:
    """A saved file, read back. Raises ValueError unless it is whole, and as it was saved."""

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
                self.submission = Submission(id, verdict, content.decode(), caller, whole)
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
