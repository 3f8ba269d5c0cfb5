"""One page of a task's logs, with its descendants' stories woven in by the order of events."""

from datetime import datetime

from os_sdlc.ledger import families, tasks
from os_sdlc.ledger.connection import Ledger
from os_sdlc.model import TaskState
from os_sdlc.model.replies import Logs
from os_sdlc.views.logs.page import Page, PageFull, Position
from os_sdlc.views.logs.story import NOTES, StillSpeaking, Story


class Reading:
    def __init__(
        self, ledger: Ledger, id: int, at: Position, now: datetime, *, raw: bool, following: bool
    ) -> None:
        self._at, self._page = at, Page(raw=raw, hiding=ledger.location.values_to_hide())
        # The task before its events, so that a finished one has them all; and a parent's events
        # before its children, so that none of those is missing.
        with ledger.reading() as tx:
            self._task = tasks.get(tx, id)
        self._stories = [Story(ledger, self._page, self._task, at, now, following=following)]
        with ledger.reading() as tx:
            below = tasks.with_ids(tx, families.descendants(tx, [id]))
        for task in below:
            if task.begun or not task.active:  # hundreds may wait for their turn
                own = at.descendants.setdefault(task.id, Position())
                self._stories.append(Story(ledger, self._page, task, own, now, following=following))

    def read(self) -> Logs:
        more, state = False, self._task.state
        try:
            is_up_to_date = self._take_events()
            for story in self._stories:
                story.read_open_steps()
                if is_up_to_date:
                    story.tell_waits()
            state = state if is_up_to_date else TaskState.ACTIVE
        except PageFull:
            more = True
        return {
            "implementation_id": self._task.id,
            "entries": self._page.entries,
            "implementation_state": str(state),
            "position": self._at.saved(),
            "more": more,
        }

    def _take_events(self) -> bool:
        """Return False if some must wait for an agent's last words."""
        unread = [(event, story) for story in self._stories for event in story.unread()]
        for event, story in sorted(unread, key=lambda pair: pair[0].id):
            self._page.stop_if_full()
            for each in self._stories if event.kind in NOTES else ():
                each.read_open_steps(until=event.time)
            try:
                story.take(event)
            except StillSpeaking:
                return False
        return True
