"""Handoffs that the ledger could not take: saved as files, and stored once it can.

Anyone may have written such a file, so reading one trusts nothing.

A file is one line of JSON, and then the handoff as it was given. Its name begins with a digest of
the ledger's address, since several ledgers can share a folder.
"""

import json
import os
import stat
import time
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from os_sdlc.errors import LedgerAway, LedgerReadOnly, Problem
from os_sdlc.ledger import dispatches, events
from os_sdlc.ledger.connection import Ledger, Transaction, storable
from os_sdlc.ledger.location import Location
from os_sdlc.model import Dispatch, EventKind, Source
from os_sdlc.system import clock
from os_sdlc.system.files import is_private, private_folder, private_path, sync
from os_sdlc.system.locks import discard
from os_sdlc.text import MAX_TEXT_BYTES
from os_sdlc.workflow.handoffs.submit import Submission, submit
from os_sdlc.workflow.sweep.sleep import moves_deadlines

_FOLDER, _SUFFIX = "unstored", ".handoff"
# What libpq takes from the environment when the URL leaves it out.
_POSTGRES_ADDRESS = ("HOST", "HOSTADDR", "PORT", "DATABASE", "USER", "SERVICE", "OPTIONS")

_MAX_BYTES = 8 * MAX_TEXT_BYTES  # a stray byte is kept as an escape of up to six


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


def save(location: Location, submission: Submission, created_at: datetime | None) -> str | None:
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
            sync(file.fileno())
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


class SavedHandoffs:
    """Reads the files, and sorts them by whether they were saved before their deadlines."""

    def __init__(self, ledger: Ledger, paths: Iterable[str], now: datetime) -> None:
        self._ledger = ledger
        self._now = now
        self.in_time: list[Saved] = []
        self.late: list[Saved] = []
        self.settled: list[Submission] = []  # those that settled their dispatches
        self.owed: set[int] = set()  # dispatches with a handoff that the ledger still can't take
        readable = filter(None, (_read(ledger, path) for path in paths))
        for saved in sorted(readable, key=lambda each: each.earliest):
            with ledger.reading() as tx:
                dispatch, skew = dispatches.find(tx, saved.submission.dispatch_id), tx.skew()
                # A sleep that has moved the deadline since must not put a late handoff in time.
                slept = saved.slept_since if moves_deadlines(tx) else 0
            if not dispatch or not _is_for(saved, dispatch, skew):
                _reject(ledger, saved.path, "its dispatch is not in this ledger")
            elif dispatch.overdue(_moment(saved.latest + slept, skew)):
                self.late.append(saved)
            else:
                self.in_time.append(saved)

    def store(self, files: Iterable[Saved]) -> None:
        for saved in files:
            try:
                with self._ledger.transaction() as tx:
                    settled = _store_once(tx, saved, self._now)
            except LedgerAway:
                raise  # or the caller might get through next, and fail the dispatch as unsettled
            except Exception as error:  # one handoff's trouble must not stop every command
                self._put_off(saved, error)
            else:
                discard(saved.path)
                self.settled += [saved.submission] if settled else []

    def _put_off(self, saved: Saved, error: Exception) -> None:
        full = isinstance(error, Problem) and error.code == "ledger_full"
        if full or isinstance(error, LedgerReadOnly):
            self.owed.add(saved.submission.dispatch_id)
        else:
            self._ledger.warn(f"the handoff in {saved.path} can't be stored yet: {error}")


def _read(ledger: Ledger, path: str) -> Saved | None:
    try:
        return Saved(path)
    except (ValueError, RecursionError):
        _reject(ledger, path, "it is damaged")
    except OSError:
        pass  # another command has just stored it, or it is not ours to read
    return None


def _is_for(saved: Saved, dispatch: Dispatch, skew: timedelta) -> bool:
    """A ledger that is made anew gives out the same ids again."""
    if saved.dispatch_created_at:
        return dispatch.created_at == saved.dispatch_created_at
    return dispatch.created_at <= _moment(saved.earliest, skew)


def _moment(seconds: float, skew: timedelta) -> datetime:
    return datetime.fromtimestamp(seconds, UTC) + skew


def _store_once(tx: Transaction, saved: Saved, now: datetime) -> bool:
    """Return whether it settled its dispatch.

    The file outlasts the commit, so the event is what tells a second command that it is stored.
    """
    dispatch = dispatches.lock(tx, saved.submission.dispatch_id)
    detail = f"from {os.path.basename(saved.path)}"
    earlier = events.events_since(tx, dispatch.task_id, 0)
    if any(each.kind == EventKind.HANDOFF_RECOVERED and each.detail == detail for each in earlier):
        return False
    events.append(tx, dispatch, EventKind.HANDOFF_RECOVERED, Source.AGENT, now, detail)
    return submit(tx, saved.submission, now).accepted


def _reject(ledger: Ledger, path: str, why: str) -> None:
    if aside := set_aside(path):
        ledger.warn(f"a saved handoff was not stored, since {why}; it is kept as {aside}")
