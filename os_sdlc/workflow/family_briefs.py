"""What a brief says of its task's family: the larger task, the children, and a list to write."""

from collections.abc import Iterator

from os_sdlc.ledger import briefing, dispatches, families, implementations
from os_sdlc.ledger.connection import Transaction
from os_sdlc.ledger.notes import Note
from os_sdlc.model import PASS, Dispatch, Implementation, ImplementationState, Map, Worker
from os_sdlc.workflow.kinds import kind_of, readers_of
from os_sdlc.workflow.passages import WHO_WROTE
from os_sdlc.workflow.quoting import Parts, Quoter, latest_handoffs

_MAX_FROM_ABOVE = 8
_MAX_CHILDREN = 12
_MAX_FROM_CHILDREN = 16

_ONE_PART = (
    "Your job is only what is under 'The task' above. It is one part of what follows, and other "
    "agents do the other parts, perhaps at the same time. So this is background: don't do any "
    "other task that it lists."
)
_SAME_TASK = "These steps worked on the same task, before it was passed to this map."


def about_the_list(map: Map, node: str) -> Parts:
    asked = dict.fromkeys(kind_of(each).asks_of_source for each in readers_of(map, node))
    return ["\n## The list of tasks\n", *asked] if asked else []


def from_above(quoter: Quoter, task: Implementation) -> Parts:
    """Each ancestor's task, and its handoffs from before its children began."""
    if not (line := list(_awaiting(quoter.tx, task))):
        return []
    parts: Parts = []
    said = {task.task}
    for parent, awaiting in reversed(line):
        parts += [] if parent.task in said else quoter.task(parent)
        said.add(parent.task)
        found = latest_handoffs(quoter.tx, parent.id, awaiting.visit)
        parts += quoter.handoffs(found, max(2, _MAX_FROM_ABOVE // len(line)))
    heading, what = ("The larger task", _ONE_PART) if len(said) > 1 else ("Before", _SAME_TASK)
    return [f"\n## {heading}\n", f"{what} {WHO_WROTE}", *parts] if parts else []


def notes_from_above(tx: Transaction, task: Implementation) -> list[Note]:
    """A note that came with `resume` is for the next agents, and those are the children's."""
    line = _awaiting(tx, task)
    return sorted(
        note for _, awaiting in line for note in briefing.notes_not_acted_on(tx, awaiting)
    )


def _awaiting(tx: Transaction, task: Implementation) -> Iterator[tuple[Implementation, Dispatch]]:
    """Each ancestor, the parent first, with its dispatch that waits for the one below."""
    while task.parent_id and task.parent_dispatch_id:
        awaiting = dispatches.get(tx, task.parent_dispatch_id)
        yield (task := implementations.get(tx, task.parent_id)), awaiting


def from_children(quoter: Quoter, task: Implementation) -> Parts:
    """The fewer they are, the more of each one's handoffs. Those that fell short come first."""
    children = _latest_children(quoter.tx, task.id, quoter.reader.visit)
    if not children:
        return []
    children.sort(key=lambda each: (each.state == ImplementationState.COMPLETE, not each.begun))
    shown = children if quoter.full else children[:_MAX_CHILDREN]
    parts: Parts = [
        "\n## What this task's children did\n",
        f"Each is followed by its last handoffs, and `{quoter.whole}` has all. {WHO_WROTE}",
        *quoter.left_out(len(children) - len(shown)),
    ]
    for child in shown:
        own_words = child if child.task != task.task else child._replace(task="The same task.")
        parts += quoter.task(own_words, f' state="{child.state}"')
        found = _what_it_said(quoter.tx, child)
        for each in found if quoter.full else found[-(_MAX_FROM_CHILDREN // len(shown)) :]:
            parts += quoter.handoff(each)
    return parts


def _latest_children(tx: Transaction, id: int, before_visit: int) -> list[Implementation]:
    """Those of the latest visit to each node that had any."""
    history = (each for each in dispatches.history(tx, id) if each.visit < before_visit)
    latest = {e.node: e for e in history if e.worker == Worker.CHILDREN and e.started_at}
    return [child for each in latest.values() for child in families.children_of(tx, each)]


def _what_it_said(tx: Transaction, child: Implementation) -> list[Dispatch]:
    """Its handoffs, with its own children's. A command that passed has little to tell."""
    found = latest_handoffs(tx, child.id, child.visit + 1)
    if any(each.worker == Worker.CHILDREN for each in found):
        below = _latest_children(tx, child.id, child.visit + 1)
        found = sorted(found + [said for each in below for said in _what_it_said(tx, each)])
    said = [each for each in found if each.worker != Worker.COMMAND or each.verdict != PASS]
    return said or found
