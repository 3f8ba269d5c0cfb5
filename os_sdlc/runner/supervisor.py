"""What the scribe does for a conversation: it keeps the log, and asks the ledger."""

from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import TypeVar

from os_sdlc.errors import Problem
from os_sdlc.ledger.connection import Transaction, connect
from os_sdlc.ledger.location import Location

T = TypeVar("T")


class LedgerSupervisor:
    def __init__(self, location: Location, dispatch_id: int, log: Callable[[bytes], None]) -> None:
        self._location, self._dispatch_id, self._log = location, dispatch_id, log
        self.left_a_gate_running = False

    def log(self, data: bytes) -> None:
        self._log(data)

    def notes(self) -> str:
        from os_sdlc.workflow import conversing

        return self._ask(partial(conversing.notes, self._dispatch_id), "")

    def before_the_end(self, last_words: str, after_a_refusal: str) -> str:
        from os_sdlc.workflow import conversing

        ask = partial(conversing.before_the_end, self._dispatch_id, last_words, after_a_refusal)
        prompt, self.left_a_gate_running = self._ask(ask, (after_a_refusal, False))
        return prompt

    def _ask(self, question: Callable[[Transaction, datetime], T], in_an_outage: T) -> T:
        with suppress(Problem, OSError), connect(self._location) as ledger:
            now = ledger.now()
            with ledger.transaction() as tx:
                return question(tx, now)
        return in_an_outage
