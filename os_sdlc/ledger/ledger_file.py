"""Where a repository's SQLite file really lies: in `state/`, with `ledger.db` a link to it."""

import os
import time
from contextlib import suppress

from os_sdlc.ledger.folders import LEDGER, STATE, prepare
from os_sdlc.ledger.location import Location
from os_sdlc.system.locks import discard


def real_file(location: Location) -> str:
    """The file to open. If `git clean` took the link, it is made again."""
    link, safe = location.address, location.safe_file
    if not safe or os.path.islink(link) or not os.path.exists(safe):
        return os.path.realpath(link)
    # An empty file is what `sqlite3` leaves when someone opens the missing link.
    if os.path.exists(link) and os.path.getsize(link):
        return os.path.realpath(link)
    with suppress(OSError):  # a read-only sandbox can read the ledger without it
        prepare(location.folder)
        os.replace(_new_link(link), link)
    return safe


def is_exposed(location: Location, file: str) -> bool:
    """Whether `git clean` would delete the file: it is new, restored, or from an older release."""
    return location.safe_file is not None and file == location.address


def move_to_safety(location: Location) -> None:
    """Call it under the write lock. At every moment, `ledger.db` opens the ledger."""
    link, safe = location.address, location.safe_file
    if not safe or os.path.islink(link):
        return
    prepare(location.folder)
    new_link = _new_link(link)
    if os.path.exists(safe) and not os.path.samefile(link, safe):  # someone restored a backup
        set_aside = f"{safe}.replaced-{time.strftime('%Y%m%d-%H%M%S')}"
        for suffix in ("-journal", ""):
            with suppress(FileNotFoundError):
                os.rename(safe + suffix, set_aside + suffix)
    if not os.path.exists(safe):
        discard(f"{safe}-journal")  # another ledger's, which SQLite would play into this one
        os.link(link, safe)
    os.replace(new_link, link)
    discard(f"{link}-journal")
    for folder in (os.path.dirname(safe), location.folder):
        sync_folder(folder)


def sync_folder(folder: str) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _new_link(beside: str) -> str:
    path = f"{beside}-link-{os.urandom(4).hex()}"
    os.symlink(os.path.join(STATE, LEDGER), path)
    return path
