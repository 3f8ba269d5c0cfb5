"""An implementation's events as the page lists them: each dispatch's gathered in one entry."""

from datetime import datetime
from typing import NamedTuple

from os_sdlc.api.context import Context
from os_sdlc.api.web_page import log_tail
from os_sdlc.model.rows import DispatchRow, EventRow, History

LOG_BYTES = 16 * 1024


class Entry(NamedTuple):
    events: list[EventRow]
    dispatch: DispatchRow | None = None
    stderr: str = ""  # of an agent that failed

    @property
    def seconds(self) -> float | None:
        """How long its dispatch took, once that has settled."""
        if not (self.dispatch and self.dispatch["settled_at"]):
            return None
        began = datetime.fromisoformat(self.dispatch["started_at"] or self.dispatch["created_at"])
        return (datetime.fromisoformat(self.dispatch["settled_at"]) - began).total_seconds()


def entries(context: Context, history: History) -> list[Entry]:
    def end_of(path: str | None) -> str:
        return log_tail(context, history["machine"], path, LOG_BYTES)

    of_dispatch: dict[int | None, Entry] = {
        each["dispatch_id"]: Entry([], each, end_of(each["stderr_log"]) if each["reason"] else "")
        for each in history["dispatches"]
    }
    listed = []
    for event in history["events"]:
        entry = of_dispatch.get(event["dispatch_id"]) or Entry([])
        if not entry.events:
            listed.append(entry)
        entry.events.append(event)
    return listed
