"""What we write on a pull request, and what we tell an agent of it."""

import re
from collections.abc import Sequence
from hashlib import sha256

from os_sdlc.backlog.markdown import without_blocks
from os_sdlc.forges.protocol import Remark
from os_sdlc.ledger import concerns, dispatches, families, follow_ups, handoffs
from os_sdlc.ledger.connection import Transaction
from os_sdlc.model import State, Task, Worker
from os_sdlc.model.phrases import concern_in_a_line, counted, without_logs
from os_sdlc.text import hide, one_line, printable
from os_sdlc.workflow.briefs.quoting import latest_reviews
from os_sdlc.workflow.landing.messages import closing_words
from os_sdlc.workflow.landing.order import all_predecessors

_MARK = "<!-- os-sdlc"  # it begins a comment, which the page does not show
_OUR_PART = re.compile(rf"{_MARK} (\w+) -->\n(.*)\n<!-- /os-sdlc -->", re.DOTALL)
_PART_CHARACTERS = 20_000  # three of these fit into the 65,536 of a body


def body_of(tx: Transaction, task: Task) -> str:
    """Between marks, so that it can be brought up to date without touching what people add."""
    unmerged = [each for each in all_predecessors(tx, task) if not each.landed_at]
    carried = ", ".join(filter(None, (each.pull_request for each in unmerged)))
    found = [
        f"- {concern_in_a_line(each.kind, without_logs(each.detail), each.paths)}"
        for each in concerns.of_task(tx, task.id)
    ]
    parts = [
        closing_words(task),
        carried and f"This also has the commits of {carried}, which should be merged first.",
        # Above the texts of others, in which a comment that is never closed would hide them.
        found and "\n".join(["## Concerns\n", *found])[:3000],
        found and "## The task",
        task.text,
        (reviews := _reviews(tx, task)) and f"## Review by an agent\n\n{reviews}",
    ]
    text = "\n\n".join(_for_others(tx, task, str(each)) for each in parts if each)
    return f"{_MARK} {_digest(text)} -->\n{text}\n<!-- /os-sdlc -->"


def updated(body: str, ours: str) -> str | None:
    """The body with our part replaced. None if that is as it was, or if a person has edited it."""
    found = _OUR_PART.search(body := body.replace("\r\n", "\n"))
    if not found or found[0] == ours or found[1] != _digest(found[2]):
        return None
    return body.replace(found[0], ours)


def _digest(text: str) -> str:
    return sha256(text.encode(errors="replace")).hexdigest()[:12]


def _reviews(tx: Transaction, task: Task) -> str:
    return "\n\n".join(
        f"**{each.node}: {each.verdict}**\n\n{_handoff(tx, each.id)}"
        for each in latest_reviews(tx, task)
    )


def _handoff(tx: Transaction, dispatch_id: int) -> str:
    """Without the blocks that are meant for us. A follow-up may name a hole that is still open."""
    content = handoffs.get(tx, dispatch_id).content or ""
    return without_blocks(content, ("commit", *follow_ups.LABELS)).strip()


def _for_others(tx: Transaction, task: Task, text: str) -> str:
    text = hide(text, tx.location.values_to_hide()).replace(f"{task.worktree}/", "")
    text = printable(text.strip())
    return text if len(text) <= _PART_CHARACTERS else f"{text[:_PART_CHARACTERS]}\n\n[Cut short.]"


def mark_of_the_answer(dispatch_id: int) -> str:
    return f"{_MARK}: the answer to the feedback of dispatch {dispatch_id} -->"


def is_our_comment(remark: Remark) -> bool:
    """We post as the user. A reply that quotes one of ours has the mark later on."""
    return remark.is_the_users and remark.text.startswith(_MARK)


def answer_to(tx: Transaction, owner: Task, dispatch_id: int) -> str | None:
    """The last handoff of the agent that was given that dispatch's feedback, if one was."""
    asked = dispatches.get(tx, dispatch_id)
    ids = [asked.task_id, *families.descendants(tx, [asked.task_id])]
    since = sorted(
        each
        for id in ids
        for each in dispatches.history(tx, id)
        if each.id > dispatch_id and each.worker == Worker.AGENT and each.state == State.COMPLETE
        if not each.asked  # that was for the task's own person
    )
    if not since:
        return None
    last = [each for each in since if each.node == since[0].node][-1]
    return f"{mark_of_the_answer(dispatch_id)}\n{_for_others(tx, owner, _handoff(tx, last.id))}"


def feedback_in_words(url: str, remarks: Sequence[Remark]) -> str:
    """Every line of theirs is quoted, so that none can pass for another's heading."""
    parts = [f"The pull request has {counted(len(remarks), 'new comment')}: {url}"]
    for each in remarks:
        line = f":{each.line}" if each.line else ""
        place = f", on {one_line(each.path, 4096)}{line}" if each.path else ""
        quoted = "\n".join(f"> {line}" for line in printable(each.text.strip()).splitlines())
        parts.append(f"{one_line(each.author.login)}{place}:\n{quoted}")
    return "\n\n".join(parts)
