"""Where the board puts each task, and what it picks from a task's rows to show."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from os_sdlc.model import Action, Cause, LandingState, TaskState
from os_sdlc.model.phrases import MOST_WAITING
from os_sdlc.model.replies import Why
from os_sdlc.model.rows import Board, GateRow, Overview, QueueRow, Report, Row
from os_sdlc.views.wording import failure_words, fallback_words, limit_words, pointers, wait_words

_MOST_WHY_LINES = 8


NEEDS_YOU, FAILED, READY_TO_LAND = "Needs you", "Failed", "Ready to land"
ACTIVE, PAUSED, WAITING, FINISHED = "Active", "Paused", "Waiting", "Finished"
_MOST_IDLE_CHILDREN = 10


def leading_row(rows: Sequence[Row]) -> Row:
    """The row to show for a whole task: the one with a question, or else the last."""
    return next((row for row in rows if row["question"]), rows[-1])


def is_held(task: Overview) -> bool:
    """Whether it has got as far as its landing, with concerns that wait for a person."""
    is_stopped = any(why["cause"] == Cause.HELD for why in task["why"])
    is_due = is_stopped or task["landing"] == LandingState.READY
    return is_due and any(each["held"] for each in task["concerns"])


def awaits_approval(task: Overview) -> bool:
    """Whether it is held, and no person has given it up."""
    is_wanted = task["current_node"] or task["awaits_resume"] or task["landing"]
    return is_held(task) and bool(is_wanted)


def why_on_board(row: Row) -> list[Why]:
    """The part of `why` that the board shows: the last few, and after a success only failures."""
    complete = row["implementation_state"] == TaskState.COMPLETE
    worth_saying = [why for why in row["why"] if why["reason"] or not complete]
    return worth_saying[-_MOST_WHY_LINES:]


def remarks(group: list[Row]) -> list[str]:
    """The notes under an active task: its last failure, and what comes next."""
    first, found = group[0], []
    failure = first["last_failure"]
    if not first["current_node"] or any(row["question"] for row in group):
        return []  # `why` explains these, and their last failure may have been mended long ago
    if failure and failure["dispatch_id"] in [row["dispatch_id"] for row in group]:
        found.append(failure["detail"] or "")
    elif failure:
        found.append(f"last failure: {failure_words(failure)}")
    found += filter(None, dict.fromkeys(map(limit_words, group)))
    found += filter(None, dict.fromkeys(fallback_words(row) for row in group if row["activity"]))
    found += filter(None, map(wait_words, group))
    if first["node"] and all(row["activity"] is None for row in group):
        found.append(f"next: {first['current_node']}, not yet handed out")
    return found


def logs_to_name(group: list[Row], gates: Iterable[GateRow]) -> list[tuple[str, str]]:
    """The logs of what runs or has just failed, unless `why` or the list of gates names them."""
    named = {why["log"] for why in why_on_board(group[0])} | {gate["log"] for gate in gates}
    wanted = (row for row in group if row["activity"] or (row["reason"] and row["current_node"]))
    return [pointer for row in wanted if row["log"] not in named for pointer in pointers(row)]


def stopped_by_a_base(board: Board | Report) -> set[int]:
    """The board says once what is wrong with a base, and not under each of these."""
    return {id for red in board["red_bases"] for id in red["stopped"]}


def queues(board: Board) -> list[list[QueueRow]]:
    """One for each base."""
    grouped = groupby(board["queue"], key=lambda row: (row["repository"], row["base"]))
    return [list(rows) for _, rows in grouped]


class Tree(NamedTuple):
    """A task's rows, and the children that are shown under it."""

    rows: list[Row]
    children: list["Tree"]

    @property
    def row(self) -> Row:
        return leading_row(self.rows)

    @property
    def id(self) -> int:
        return self.rows[0]["implementation_id"]


class Item(NamedTuple):
    """One place in a section's list."""

    rows: list[Row]  # empty where children are only counted
    depth: int = 0
    parent_id: int | None = None  # the one that it is shown under
    left_out: int = 0

    @property
    def is_brief(self) -> bool:
        """A child that went well needs no more than its title."""
        return bool(self.depth) and self.rows[0]["action"] == Action.COMPLETE


def by_task(rows: Iterable[Row]) -> list[list[Row]]:
    return [list(own) for _, own in groupby(rows, key=lambda row: row["implementation_id"])]


def sections(rows: Iterable[Row]) -> dict[str, list[Tree]]:
    """The tasks under each heading; the urgent first."""
    found: dict[str, list[Tree]] = {
        heading: []
        for heading in (NEEDS_YOU, FAILED, READY_TO_LAND, ACTIVE, PAUSED, WAITING, FINISHED)
    }
    trees = {own[0]["implementation_id"]: Tree(own, []) for own in by_task(rows)}
    for tree in trees.values():
        heading, parent = heading_of(tree.row), trees.get(tree.row["parent_id"] or 0)
        if parent and _stays_with(parent.row, heading):
            parent.children.append(tree)
        else:
            found[heading].append(tree)
    return {heading: listed for heading, listed in found.items() if listed}


def heading_of(row: Row) -> str:
    if row["question"] or row["not_landed"]:
        return NEEDS_YOU
    if row["awaits_resume"]:
        return FAILED
    is_paused_parent = row["paused"] and row["action"] == Action.AWAIT_CHILDREN
    if row["action"] == Action.PAUSED or is_paused_parent:
        return PAUSED
    if row["implementation_state"] == TaskState.ACTIVE:
        return WAITING if row["waits_for"] else ACTIVE
    return READY_TO_LAND if row["landing"] == LandingState.READY else FINISHED


def _stays_with(parent: Row, heading: str) -> bool:
    """What needs a person is not buried in a family, nor is work under a parent that has ended."""
    if heading in (ACTIVE, PAUSED):
        return parent["implementation_state"] == TaskState.ACTIVE
    return heading in (WAITING, FINISHED)


def shortened(trees: Sequence[Tree]) -> tuple[list[Tree], int]:
    """A section with only its first few waiting or paused tasks, and how many it leaves out."""
    idle = (Action.AWAIT_DEPENDENCIES, Action.PAUSED)
    left_out = set([tree.id for tree in trees if tree.row["action"] in idle][MOST_WAITING:])
    return [tree for tree in trees if tree.id not in left_out], len(left_out)


def items(trees: Iterable[Tree], *, whole: bool) -> Iterator[Item]:
    """Each task, and then its children. Unless it is to be `whole`, a big family is cut short."""
    for tree in trees:
        yield Item(tree.rows)
        yield from _below(tree, 1, whole)


def _below(parent: Tree, depth: int, whole: bool) -> Iterator[Item]:
    idle = sorted((each for each in parent.children if not _has_started(each)), key=_interest)
    left_out = set() if whole else {each.id for each in idle[_MOST_IDLE_CHILDREN:]}
    for child in sorted(parent.children, key=lambda each: each.id):
        if child.id not in left_out:
            yield Item(_without_the_parents_remedy(child.rows, parent.row), depth, parent.id)
            yield from _below(child, depth + 1, whole)
    if left_out:
        yield Item([], depth, parent.id, len(left_out))


def _has_started(tree: Tree) -> bool:
    """For a parent, that is whether any work under it has."""
    if tree.row["action"] == Action.AWAIT_CHILDREN:
        return any(map(_has_started, tree.children))
    return any(row["action"] == Action.AWAIT_COMPLETION for row in tree.rows)


def _interest(tree: Tree) -> tuple[bool, bool, bool, int]:
    """Failures first, then what is next to run, then what waits."""
    state = tree.row["implementation_state"]
    has_failed, is_active = state == TaskState.FAILED, state == TaskState.ACTIVE
    return not has_failed, not is_active, bool(tree.row["waits_for"]), tree.id


def _without_the_parents_remedy(rows: list[Row], parent: Row) -> list[Row]:
    """Once a parent has ended, its own command resumes all its children."""
    if parent["implementation_state"] == TaskState.ACTIVE:
        return rows
    return [{**row, "commands": []} for row in rows]
