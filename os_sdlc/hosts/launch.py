"""What the runner asks of a host, and reading the arguments that a person gave for it."""

import os
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from os_sdlc.errors import Problem
from os_sdlc.hosts.permissions import Grants
from os_sdlc.ledger.location import Location
from os_sdlc.model import Node

_KEPT_SECONDS = 7 * 24 * 3600  # a host may read its file again for as long as its agent runs


def take(arguments: Sequence[str], *names: str) -> tuple[list[str], list[str]]:
    """An option's values, and the other arguments: `--model X`, `--model=X`, `-m X` or `-mX`."""
    values, others = [], []
    remaining = iter(arguments)
    for argument in remaining:
        name, equals, value = argument.partition("=")
        if argument in names:
            values.append(next(remaining, ""))
        elif equals and name in names:
            values.append(value)
        elif argument[:2] in names:
            values.append(argument[2:])
        else:
            others.append(argument)
    return values, others


def last_value(arguments: Sequence[str], *names: str) -> str | None:
    values, _ = take(arguments, *names)
    return values[-1] if values else None


class Launch(NamedTuple):
    """A headless agent that the runner wants."""

    node: Node
    directory: str
    location: Location
    arguments: Sequence[str]  # the person's own, for this host
    identity: Sequence[tuple[str, str]] = ()  # the variables by which its commands are known as its
    session_id: str | None = None  # of the session to go on with, under the same restrictions
    budget_usd: float | None = None  # the most that this process may spend
    grants: Grants = Grants()
    path: str | None = None  # the step's PATH, which in a worktree differs from ours


def private_file(folder: Path, suffix: str, text: str) -> Path:
    """A file for settings, which on a command line every user of the machine could read.

    Launches with the same text share it. Those that no launch has needed for a week are removed.
    """
    from hashlib import sha256
    from tempfile import mkstemp

    data = text.encode(errors="surrogateescape")
    path = folder / f"os-sdlc-{sha256(data).hexdigest()[:16]}{suffix}"
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        descriptor, draft = mkstemp(prefix=f"{path.name}.", dir=folder)
        with open(descriptor, "wb") as file:
            file.write(data)
        os.replace(draft, path)
    except OSError as error:
        message = f"can't write an agent's settings to {path}: {error}"
        raise Problem("bad_settings", message, f"make {folder} writable") from None
    for other in folder.glob(f"os-sdlc-{'[0-9a-f]' * 16}{suffix}*"):
        with suppress(OSError):
            if time.time() - other.stat().st_mtime > _KEPT_SECONDS:
                other.unlink()
    return path


def restriction_lost(message: str, remedy: str) -> Problem:
    return Problem("restriction_lost", message, remedy)
