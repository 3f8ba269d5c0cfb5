"""The read model of one implementation in full."""

from datetime import datetime

from os_sdlc.ledger import dispatches, events, handoffs, implementations
from os_sdlc.ledger.connection import Transaction
from os_sdlc.model import Dispatch, Json
from os_sdlc.text import time_or_none, timestamp
from os_sdlc.views.board import dispatch_fields, leading_row, rows_of

_FROM_ITS_ROW = (
    *("implementation_id", "task", "map", "implementation_state", "current_node", "action"),
    *("directory", "branch", "last_failure", "why"),
    *("question", "background", "verdicts", "commands"),
)


def history(tx: Transaction, implementation_id: int, now: datetime) -> Json:
    implementation = implementations.get(tx, implementation_id)
    row = leading_row(rows_of(tx, [implementation], now))
    return {
        **{name: row[name] for name in _FROM_ITS_ROW},
        "machine": implementation.machine,
        "created_at": timestamp(implementation.created_at),
        "finished_at": time_or_none(implementation.finished_at),
        "dispatches": [
            _in_full(tx, each, now) for each in dispatches.history(tx, implementation.id)
        ],
        "events": [
            {**event, "time": timestamp(event["time"])}
            for event in events.history(tx, implementation.id)
        ],
    }


def _in_full(tx: Transaction, dispatch: Dispatch, now: datetime) -> Json:
    return {
        **dispatch_fields(tx, dispatch, now),
        "kind": dispatch.kind,
        "visit": dispatch.visit,
        "created_at": timestamp(dispatch.created_at),
        "started_at": time_or_none(dispatch.started_at),
        "settled_at": time_or_none(dispatch.settled_at),
        "settled_by": dispatch.settled_by,
        **handoffs.get(tx, dispatch.id)._asdict(),
    }
