"""Finding implementations by their keys, each of which is unique in one repository."""

import os
from collections.abc import Iterable
from contextlib import suppress

from os_sdlc.ledger.connection import Transaction
from os_sdlc.ledger.folders import FOLDER
from os_sdlc.ledger.location import Location, locate
from os_sdlc.system import checkouts

_NAMES_IN_A_STATEMENT = 500
_NOTE = "os-sdlc-key-scope"


def scope_of(location: Location, directory: str) -> str:
    """What the directory's repository is called among keys. It stays the same when that moves.

    For a ledger outside it, that is where the repository was when it got its first key.
    """
    home = locate(None, directory).home
    if home == location.owner:
        return ""
    with suppress(OSError), open(_note_of(home), errors="replace") as note:
        if noted := note.read():
            return noted
    return f"{location.machine}:{home}"


def remember_scope(directory: str, scope: str) -> None:
    """Where the git folder can't be written, keys still work until the repository moves."""
    if scope:
        path = _note_of(locate(None, directory).home)
        with suppress(OSError), open(path, "x", errors="replace") as note:
            note.write(scope)


def _note_of(home: str) -> str:
    if checkouts.is_checkout(home):
        return os.path.join(checkouts.common_git_folder(home), _NOTE)
    return os.path.join(home, *([] if checkouts.is_git_folder(home) else [FOLDER]), _NOTE)


def ids_of(tx: Transaction, scope: str, keys: Iterable[str]) -> dict[str, int]:
    """The id of each of these keys that is taken."""
    wanted = list(keys)
    found: dict[str, int] = {}
    for first in range(0, len(wanted), _NAMES_IN_A_STATEMENT):
        some = {f"k{n}": key for n, key in enumerate(wanted[first : first + _NAMES_IN_A_STATEMENT])}
        listed = ", ".join(f":{name}" for name in some)
        query = (
            f"SELECT key, id FROM implementations WHERE key IN ({listed}) AND key_scope = :scope"
        )
        found |= {row[0]: row[1] for row in tx.rows(query, scope=scope, **some)}
    return found
