"""The words for the read model's fields, shared by the terminal and the web page."""

from collections.abc import Iterable
from datetime import datetime
from itertools import groupby

from os_sdlc.model import Activity, ImplementationState, Json, State
from os_sdlc.text import duration

NEEDS_YOU, ACTIVE, FINISHED = "Needs you", "Active", "Finished"
_ACTIVITIES = {
    Activity.NOT_STARTED: "not started",
    Activity.QUEUED: "queued for a slot",
    Activity.NEEDS_RESPONSE: "needs response",
}


def sections(rows: Iterable[Json]) -> dict[str, list[list[Json]]]:
    """Each implementation's rows, under the heading that it belongs to; the urgent first."""
    found: dict[str, list[list[Json]]] = {NEEDS_YOU: [], ACTIVE: [], FINISHED: []}
    for _, group in groupby(rows, key=lambda row: row["implementation_id"]):
        own = list(group)
        active = own[0]["implementation_state"] == ImplementationState.ACTIVE
        asks = any(row["question"] for row in own)
        found[NEEDS_YOU if asks else ACTIVE if active else FINISHED].append(own)
    return {heading: groups for heading, groups in found.items() if groups}


def state_words(dispatch: Json, now: datetime) -> str:
    if dispatch["state"] == State.FAILED:
        return f"FAILED {dispatch['reason']}"
    if dispatch["state"] == State.COMPLETE:
        return f"complete: {dispatch['verdict']}"
    if dispatch["activity"] in _ACTIVITIES:
        return f"running, {_ACTIVITIES[dispatch['activity']]}"
    if dispatch["last_heard_at"]:
        return f"running, heard {duration(-seconds_until(dispatch['last_heard_at'], now))} ago"
    return str(dispatch["state"])


def deadline_words(dispatch: Json, now: datetime) -> str:
    clock_runs = dispatch["activity"] not in (None, Activity.QUEUED)
    if not (clock_runs and dispatch["deadline_at"]):
        return "-"
    left = seconds_until(dispatch["deadline_at"], now)
    return f"in {duration(left)}" if left > -1 else "passed"


def failure_words(failure: Json) -> str:
    return f"{failure['node']} (dispatch {failure['dispatch_id']}), {failure['reason']}"


def event_words(event: Json) -> str:
    kind, verdict, detail = event["kind"].replace("_", " "), event["verdict"], event["detail"]
    if kind == "settled":
        return f"FAILED {detail}" if verdict == "error" else f"{verdict} {detail}".rstrip()
    return " ".join(filter(None, (kind, detail, verdict and f"({verdict})")))


def seconds_until(moment: str, now: datetime) -> float:
    return (datetime.fromisoformat(moment) - now).total_seconds()
