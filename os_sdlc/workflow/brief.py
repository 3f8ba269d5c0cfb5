"""The brief: all that an agent needs for one dispatch, within a budget."""

from collections.abc import Sequence

from os_sdlc.hosts.marker import marker
from os_sdlc.ledger import briefing, dispatches, handoffs, implementations, maps, neighbours, notes
from os_sdlc.ledger.connection import Transaction
from os_sdlc.ledger.location import Location
from os_sdlc.model import ERROR, PASS, Dispatch, Node, Source, State, Worker
from os_sdlc.text import duration, one_line, timestamp
from os_sdlc.workflow.choices import how_to_settle
from os_sdlc.workflow.explaining import outcome_line
from os_sdlc.workflow.kinds import is_preparation
from os_sdlc.workflow.passages import WHO_WROTE, Passage, escaped, fit
from os_sdlc.workflow.settling import wrong_kind
from os_sdlc.workflow.telling import quoted_notes

BUDGET = 19_900
_MAX_HANDOFFS = 24
_MAX_PREDECESSORS = 10


def _attribute(text: str) -> str:
    return one_line(text, 60).translate(str.maketrans('"<>', "'[]"))


def brief(
    tx: Transaction, dispatch: Dispatch, *, full: bool = False, location: Location | None = None
) -> str:
    """`location` is the ledger as the agent will see it, if the caller knows."""
    if dispatch.worker != Worker.AGENT:
        raise wrong_kind(tx, dispatch)
    implementation = implementations.get(tx, dispatch.implementation_id)
    map = maps.of(tx, implementation)
    # After `resume --map`, an earlier dispatch's node may be gone.
    node = map.nodes.get(dispatch.node) or Node(dispatch.node, dispatch.kind, {})
    location = location or tx.location.seen_from(implementation.directory)
    whole = location.command("brief", dispatch.id, "--full")
    deadline = timestamp(dispatch.deadline_at) if dispatch.deadline_at else "none"
    allowed = duration(dispatch.allowed_seconds or 0)
    gate = f"{location.command('gate')} --"
    parts: list[str | Passage] = [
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
    if implementation.worktree and implementation.branch:
        diff = location.command("diff", implementation.id)
        parts.append(f"`{diff}` shows this task's own change so far, committed or not.")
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
    parts += _predecessors(tx, dispatch, location, full)
    parts += _handoffs(tx, dispatch, location, full)
    at_resuming = briefing.unheeded_notes(tx, dispatch)
    parts += _notes("Notes from when the task was resumed", at_resuming, whole, full)
    told = notes.of_task(tx, implementation.id)
    parts += _notes("Notes for all who work on this task, oldest first", told, whole, full)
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


def _handoffs(
    tx: Transaction, dispatch: Dispatch, location: Location, full: bool
) -> list[str | Passage]:
    ids = handoffs.latest_of_each_node(tx, dispatch.implementation_id, dispatch.visit)
    earlier = [dispatches.get(tx, id) for id in ids]
    # Leave out what a failed dispatch wrote, if its node has completed since.
    latest = {each.node: each for each in earlier}
    earlier = [
        each
        for each in earlier
        if (each.state == State.COMPLETE or latest[each.node] is each)
        and not is_preparation(each.kind)
    ]
    if not earlier:
        return []
    parts: list[str | Passage] = [
        "\n## Handoffs so far, oldest first\n",
        WHO_WROTE,
    ]
    if not full and len(earlier) > _MAX_HANDOFFS:
        parts.append(_left_out(len(earlier) - _MAX_HANDOFFS, location, dispatch))
        by_worth = sorted(earlier, key=lambda each: (each.visit, each.verdict != PASS, each.id))
        earlier = sorted(by_worth[-_MAX_HANDOFFS:])
    return parts + [part for each in earlier for part in _handoff(tx, each, location)]


def _handoff(tx: Transaction, of: Dispatch, location: Location) -> list[str | Passage]:
    kept = handoffs.get(tx, of.id)
    label, ending = ("failed", of.reason) if of.reason else ("verdict", of.verdict or "")
    about = f'node="{_attribute(of.node)}" from="{_author(of)}" {label}="{_attribute(ending)}"'
    text = (kept.content or kept.late_content or "").strip()
    passage = Passage(text, location.command("handoff", of.id), of.worker == Worker.COMMAND)
    return [f'\n<handoff dispatch="{of.id}" {about}>', passage, "</handoff>"]


def _predecessors(
    tx: Transaction, dispatch: Dispatch, location: Location, full: bool
) -> list[str | Passage]:
    """For the task's first agent, and for one that takes its place if it fails."""
    earlier = neighbours.predecessors(tx, dispatch.implementation_id)
    if not earlier or briefing.follows_an_agent(tx, dispatch):
        return []
    parts: list[str | Passage] = [
        "\n## The tasks that came before this one\n",
        f"They are background: don't do them again. {WHO_WROTE}",
    ]
    if not full and len(earlier) > _MAX_PREDECESSORS:
        parts.append(_left_out(len(earlier) - _MAX_PREDECESSORS, location, dispatch))
        earlier = earlier[-_MAX_PREDECESSORS:]
    whole = location.command("brief", dispatch.id, "--full")
    for each in earlier:
        task = Passage(each.task.strip(), whole)
        parts += [f'\n<task-text implementation="{each.id}">', task, "</task-text>"]
        if last := briefing.last_handoff(tx, each.id):
            parts += _handoff(tx, dispatches.get(tx, last), location)
    return parts


def _notes(
    heading: str, given: Sequence[notes.Note], whole: str, full: bool
) -> list[str | Passage]:
    if not given:
        return []
    return [f"\n## {heading}\n", WHO_WROTE, *quoted_notes(given, whole, full=full)]


def _left_out(count: int, location: Location, dispatch: Dispatch) -> str:
    whole = location.command("brief", dispatch.id, "--full")
    return f"\n[{count} more are left out. `{whole}` has all.]"


def _author(dispatch: Dispatch) -> str:
    if dispatch.worker == Worker.PERSON and dispatch.settled_by == Source.PERSON:
        return "a person"
    return "a command" if dispatch.worker == Worker.COMMAND else "an agent"
