"""The headless loop: keep up to N implementations moving, until none can."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from datetime import datetime

from os_sdlc.errors import LedgerAway, Problem
from os_sdlc.gates.supervision import OUTAGE_SECONDS
from os_sdlc.ledger import dispatches, implementations, maps
from os_sdlc.model import Implementation, Map
from os_sdlc.runner.driving import Driver
from os_sdlc.workflow.machines import require_here
from os_sdlc.workflow.sweep import TICK_SECONDS, swept


class Run:
    def __init__(self, driver: Driver, ids: Sequence[int], jobs: int) -> None:
        """With no ids it takes all that are active here, those started while it runs too."""
        self._driver = driver
        self._ledger = driver.ledger
        self._named = ids
        self._jobs = jobs
        self._driving: dict[Future[bool], int] = {}
        self._resting: dict[int, float] = {}  # those in which we just found nothing to take
        self._begun = False
        self.passed_over: str | None = None
        self.seen: set[int] = set(ids)

    def until_none_can_move(self, tick: Callable[[], None]) -> None:
        with self._ledger.reading() as tx:
            for id in self._named:
                require_here(tx, implementations.get(tx, id))
        with ThreadPoolExecutor(self._jobs) as pool:
            try:
                self._loop(pool, tick)
            except BaseException:
                self._driver.interrupted.set()
                raise

    def _loop(self, pool: ThreadPoolExecutor, tick: Callable[[], None]) -> None:
        reached = time.monotonic()
        while not self._driver.interrupted.is_set():
            try:
                self._collect()
                if not self._fill(pool, swept(self._ledger)):
                    return
                tick()
                reached = time.monotonic()
            except LedgerAway:
                if time.monotonic() - reached > OUTAGE_SECONDS:
                    raise
            if self._driving:
                wait(self._driving, TICK_SECONDS, FIRST_COMPLETED)
            else:
                self._driver.interrupted.wait(TICK_SECONDS)

    def _collect(self) -> None:
        for future in [each for each in self._driving if each.done()]:
            id = self._driving.pop(future)
            if future.exception() or not future.result():
                self._resting[id] = time.monotonic() + TICK_SECONDS
            future.result()  # raises what its thread raised

    def _fill(self, pool: ThreadPoolExecutor, now: datetime) -> bool:
        """Give the free jobs work. Return whether anything runs, or could soon."""
        scope = self._scope()
        others_work = False
        for implementation in scope:
            id = implementation.id
            if id in self._driving.values() or len(self._driving) == self._jobs:
                continue
            with self._ledger.reading() as tx:
                takeable = any(self._driver.takeable(tx, implementation, now))
                taken = any(each.taken(now) for each in dispatches.open_in(tx, implementation))
                moved_on = implementations.get(tx, id).visit != implementation.visit
            if takeable and self._resting.get(id, 0) <= time.monotonic():
                self._driving[pool.submit(self._driver.drive, id)] = id
            elif takeable or moved_on or taken:
                others_work = True  # it has a deadline, so waiting for it is bounded
        return bool(self._driving) or others_work

    def _scope(self) -> list[Implementation]:
        with self._ledger.reading() as tx:
            named = [implementations.get(tx, id) for id in self._named]
            # A person may move one to another machine while we run.
            here = filter(tx.location.is_home_of, named or implementations.active(tx))
            active = [each for each in here if each.active]
            in_use = [(each, maps.of(tx, each)) for each in active]
        playable = [each for each, map in in_use if self._can_play(map, each.directory)]
        self.seen.update(each.id for each in active)
        self._begun = True
        return playable

    def _can_play(self, map: Map, directory: str) -> bool:
        """Ask before any dispatch is spent on a host that can't work."""
        try:
            for node in map.nodes.values():
                self._driver.launcher.check(node, directory, self._ledger.location)
        except Problem as problem:
            if not self._begun:
                raise
            self.passed_over = str(problem)  # a later task must not end the others' agents
            return False
        return True
