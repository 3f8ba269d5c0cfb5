"""Keeping one implementation's trouble from the others."""

import errno
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache

from os_sdlc.errors import LedgerAway, LedgerReadOnly, Problem
from os_sdlc.ledger.connection import Ledger, Transaction
from os_sdlc.text import one_line

Write = tuple[int, Callable[[Transaction], None]]  # an implementation's id, and a change to it

_SHORTAGES = (errno.ENOSPC, errno.EDQUOT, errno.EMFILE, errno.ENFILE)


def may_pass(error: BaseException) -> bool:
    """Whether the trouble is worth waiting out: an outage, a full disk, too many open files."""
    if isinstance(error, Problem):
        return isinstance(error, LedgerAway) or error.code == "ledger_full"
    return isinstance(error, OSError) and error.errno in _SHORTAGES


def concerns_all(error: BaseException) -> bool:
    return may_pass(error) or isinstance(error, LedgerReadOnly)


def in_words(error: BaseException) -> str:
    return str(error) if isinstance(error, Problem) else f"{type(error).__name__}: {error}"


@contextmanager
def warn_and_go_on(ledger: Ledger, implementation_id: int) -> Iterator[None]:
    """Turn an error that is this implementation's alone into a warning."""
    try:
        yield
    except Exception as error:
        if concerns_all(error):
            raise
        cause = one_line(in_words(error), 1000)
        _warn(ledger, f"implementation {implementation_id} is left as it was: {cause}")


@lru_cache  # once for each open ledger, since a command that waits sweeps twice a second
def _warn(ledger: Ledger, warning: str) -> None:
    ledger.warn(warning)


def write_each(ledger: Ledger, writes: Sequence[Write]) -> None:
    """Make the changes. If one fails, only its implementation's are rolled back."""
    ids = sorted({id for id, _ in writes})
    if len(ids) > 1:
        try:
            return _commit(ledger, writes)  # as a rule they all work, and one commit is enough
        except Exception as error:
            if concerns_all(error):
                raise
    for id in ids:
        with warn_and_go_on(ledger, id):
            _commit(ledger, [each for each in writes if each[0] == id])
    return None


def _commit(ledger: Ledger, writes: Sequence[Write]) -> None:
    with ledger.transaction() as tx:
        for _, write in sorted(writes, key=lambda each: each[0]):  # rows are locked in id order
            write(tx)
