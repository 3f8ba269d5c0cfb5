"""The message of the commit that lands a task."""

import re
from collections.abc import Sequence

from os_sdlc.backlog.markdown import last_block
from os_sdlc.ledger import families, handoffs
from os_sdlc.ledger.connection import Transaction
from os_sdlc.model import Task
from os_sdlc.system.git import Git
from os_sdlc.text import quoted
from os_sdlc.worktrees.commit import subject_of

# As git has it: a paragraph with a sign-off may also hold other lines.
_TRAILERS = re.compile(r"(?:[\w-]+: .*\n?)+|(?:.*\n)*Signed-off-by: (?s:.*)")


def proposed_in_handoffs(tx: Transaction, task: Task, after_dispatch: int = 0) -> str | None:
    """The last fenced block marked `commit`. A child that does the whole task speaks for it."""
    alike = families.doing_all_of(tx, task)
    found = (id for each in alike for id in handoffs.mentioning(tx, each.id, "commit"))
    for id in sorted((id for id in found if id > after_dispatch), reverse=True):
        if block := (last_block(handoffs.get(tx, id).content or "", "commit") or "").strip():
            return block
    return None


def of_the_only_commit(
    git: Git, task: Task, tip: str, children: Sequence[Task], pushed: Sequence[str] = ()
) -> str | None:
    """If the agents made just one. Ours, and those that landed the task's children, don't count."""
    others = (f"^{each}" for each in (task.start_commit, task.landed_tip, *pushed) if each)
    listing = ("--first-parent", "--no-merges", "--no-show-signature", "--format=%B%x00")
    log = git("log", *listing, tip, *others, f"^{task.base_branch.ref}", "--")
    ours = (subject_of(task.text), task.text.strip().splitlines()[0].strip())
    messages = (each.strip() for each in log.split("\0")[:-1])
    landed = set(map(_trailer, children))
    theirs = [each for each in messages if each not in ours and landed.isdisjoint(each.split("\n"))]
    return theirs[0] if len(theirs) == 1 else None


def from_the_task(task: Task) -> str:
    subject, text = subject_of(task.text), task.text.strip()
    first, _, rest = text.partition("\n")
    body = rest.strip("\n") if first.strip() == subject else text
    return f"{subject}\n\n{body}".strip()


def closing_words(task: Task) -> str | None:
    """For a task from one of this repository's issues."""
    issue = None if task.parent_id else re.fullmatch(r"gh-(\d+)", task.key or "")
    return f"Closes #{issue[1]}" if issue else None


def with_trailer(message: str, task: Task) -> str:
    """It names the task, and closes the issue that the task came from."""
    paragraphs = re.split(r"\n\s*\n", message.strip())
    trailers = [paragraphs.pop()] if paragraphs[1:] and _TRAILERS.fullmatch(paragraphs[-1]) else []
    if (closes := closing_words(task)) and not re.search(rf"(?i)\b{closes}\b", message):
        paragraphs.append(closes)
    if (ours := _trailer(task)) not in message.splitlines():
        trailers.append(ours)
    return "\n\n".join([*paragraphs, "\n".join(trailers)]).strip() + "\n"


def command_to_find(task: Task) -> str:
    """For a landing that someone has amended, so that we no longer know its commit."""
    search = quoted(f"--grep={_trailer(task)}")
    return f"git log --fixed-strings {search} {quoted(str(task.base_branch))} --"


def _trailer(task: Task) -> str:
    return f"Task: {task.key or task.id}"
