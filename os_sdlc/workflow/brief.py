"""The brief: all that an agent needs for one dispatch, within a budget."""

from collections.abc import Sequence

from os_sdlc.hosts.marker import marker
from os_sdlc.ledger import briefing, dispatches, families, implementations, maps, neighbours, notes
from os_sdlc.ledger.connection import Transaction
from os_sdlc.ledger.location import Location
from os_sdlc.model import ERROR, Dispatch, Worker
from os_sdlc.text import duration, one_line, timestamp
from os_sdlc.workflow import family_briefs
from os_sdlc.workflow.choices import how_to_settle
from os_sdlc.workflow.explaining import outcome_line
from os_sdlc.workflow.kinds.preparation import is_preparation
from os_sdlc.workflow.passages import WHO_WROTE, Passage, escaped, fit
from os_sdlc.workflow.quoting import Parts, Quoter, latest_handoffs
from os_sdlc.workflow.refusals import wrong_kind
from os_sdlc.workflow.telling import quoted_notes

BUDGET = 19_900
_MAX_HANDOFFS = 24
_MAX_PREDECESSORS = 10


def brief(
    tx: Transaction, dispatch: Dispatch, *, full: bool = False, location: Location | None = None
) -> str:
    """`location` is the ledger as the agent will see it, if the caller knows."""
    if dispatch.worker != Worker.AGENT:
        raise wrong_kind(tx, dispatch)
    implementation = implementations.get(tx, dispatch.implementation_id)
    map = maps.of(tx, implementation)
    node = maps.node_of(tx, dispatch)
    location = location or tx.location.seen_from(implementation.directory)
    quoter = Quoter(tx, dispatch, location, full)
    whole = quoter.whole
    deadline = timestamp(dispatch.deadline_at) if dispatch.deadline_at else "none"
    allowed = duration(dispatch.allowed_seconds or 0)
    gate = f"{location.command('gate')} --"
    parts: Parts = [
        marker(dispatch.id),
        f"# Dispatch {dispatch.id}: {escaped(one_line(node.name, 80))}\n",
        "You do one step of a larger task. Other agents do the steps before and after yours.",
        f"Work in: {escaped(implementation.directory)}",
        f"Deadline: {deadline} ({allowed} in all). Settle before then, or the dispatch fails.",
        f"Put `{gate}` before any long check, and see its result before you settle.",
    ]
    if check := map.vars.get("check", "").strip():
        on_its_own_lines = "\n" if "\n" in check else " "
        parts.append(Passage(f"The project's check command is:{on_its_own_lines}{check}", whole))
    if (owner := families.worktree_owner(tx, implementation)) and owner.worktree:
        diff = location.command("diff", owner.id)
        whose = "this task's own" if owner.id == implementation.id else "this worktree's whole"
        parts.append(f"`{diff}` shows {whose} change so far, committed or not.")
    if not dispatch.pending:
        parts.append(f"\n{escaped(outcome_line(dispatch))} Do no more work on it.")
    task = Passage(implementation.task.strip(), whole)
    parts += ["\n## The task\n", "<task-text>", task, "</task-text>"]
    if node.text:
        parts += ["\n## Your step\n", Passage(node.text, whole)]
    recent = dispatches.since_work_before(tx, implementation.id, dispatch.visit)
    steps = (each for each in recent if not is_preparation(each.kind))
    if before := [outcome_line(each) for each in steps if each.visit < dispatch.visit]:
        parts += ["\n## Why you are here\n", Passage("\n".join(before), whole, keep_end=True)]
    parts += family_briefs.from_above(quoter, implementation)
    parts += _predecessors(quoter)
    parts += _handoffs(quoter)
    parts += family_briefs.from_children(quoter, implementation) if map.submaps else []
    at_resuming = family_briefs.notes_from_above(tx, implementation)
    at_resuming += briefing.notes_not_acted_on(tx, dispatch)
    parts += _notes(quoter, "Notes from when the task was resumed", at_resuming)
    told = notes.of_task(tx, implementation.id)
    parts += _notes(quoter, "Notes for all who work on this task, oldest first", told)
    parts += family_briefs.about_the_list(map, node.name)
    parts += [
        "\n## When you are done\n",
        "Choose a verdict:",
        Passage("\n".join(f"- {one_line(name)}" for name in node.verdicts), whole),
        f"- {ERROR} (only if you could not do your step; say what stopped you)\n",
        "Your handoff is all that later steps will know of your work. Say what you did and found, "
        "and what the next step needs to know.\n",
        how_to_settle(location, dispatch, node, full=full),
        "Then end your turn. Don't start the next step.",
    ]
    return fit(parts, None if full else BUDGET)


def _handoffs(quoter: Quoter) -> Parts:
    earlier = latest_handoffs(quoter.tx, quoter.reader.implementation_id, quoter.reader.visit)
    if not earlier:
        return []
    heading = "\n## Handoffs so far, oldest first\n"
    return [heading, WHO_WROTE, *quoter.handoffs(earlier, _MAX_HANDOFFS)]


def _predecessors(quoter: Quoter) -> Parts:
    """For the task's first agent, and for one that takes its place if it fails."""
    tx = quoter.tx
    earlier = neighbours.predecessors(tx, quoter.reader.implementation_id)
    if not earlier or briefing.follows_an_agent(tx, quoter.reader):
        return []
    shown = earlier if quoter.full else earlier[-_MAX_PREDECESSORS:]
    parts: Parts = [
        "\n## The tasks that came before this one\n",
        f"They are background: don't do them again. {WHO_WROTE}",
        *quoter.left_out(len(earlier) - len(shown)),
    ]
    for each in shown:
        parts += quoter.task(each)
        if last := briefing.last_handoff(tx, each.id):
            parts += quoter.handoff(dispatches.get(tx, last))
    return parts


def _notes(quoter: Quoter, heading: str, given: Sequence[notes.Note]) -> Parts:
    if not given:
        return []
    return [f"\n## {heading}\n", WHO_WROTE, *quoted_notes(given, quoter.whole, full=quoter.full)]
