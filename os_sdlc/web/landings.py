"""The landings that the page has asked for. They run in the server, so a tab may be closed."""

import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from os_sdlc.api.client import Client
from os_sdlc.errors import as_problem
from os_sdlc.model.observer import Observer
from os_sdlc.text import one_line

_OUTPUT_BYTES = 2000


@dataclass
class Progress(Observer):
    implementation_id: int
    tree: str  # that the person was shown
    check: str | None
    base: str | None
    after_dispatch: int  # the task's latest
    news: str = "waiting for the landings before it"
    output: bytes = b""  # the end of its check's
    result: str | None = None
    remedy: str | None = None

    def say(self, news: str) -> None:
        self.news = one_line(news).removeprefix(f"implementation {self.implementation_id}: ")

    def show(self, stream: int, output: bytes) -> None:
        self.output = (self.output + output)[-_OUTPUT_BYTES:]

    @property
    def went_well(self) -> bool:
        return self.result in ("landed", "nothing")


class Landings:
    def __init__(self, db: str | None) -> None:
        self._db = db
        self._turn = threading.Lock()
        self._one_by_one = ThreadPoolExecutor(1)
        self.latest: dict[int, Progress] = {}  # those under way, and the rest of their batch

    def add(self, wanted: Sequence[Progress]) -> int:
        """Return how many were not under way already."""
        with self._turn:
            busy = {id for id, each in self.latest.items() if not each.result}
            new = {each.implementation_id: each for each in wanted}
            new = {id: each for id, each in new.items() if id not in busy}
            self.latest = (self.latest if busy else {}) | new
        for each in new.values():
            self._one_by_one.submit(self._land, each)
        return len(new)

    def forget_if_moved_on(self, id: int, latest_dispatch: int) -> None:
        """How a landing ended says nothing of work that was done since."""
        with self._turn:
            old = self.latest.get(id)
            if old and old.result and latest_dispatch > old.after_dispatch:
                self.latest = {each: kept for each, kept in self.latest.items() if each != id}

    def close(self) -> None:
        """Finish the landing that is under way, and begin no more."""
        self._one_by_one.shutdown(cancel_futures=True)

    def _land(self, progress: Progress) -> None:
        client = Client(self._db)
        client.context.observer = progress
        progress.news = "committing and merging"
        try:
            [ended] = client.land(
                progress.implementation_id,
                expect=progress.tree,
                check=progress.check,
                base=progress.base,
            )["implementations"]
            progress.news, progress.remedy = ended["detail"], ended["remedy"]
            progress.result = ended["result"]
        except Exception as error:
            problem = as_problem(error)
            progress.news, progress.remedy = problem.message, problem.remedy
            progress.result = "blocked"
