"""What an active task waits for, when nobody is at work on it."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from os_sdlc.ledger.connection import Transaction
from os_sdlc.ledger.dependencies import waiting
from os_sdlc.model import Activity, Dispatch, Implementation, Node, Worker
from os_sdlc.model.phrases import implementations_in_words
from os_sdlc.text import timestamp
from os_sdlc.workflow.choices import answer_commands, if_stranded
from os_sdlc.workflow.scheduler import is_paused


class Wait(NamedTuple):
    text: str
    dispatch: Dispatch | None = None
    commands: Sequence[str] = ()
    is_often_brief: bool = False  # as between any two steps

    @property
    def key(self) -> str:
        return f"{self.dispatch.id if self.dispatch else ''} {self.text}"


def waits_of(
    tx: Transaction, task: Implementation, pending: list[Dispatch], nodes: Mapping[str, Node]
) -> Iterator[Wait]:
    if pending:
        yield from filter(None, (_wait_of(tx, each, nodes.get(each.node)) for each in pending))
    elif awaited := waiting(tx, [task]).get(task.id):
        others = implementations_in_words([each.id for each in awaited])
        question, commands = if_stranded(tx.location, task, awaited) or ("", [])
        yield Wait(f"Waiting for {others}. {question}".strip(), commands=commands)
    elif not is_paused(tx, task):
        text = f"Waiting for a runner or an orchestrator to hand out {task.node}."
        yield Wait(text, is_often_brief=True)
    is_held_back = not pending or any(each.resumes_at for each in pending)
    if is_held_back and is_paused(tx, task):
        unpause = tx.location.command("unpause", *([task.id] if task.paused_at else []))
        yield Wait("Paused.", commands=[unpause])


def _wait_of(tx: Transaction, dispatch: Dispatch, node: Node | None) -> Wait | None:
    if dispatch.worker == Worker.PERSON:
        commands = answer_commands(tx.location, dispatch, node) if node else []
        return Wait("Waiting for a person to answer.", dispatch, commands)
    if dispatch.resumes_at:
        return Wait(f"Waiting out a usage limit, until {timestamp(dispatch.resumes_at)}.", dispatch)
    if dispatch.activity == Activity.NEEDS_RESPONSE:
        return Wait("Waiting for a person, at the host's permission prompt.", dispatch)
    if dispatch.unattended:
        run = tx.location.command("run", dispatch.implementation_id)
        return Wait("Nobody is looking at this wait any more.", dispatch, [run])
    if dispatch.activity == Activity.QUEUED:
        return Wait("Waiting for its turn.", dispatch, is_often_brief=True)
    if dispatch.activity == Activity.NOT_STARTED:
        return Wait(f"Waiting for {dispatch.node} to be started.", dispatch, is_often_brief=True)
    return None
