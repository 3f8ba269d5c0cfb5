"""The words for the read model's fields, shared by the terminal and the web page."""

from collections.abc import Iterable
from datetime import datetime
from itertools import groupby

from os_sdlc.model import FAIL, Activity, ImplementationState, Json, Reason, State
from os_sdlc.model.rows import Failure
from os_sdlc.model.steps import Logs
from os_sdlc.text import duration, one_line

NEEDS_YOU, ACTIVE, FINISHED = "Needs you", "Active", "Finished"
_MAX_REASONS = 8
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


def tone(dispatch: Json) -> str:
    """The kind of news that a dispatch is, which picks its colour."""
    if dispatch["activity"] == Activity.NEEDS_RESPONSE:
        return "asking"
    if dispatch["activity"] in (Activity.NOT_STARTED, Activity.QUEUED):
        return "waiting"
    if dispatch["reason"] == Reason.CANCELLED:
        return "cancelled"
    return "rejected" if dispatch["verdict"] == FAIL else str(dispatch["state"])


def deadline_words(dispatch: Json, now: datetime) -> str:
    clock_runs = dispatch["activity"] not in (None, Activity.QUEUED)
    if not (clock_runs and dispatch["deadline_at"]):
        return "-"
    left = seconds_until(dispatch["deadline_at"], now)
    return f"in {duration(left)}" if left > -1 else "passed"


def headline(task: str) -> str:
    return one_line(task.lstrip().partition("\n")[0], 140)


def failure_words(failure: Failure) -> str:
    return f"{failure['node']} (dispatch {failure['dispatch_id']}), {failure['reason']}"


def event_words(event: Json) -> str:
    kind, verdict, detail = event["kind"].replace("_", " "), event["verdict"], event["detail"]
    if kind == "settled":
        return f"FAILED {detail}" if verdict == "error" else f"{verdict} {detail}".rstrip()
    return " ".join(filter(None, (kind, detail, verdict and f"({verdict})")))


def usage_words(usage: Json) -> str:
    """The cost and tokens that were reported; empty if none were."""
    words = [] if usage["cost_usd"] is None else [dollars(usage["cost_usd"])]
    for field, label in (("input_tokens", "tokens in"), ("output_tokens", "out")):
        if usage[field] is not None:
            words.append(f"{rounded(usage[field])} {label}")
    return ", ".join(words)


def dollars(amount: float) -> str:
    return "<$0.01" if 0 < amount < 0.005 else f"${amount:,.{2 if amount < 1000 else 0}f}"


def rounded(count: int) -> str:
    """`950`, `12k` or `3.4M`."""
    for size, letter in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if count >= size:
            return f"{count / size:.{1 if count < 10 * size else 0}f}{letter}"
    return str(count)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def seconds_until(moment: str, now: datetime) -> float:
    return (datetime.fromisoformat(moment) - now).total_seconds()


def reasons(row: Json) -> list[Json]:
    """The steps of `why` that a list of implementations has room for."""
    complete = row["implementation_state"] == ImplementationState.COMPLETE
    worth_saying = [step for step in row["why"] if step["reason"] or not complete]
    return worth_saying[-_MAX_REASONS:]


def pointers(dispatch: Logs | Json) -> list[tuple[str, str]]:
    """Where to read more of a dispatch: labels, each with a command or a path to paste."""
    fields = {"handoff": "handoff_command", "log": "log", "stderr": "stderr_log"}
    return [(label, str(to)) for label, field in fields.items() if (to := dispatch.get(field))]


def remarks(group: list[Json]) -> list[str]:
    """What the rows of an implementation that is under way don't say."""
    first, found = group[0], []
    failure = first["last_failure"]
    if not first["current_node"] or any(row["question"] for row in group):
        return []  # `why` explains these, and their last failure may have been mended long ago
    if failure and failure["dispatch_id"] in [row["dispatch_id"] for row in group]:
        found.append(failure["detail"])
    elif failure:
        found.append(f"last failure: {failure_words(failure)}")
    if first["node"] and all(row["activity"] is None for row in group):
        found.append(f"next: {first['current_node']}, not yet handed out")
    return found


def logs_to_name(group: list[Json], gates: Iterable[Json]) -> list[tuple[str, str]]:
    """The logs of what runs or has just failed, unless `why` or the list of gates names them."""
    named = {each["log"] for each in (*reasons(group[0]), *gates)}
    wanted = (row for row in group if row["activity"] or (row["reason"] and row["current_node"]))
    return [pointer for row in wanted if row["log"] not in named for pointer in pointers(row)]
