"""How a run ended, and what to type next."""

from collections.abc import Callable, Iterator

from os_sdlc.model import Action
from os_sdlc.model.phrases import (
    MOST_WAITING,
    change_in_words,
    implementations_in_words,
    with_excerpt,
)
from os_sdlc.model.rows import RunRow, RunSummary
from os_sdlc.model.steps import LandingState
from os_sdlc.text import one_line
from os_sdlc.views.wording import (
    dollars,
    failure_words,
    landing_words,
    pointers,
    repository_names,
    standing,
    waiting_words,
)


def summary_text(summary: RunSummary, command: Callable[[str], str]) -> str:
    rows = summary["implementations"]
    several = len({row["repository"] for row in rows} - {None}) > 1
    repositories = repository_names(rows, "") if several else {}
    waiting = sorted(filter(_is_idle, rows), key=lambda row: not row["question"])
    shown = [row for row in rows if not _is_idle(row)] + waiting[:MOST_WAITING]
    blocks = ["\n".join(_lines(row, repositories.get(row["repository"]))) for row in shown]
    for label, paused in (("waiting for others", False), ("paused", True)):
        rest = (row for row in waiting[MOST_WAITING:] if row["paused"] == paused)
        if more := [row["implementation_id"] for row in rest]:
            blocks.append(f"Also {label}: {implementations_in_words(more)}.")
    if any(row["action"] == Action.PAUSED for row in rows):
        blocks.append(f"To lift every pause: {command('unpause')}")
    if stopped := summary["stopped"]:
        go_on = " && ".join(filter(None, (summary["resume"], command("run"))))
        blocks.append(f"Stopped early: {stopped}\nTo go on, with the same flags: {go_on}")
    return "\n" + "\n\n".join(blocks) if blocks else "No implementation is active."


def _is_idle(row: RunRow) -> bool:
    return bool(row["waits_for"]) or row["action"] == Action.PAUSED


def _lines(row: RunRow, repository: str | None) -> Iterator[str]:
    state = waiting_words(row) if row["waits_for"] else standing(row)
    state = "waits for you" if row["question"] else state
    name = f"Implementation {row['implementation_id']}" + (
        f" in {repository}" if repository else ""
    )
    cost = f" ({dollars(row['cost_usd'])})" if row["cost_usd"] else ""
    yield f"{name}, {state}{cost}: {one_line(row['task'], 50)}"
    if row["landing"] in (LandingState.LANDED, LandingState.NOTHING):
        yield f"  {landing_words(row)}"
    elif not row["waits_for"]:
        yield f"  {row['work_location']['summary']}"
    if row["diffstat"]:
        yield f"  {change_in_words(row['diffstat'])}"
    if row["not_landed"]:
        yield f"  {landing_words(row)}"
    for why in row["why"]:
        yield f"  {with_excerpt(why)}"
        yield from (f"  {label}: {target}" for label, target in pointers(why))
    could_not_go_on = row["cut_short"] and row["current_node"] and not row["why"]
    if could_not_go_on and (failure := row["last_failure"]):
        yield f"  last failure: {failure_words(failure)}: {failure['detail']}"
        yield from (f"  {label}: {target}" for label, target in pointers(row))
    if row["question"]:
        yield f"  {one_line(row['question'])}"
    yield from (f"    {command}" for command in row["commands"])
