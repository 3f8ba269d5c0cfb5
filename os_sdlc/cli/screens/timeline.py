"""One task's history, for a terminal."""

from collections.abc import Iterator

from rich.text import Text

from os_sdlc.cli.screens.terminal import (
    STYLES,
    concern_lines,
    explanation,
    fitted,
    note,
    pointer_lines,
    question_lines,
    title,
)
from os_sdlc.client import Client
from os_sdlc.model import EventKind
from os_sdlc.model.rows import DispatchRow, EventRow, History
from os_sdlc.system.logs import tail_of
from os_sdlc.text import one_line, printable
from os_sdlc.views import wording

_HANDOFF_LINES = 6
_UNDER_AN_EVENT = " " * 10


def timeline_lines(history: History, columns: int, client: Client) -> Iterator[Text]:
    yield title(history, columns)
    for line in (
        wording.place_words(history),
        ", ".join(wording.facts(history, client.repository)),
    ):
        if line:
            yield Text(printable(f"{'':6}{line}"), "dim")
    if one_line(history["task"], columns) != history["task"] or len(history["task"]) > columns / 2:
        yield Text(f"\n{printable(history['task'].strip())}")
    dispatches: dict[int | None, DispatchRow] = {
        each["dispatch_id"]: each for each in history["dispatches"]
    }
    day = None
    for event in history["events"]:
        if event["time"][:10] != day:
            day = event["time"][:10]
            yield Text(f"\n{day} (UTC)", "dim")
        yield from _event_lines(event, dispatches.get(event["dispatch_id"]), columns, client)
    yield Text()
    for each in history["dispatches"]:
        if each["activity"]:
            left = wording.deadline_words(each, client.now)
            words = wording.state_words(each, client.now) + (
                "" if left == "-" else f"; deadline {left}"
            )
            yield Text(f"{'now':10}{each['dispatch_id']} {one_line(each['node'])}: {words}", "cyan")
            yield from pointer_lines(wording.pointers(each), _UNDER_AN_EVENT)
            if waits := wording.limit_words(each) or wording.wait_words(each):
                yield Text(printable(f"{_UNDER_AN_EVENT}{waits}"), "dim")
    if history["waits_for"]:
        yield Text(f"{'now':10}{wording.waiting_words(history)}", "cyan")
    yield from explanation(history["why"], columns)
    for concern in history["concerns"]:
        yield from concern_lines(concern, columns, wording.failing_lines(concern))
    yield from question_lines(history, columns)
    if history["children"]:
        yield from _children_lines(history, columns)


def _children_lines(history: History, columns: int) -> Iterator[Text]:
    about = filter(None, (wording.children_words(history), wording.family_cost_words(history)))
    yield Text.assemble(("\nChildren", "bold"), (f"  {'; '.join(about)}", "dim"))
    for child in history["children"]:
        yield title(child, columns)
        if words := wording.child_words(child):
            yield from note(words, columns)


def _event_lines(
    event: EventRow, dispatch: DispatchRow | None, columns: int, client: Client
) -> Iterator[Text]:
    subject = f"{dispatch['dispatch_id']} {dispatch['node']}: " if dispatch else ""
    words = "handed out" if event["kind"] == EventKind.DISPATCHED else wording.event_words(event)
    if dispatch and dispatch["fallback_for"] and event["kind"] == EventKind.CLAIMED:
        words += f", {wording.fallback_words(dispatch)}"
    settled = dispatch is not None and event["kind"] == EventKind.SETTLED
    style = "" if dispatch else "bold"
    if dispatch and settled:
        style = STYLES[wording.tone(dispatch)]
        if dispatch["cause"]:
            words = f"FAILED {dispatch['cause']}, {event['detail']}"
    by = (f"  by {event['source']}", "dim")
    yield Text.assemble(
        (f"{event['time'][11:19]}  ", "dim"), (one_line(subject + words), style), by
    )
    content = dispatch["content"] if dispatch and settled else event["content"]
    lines = [line for line in (content or "").splitlines() if line.strip()]
    from_the_end = dispatch is not None and wording.says_most_at_the_end(dispatch)
    for line in lines[-_HANDOFF_LINES:] if from_the_end else lines[:_HANDOFF_LINES]:
        yield Text(f"{'':10}│ ") + fitted(line, columns - 12, "dim")
    if dispatch and len(lines) > _HANDOFF_LINES:
        whole = client.command("handoff", dispatch["dispatch_id"], *([] if settled else ["--late"]))
        yield Text(f"{'':10}│ ({len(lines)} lines in all: {whole})", "dim")
    if dispatch and settled and not from_the_end:
        yield from pointer_lines(wording.pointers(dispatch), _UNDER_AN_EVENT)
        if dispatch["reason"] and dispatch["stderr_log"]:
            for line in tail_of(dispatch["stderr_log"]).splitlines()[-_HANDOFF_LINES:]:
                yield Text(f"{_UNDER_AN_EVENT}│ ") + fitted(line, columns - 12, "dim")
