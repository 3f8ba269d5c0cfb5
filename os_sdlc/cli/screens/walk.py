"""A simulated walk, as text."""

from collections.abc import Iterator
from typing import NamedTuple

from rich.cells import cell_len

from os_sdlc.model import ERROR, QUESTION, TaskState
from os_sdlc.model.replies import Walk
from os_sdlc.text import one_line
from os_sdlc.views.wording import counted

_WIDEST_ALIGNED = 40


class _Row(NamedTuple):
    margin: str
    name: str  # as `--verdict` takes it
    verdict: str
    way_on: str
    brief: str | None


def walk_text(walk: Walk) -> str:
    """The briefs come first, so that the path is still on the screen."""
    rows = list(_rows(walk, "", ""))
    briefs = [f"── The brief of {row.name} ──\n\n{row.brief}\n" for row in rows if row.brief]
    names = _padded([row.margin + row.name for row in rows])
    verdicts = _padded([row.verdict for row in rows])
    lines = [
        f"{name}  {verdict} {row.way_on}".rstrip()
        for name, verdict, row in zip(names, verdicts, rows, strict=True)
    ]
    return "\n".join([*briefs, *lines, "", _ending(walk)])


def _rows(walk: Walk, margin: str, prefix: str) -> Iterator[_Row]:
    for visit in walk["path"]:
        name, verdict, target = prefix + one_line(visit["node"]), visit["verdict"], visit["target"]
        arrow = "╌╌▶" if verdict == ERROR else "──▶"
        way_on = f"{arrow} {one_line(target)}" if target else ""
        way_on += "  (its visits are used up)" if visit["reason"] else ""
        yield _Row(margin, name, one_line(verdict or "…"), way_on, visit["brief"])
        for branch in visit["branches"]:
            its_name = prefix + one_line(branch["node"])
            yield _Row(f"{margin}║ ", its_name, branch["verdict"], "", branch["brief"])
        if child := visit["child"]:
            yield from _rows(child, f"{margin}│ ", f"{name}/")


def _padded(cells: list[str]) -> list[str]:
    width = min(max(map(cell_len, cells)), _WIDEST_ALIGNED)
    return [cell + " " * (width - cell_len(cell)) for cell in cells]


def _stays_at_a_question(walk: Walk) -> bool:
    return any(
        _stays_at_a_question(last["child"]) if last["child"] else last["verdict"] == QUESTION
        for last in walk["path"][-1:]
        if not last["target"]
    )


def _ending(walk: Walk) -> str:
    state, subject = walk["implementation_state"], f"A task on {one_line(walk['map'])}"
    if _stays_at_a_question(walk):
        return f"{subject} would wait at that question, until a person runs `resume --note`."
    if state == TaskState.ACTIVE:
        return f"{subject} would still be active after 1,000 steps, so the walk stops here."
    verb = "complete" if state == TaskState.COMPLETE else "fail"
    return f"{subject} would {verb} after {counted(len(walk['path']), 'visit')}. Nothing was run."
