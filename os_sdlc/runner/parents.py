"""Telling when a parent begins and ends its wait for children, which no job of ours sees."""

from collections.abc import Set

from os_sdlc.ledger import changes, dispatches, implementations
from os_sdlc.ledger.connection import Ledger, Row
from os_sdlc.model import Worker
from os_sdlc.model.observer import Observer


class Parents:
    def __init__(self, ledger: Ledger, progress: Observer) -> None:
        self._ledger = ledger
        self._progress = progress
        self._began_at = ledger.now()
        self._mark: Row | None = None
        self._followed: set[int] = set()
        self._told: set[tuple[int, str]] = set()  # dispatches, each with its state

    def follow(self, ids: Set[int]) -> None:
        """From now until they have finished."""
        if not ids <= self._followed:
            self._followed |= ids
            self._mark = None

    def report(self) -> None:
        if not self._followed:
            return
        with self._ledger.reading() as tx:
            if (mark := changes.mark(tx)) == self._mark:
                return
            tasks = [implementations.get(tx, id) for id in self._followed]
            steps = [
                step for each in tasks if each.begun for step in dispatches.history(tx, each.id)
            ]
        self._mark, self._followed = mark, {each.id for each in tasks if each.active}
        for step in sorted(steps, key=lambda step: (step.settled_at or step.created_at, -step.id)):
            is_news = not step.settled_at or step.settled_at >= self._began_at
            if (
                step.worker == Worker.CHILDREN
                and is_news
                and (step.id, step.state) not in self._told
            ):
                self._told.add((step.id, step.state))
                self._progress.dispatch_changed(step)
