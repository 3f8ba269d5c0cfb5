"""What every operation is given: where its caller is, and the one way to open the ledger."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from os_sdlc.errors import LedgerReadOnly, as_problem
from os_sdlc.ledger.connection import Ledger, Transaction, connect
from os_sdlc.ledger.folders import ELSEWHERE, WORKTREES
from os_sdlc.ledger.location import Location, locate, main_checkout_of, workplace
from os_sdlc.model.observer import Observer
from os_sdlc.workflow.engine import callers
from os_sdlc.workflow.engine.notifications import deliver_waiting_alerts
from os_sdlc.workflow.sweep.sweep import sweep

if TYPE_CHECKING:
    from os_sdlc.settings import Settings
    from os_sdlc.workflow.handoffs.submit import Submission


class Context:
    def __init__(self, db: str | None, directory: str, observer: Observer) -> None:
        self.db = db
        self.directory = directory
        self.observer = observer
        self.environment: Mapping[str, str] = os.environ  # it says which agent calls, if any
        self.now = datetime.now(UTC)  # by the ledger's clock, once an operation has read that

    @property
    def location(self) -> Location:
        return locate(self.db, self.directory)

    @property
    def checkout(self) -> str:
        return workplace(self.directory)

    @property
    def home(self) -> str:
        """The caller's main checkout; or the git folder, if the repository has none."""
        return locate(None, self.directory).home

    def settings(self, repository: str | None = None) -> Settings:
        """Those of that repository, or else of the caller's, as the files are now."""
        from os_sdlc.settings import load_settings

        return load_settings(self.main_checkout(repository))

    def main_checkout(self, repository: str | None = None) -> str:
        return main_checkout_of(repository or self.home, self.directory)

    def caller(self, tx: Transaction, steering: str | None = None) -> callers.Caller:
        """Who is calling. `steering` names the command, if it is one that is meant for a person."""
        if steering:
            return callers.identify_steering(tx, self.environment, steering)
        return callers.identify(tx, self.environment)

    def path(self, given: str) -> str:
        """A path of the caller's, as this process must open it."""
        return given if self.directory == "." else os.path.join(self.directory, given)

    def command(self, *words: object) -> str:
        """An os-sdlc command line that reaches this ledger when pasted."""
        return self.location.command(*words)

    def signals_go_to(self, handle: Callable[[int], None]) -> AbstractContextManager[None]:
        from os_sdlc.system.processes import on_signals

        return on_signals(handle) if self.observer.lends_signals else nullcontext()

    @contextmanager
    def opened(
        self,
        *,
        create: bool = False,
        only_reads: bool = False,
        stalls: bool = True,
        for_dispatch: int | None = None,
        recovered: Callable[[list[Submission]], None] = lambda submissions: None,
    ) -> Iterator[tuple[Ledger, datetime]]:
        """Open the ledger and sweep it. `recovered` hears which saved handoffs that settled."""
        try:
            with connect(self.location, create=create, warn=self.observer.warn) as ledger:
                now = self.now = ledger.now()
                try:
                    recovered(sweep(ledger, now, stalls=stalls, for_dispatch=for_dispatch))
                except LedgerReadOnly:
                    if not only_reads:
                        raise
                    ledger.warn(
                        "the ledger is read-only from here, so what has ended may show as running"
                    )
                location = ledger.location
                has_worktrees = location.has_entries(WORKTREES) or os.path.isdir(
                    location.path_of(ELSEWHERE)
                )
                if has_worktrees and location.may_have_moved():
                    from os_sdlc.worktrees.registry import reconnect_after_a_move

                    reconnect_after_a_move(ledger)
                if location.has_entries("starting"):
                    from os_sdlc.worktrees.create import clear_abandoned

                    clear_abandoned(ledger)
                yield ledger, now
                # Last, so that `answer` does not announce the question that it answers.
                deliver_waiting_alerts(ledger, now)
        except OSError as error:
            raise as_problem(error) from error
