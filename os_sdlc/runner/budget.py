"""`--max-cost`: what a run has spent, and each running agent's share of the rest."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from os_sdlc.views.wording import dollars

_LEAST = 1e-6  # less than this is an error of rounding


class Budget:
    """One for each run. Its threads share it. With no cap it allows everything."""

    def __init__(self, cap: float | None) -> None:
        self.cap = cap
        self.steps_at_once = 1  # how many are expected to share what is left
        self.stopped_an_agent = False
        self._turn = threading.RLock()
        self._reported: dict[int, float] = {}  # for each dispatch
        self._assumed = 0.0  # for the agents that should have reported, and did not
        self._shares: list[float] = []  # of the steps that run

    @property
    def is_spent(self) -> bool:
        return self.cap is not None and self.cap - self._spent() < _LEAST

    @property
    def has_had_a_report(self) -> bool:
        return bool(self._reported)

    @property
    def reported(self) -> float | None:
        """What this run's agents have said that they cost, if any has."""
        with self._turn:
            return round(sum(self._reported.values()), 6) if self._reported else None

    @property
    def has_a_share_left(self) -> bool:
        """Whether enough is unshared for a usual agent. A smaller share would only fail it."""
        if self.cap is None:
            return True
        with self._turn:
            worth_starting = self._usual_cost() if self._shares else 0
            return self._unshared(self.cap) >= max(worth_starting, _LEAST)

    @contextmanager
    def share(self, agents: int) -> Iterator[float | None]:
        """Set aside a part of what is left for one step. Yields what each of its agents gets."""
        if self.cap is None or not agents:
            yield None
            return
        with self._turn:
            even = self._unshared(self.cap) / max(1, self.steps_at_once - len(self._shares))
            share = max(even, min(self._usual_cost(), self.cap - self._spent()))
            self._shares.append(share)
        try:
            yield max(share / agents, _LEAST)
        finally:
            with self._turn:
                self._shares.remove(share)

    def charge(self, dispatch_id: int, total: float) -> None:
        """`total` includes what the dispatch had cost before it waited for a limit."""
        with self._turn:
            self._reported[dispatch_id] = max(total, self._reported.get(dispatch_id, 0))

    def assume_spent(self, share: float) -> None:
        with self._turn:
            self._assumed += share

    def why_stopped(self) -> str | None:
        if self.cap is None or not (self.is_spent or self.stopped_an_agent):
            return None
        what = "was reached" if self.is_spent else "left an agent too small a share"
        words = f"the budget of {dollars(self.cap)} {what}: {dollars(self._spent())} is spent"
        if self._assumed:
            words += f", counting {dollars(self._assumed)} for agents that reported no cost"
        return words

    def _spent(self) -> float:
        with self._turn:
            return sum(self._reported.values()) + self._assumed

    def _usual_cost(self) -> float:
        return sum(self._reported.values()) / max(1, len(self._reported))

    def _unshared(self, cap: float) -> float:
        return max(0, cap - self._spent() - sum(self._shares))
