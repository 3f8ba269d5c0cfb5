"""The brief: all that an agent needs for one dispatch, within a budget."""

from collections.abc import Sequence
from typing import NamedTuple

from os_sdlc.ledger import dispatches, handoffs, implementations
from os_sdlc.ledger.connection import Transaction
from os_sdlc.ledger.location import Location
from os_sdlc.model import ERROR, PASS, Dispatch, Kind, Node, State
from os_sdlc.text import duration, one_line, quoted, timestamp
from os_sdlc.workflow.marker import marker
from os_sdlc.workflow.settling import node_of, wrong_kind
from os_sdlc.workflow.steps import outcome_line

BUDGET = 19_900
_MAX_HANDOFFS = 24


class Passage(NamedTuple):
    """Someone else's text, which may have to be cut."""

    text: str
    whole: str  # the command that prints all of it
    keep_end: bool = False

    def cut_to(self, room: int) -> str:
        if len(self.text) <= room:
            return self.text
        note = f"[Cut short. `{self.whole}` prints all {len(self.text):,} characters.]"
        kept = max(0, room - len(note) - 1)
        if self.keep_end:
            return f"{note}\n{self.text[len(self.text) - kept :]}"
        return f"{self.text[:kept]}\n{note}"


def brief(
    tx: Transaction, dispatch: Dispatch, *, full: bool = False, location: Location | None = None
) -> str:
    """`location` is the ledger as the agent will see it, if the caller knows."""
    if dispatch.kind != Kind.AGENT:
        raise wrong_kind(tx, dispatch)
    implementation = implementations.get(tx, dispatch.implementation_id)
    node = node_of(tx, dispatch)
    location = location or tx.location.seen_from(implementation.directory)
    whole = location.command("brief", dispatch.id, "--full")
    deadline = timestamp(dispatch.deadline_at) if dispatch.deadline_at else "none"
    allowed = duration(dispatch.allowed_seconds or 0)
    gate = f"{location.command('gate')} -- COMMAND"
    parts: list[str | Passage] = [
        marker(dispatch.id),
        f"# Dispatch {dispatch.id}: {one_line(node.name, 80)}\n",
        "You do one step of a larger task. Other agents do the steps before and after yours.",
        f"Work in: {implementation.directory}",
        f"Deadline: {deadline} ({allowed} in all). Settle before then, or the dispatch fails.",
        f"Run any long check as `{gate}`, and see its result before you settle.",
    ]
    if not dispatch.pending:
        parts.append(f"\n{outcome_line(dispatch)} Do no more work on it.")
    parts += ["\n## The task\n", Passage(implementation.task.strip(), whole)]
    if node.text:
        parts += ["\n## Your step\n", Passage(node.text, whole)]
    recent = dispatches.since_work_before(tx, implementation.id, dispatch.visit)
    if before := [outcome_line(each) for each in recent if each.visit < dispatch.visit]:
        parts += ["\n## Why you are here\n", Passage("\n".join(before), whole, keep_end=True)]
    parts += _handoffs(tx, dispatch, location, full)
    parts += _how_to_settle(dispatch, node, location, whole)
    return _fit(parts, None if full else BUDGET)


def _handoffs(
    tx: Transaction, dispatch: Dispatch, location: Location, full: bool
) -> list[str | Passage]:
    ids = handoffs.latest_of_each_node(tx, dispatch.implementation_id, dispatch.visit)
    earlier = [dispatches.get(tx, id) for id in ids]
    # A failed attempt's words matter only until its node has handed off properly.
    latest = {each.node: each for each in earlier}
    earlier = [
        each for each in earlier if each.state == State.COMPLETE or latest[each.node] is each
    ]
    parts: list[str | Passage] = ["\n## Handoffs so far, oldest first"] if earlier else []
    if not full and len(earlier) > _MAX_HANDOFFS:
        whole = location.command("brief", dispatch.id, "--full")
        parts.append(f"\n[{len(earlier) - _MAX_HANDOFFS} more are left out. `{whole}` has all.]")
        by_worth = sorted(earlier, key=lambda each: (each.visit, each.verdict != PASS, each.id))
        earlier = sorted(by_worth[-_MAX_HANDOFFS:])
    for each in earlier:
        kept = handoffs.get(tx, each.id)
        author = {Kind.ASK: "a person", Kind.RUN: "a command"}.get(Kind(each.kind), "an agent")
        ending = f'failed="{each.reason}"' if each.reason else f'verdict="{each.verdict}"'
        about = f'node="{one_line(each.node, 60)}" from="{author}" {one_line(ending, 60)}'
        text = (kept.content or kept.late_content or "").strip()
        passage = Passage(text, location.command("handoff", each.id), each.kind == Kind.RUN)
        parts += [f'\n<handoff dispatch="{each.id}" {about}>', passage, "</handoff>"]
    return parts


def _how_to_settle(
    dispatch: Dispatch, node: Node, location: Location, whole: str
) -> list[str | Passage]:
    verdict = one_line(node.verdicts[0], 80) if len(node.verdicts) == 1 else "VERDICT"
    settle = location.command("subagent-stop", dispatch.id, "--verdict", verdict)
    file = quoted(f"{location.folder}/handoffs/{dispatch.id}.md")
    return [
        "\n## When you are done\n",
        "Choose a verdict:",
        Passage("\n".join(f"- {name}" for name in node.verdicts), whole),
        f"""\
- {ERROR} (only if you could not do your step; say what stopped you)

Settle with that verdict and your handoff, which is all that later steps will know of your work:

{settle} <<'EOF'
What you did and found, and what the next step needs to know.
EOF

If the handoff is over 8,000 characters or holds JSON, write it to {file} and run:

{settle} --file {file}

If you can't run either, end your final message with the handoff and the line `verdict: {verdict}`.
Then end your turn. Don't start the next step.""",
    ]


def _fit(parts: Sequence[str | Passage], budget: int | None) -> str:
    """Join the parts. Short passages stay whole, and long ones share what room is left equally."""
    lengths = sorted(len(part.text) for part in parts if isinstance(part, Passage))
    share = max(lengths)
    if budget:
        room = budget - len(parts) - sum(len(part) for part in parts if isinstance(part, str))
        for index, length in enumerate(lengths):
            if length > (fair := room // (len(lengths) - index)):
                share = fair
                break
            room -= length
    return "\n".join(part.cut_to(share) if isinstance(part, Passage) else part for part in parts)
