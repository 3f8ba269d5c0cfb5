"""Telling the orchestrator the next step, since its agent may not pass that on."""

from datetime import datetime
from typing import NamedTuple

from os_sdlc.hosts.events import ReadyForNews
from os_sdlc.ledger import bindings, dispatches
from os_sdlc.ledger.connection import Transaction
from os_sdlc.model import Action, Source, TaskState
from os_sdlc.model.phrases import describe
from os_sdlc.model.replies import Step
from os_sdlc.workflow.steps import steps
from os_sdlc.workflow.steps.explain import outcome_line
from os_sdlc.workflow.steps.next_step import family_has_news, hand_out_next


class News(NamedTuple):
    outcomes: list[str]
    steps: list["Step"]

    def text(self) -> str:
        """This may run git, so call it outside a transaction."""
        following = describe(steps.with_work_location(self.steps, "."))
        return f"os-sdlc: {' '.join(self.outcomes)}\n\n{following}".rstrip()


def news_of(tx: Transaction, dispatch_ids: list[int], now: datetime) -> News | None:
    ended = [each for id in dispatch_ids if not (each := dispatches.get(tx, id)).pending]
    if not ended:
        return None
    ids = sorted({each.task_id for each in ended})
    found = hand_out_next(tx, ids, Source.HOOK, now)
    for dispatch in ended:
        if not (binding := bindings.get(tx, dispatch.id)).relayed:
            bindings.save(tx, binding._replace(relayed=True))
    return News([outcome_line(each) for each in ended], found)


def unheard_news(tx: Transaction, event: ReadyForNews, now: datetime) -> News | None:
    """The ends in this session that no hook has relayed yet."""
    unheard = [
        binding.dispatch_id
        for binding in bindings.unrelayed(tx, event.session_id)
        if binding.agent_id not in (None, event.session_id, *event.still_running)
    ]
    news = news_of(tx, unheard, now)
    # A reply at a stop makes the orchestrator go on, so reply only if there is work for it.
    if news and event.stopping and not any(_means_work(tx, step, now) for step in news.steps):
        return None
    return news


def _means_work(tx: Transaction, step: Step, now: datetime) -> bool:
    is_an_ended_child = step["parent_id"] and step["implementation_state"] != TaskState.ACTIVE
    if is_an_ended_child or step["action"] == Action.AWAIT_CHILDREN:
        return family_has_news(tx, step["implementation_id"], now)
    frees_others = step["action"] == Action.COMPLETE and bool(step["dependents"])
    return frees_others or step["action"] in steps.FOR_THE_ORCHESTRATOR
