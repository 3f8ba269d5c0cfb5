"""Ctrl-Z. A runner that stopped inside a transaction would block every other command."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from os_sdlc.ledger.connection import Ledger


@contextmanager
def suspendable(ledger: Ledger) -> Iterator[None]:
    """Put a suspension off until none of our threads is using the ledger."""

    def suspend() -> None:
        with ledger.between_transactions():
            signal.pthread_kill(threading.get_ident(), signal.SIGSTOP)

    # In a thread, since the signal may have interrupted a transaction of the main one.
    before = signal.signal(signal.SIGTSTP, lambda *_: threading.Thread(target=suspend).start())
    try:
        yield
    finally:
        signal.signal(signal.SIGTSTP, before)
