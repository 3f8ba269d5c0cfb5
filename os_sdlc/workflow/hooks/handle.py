"""Handling one hook payload: the one place that decides what an event means, on any host."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple, assert_never

from os_sdlc.hosts import events
from os_sdlc.hosts.events import Event, Reply
from os_sdlc.hosts.hook_payload import Payload, note_firing
from os_sdlc.hosts.registry import blaming, host_named, lacks
from os_sdlc.ledger import bindings, dispatches
from os_sdlc.ledger.connection import Ledger, Transaction, connect
from os_sdlc.ledger.location import Location
from os_sdlc.model import Action, Json, Source, TaskState
from os_sdlc.model.phrases import describe
from os_sdlc.model.replies import Step
from os_sdlc.workflow.hooks import binding, endings, guards
from os_sdlc.workflow.steps import steps
from os_sdlc.workflow.steps.explain import outcome_line
from os_sdlc.workflow.steps.next_step import family_has_news, hand_out_next
from os_sdlc.workflow.sweep.sweep import swept


class News(NamedTuple):
    """The next step, for the orchestrator, since its agent may not pass that on."""

    outcomes: list[str]
    steps: list[Step]

    def text(self) -> str:
        """This may run git, so call it outside a transaction."""
        following = describe(steps.with_work_location(self.steps, "."))
        return f"os-sdlc: {' '.join(self.outcomes)}\n\n{following}".rstrip()


def handle(host_name: str, payload: Payload, location: Location) -> tuple[Json | None, str | None]:
    """Return what to print for the host, and a warning for the person."""
    host, name = host_named(host_name), payload.text("hook_event_name")
    with blaming(host.name):
        if not (hooks := host.hooks):
            raise lacks(host, "hooks")
        happened, warning = hooks.events_in(name, payload), hooks.warning(name, payload)
    with connect(location) as ledger:
        reply = react(ledger, happened, swept(ledger))
    note_firing(location, host.name, name)
    with blaming(host.name):
        return hooks.output_for(name, reply) if reply else None, warning


def react(ledger: Ledger, happened: Sequence[Event], now: datetime) -> Reply | None:
    """Apply the events in order, up to the first refusal."""
    context = []
    for event in happened:
        if isinstance(event, events.ReadyForNews):
            # Apart from the relay: each locks tasks, and one transaction that did both
            # would take them out of order, and deadlock on PostgreSQL.
            with ledger.transaction() as tx:
                endings.end_broken_turns(tx, event.session_id, now)
        with ledger.transaction() as tx:
            result = _apply(tx, event, now)
        if isinstance(result, Reply):
            if result.refuses:
                return result
            context.append(result.text)
        elif result:
            context.append(result.text())
    return Reply("\n\n".join(context)) if context else None


def _apply(tx: Transaction, event: Event, now: datetime) -> Reply | News | None:
    match event:
        case events.Launching():
            return binding.reserve(tx, event, now)
        case events.LaunchRefused():
            binding.give_back(tx, event, now)
        case events.Backgrounded():
            binding.note_background(tx, event, now)
        case events.Alive():
            binding.note_life(tx, event.agent, now)
        case events.UsingTool():
            return guards.check_tool(tx, event)
        case events.UsedTool():
            return guards.give_notes(tx, event.agent, now)
        case events.Calling():
            return binding.check_call(tx, event, now)
        case events.Steering():
            return binding.check_steering(tx, event)
        case events.AwaitingPermission():
            binding.note_prompt(tx, event, now)
        case events.Stopping():
            return endings.stop(tx, event, now)
        case events.Ended():
            if (dispatch := endings.end(tx, event, now)) and event.orchestrator_hears:
                return _news_of(tx, [dispatch.id], now)
        case events.SessionOver():
            endings.end_session(tx, event, now)
        case events.SessionLeft():
            endings.leave_session(tx, event.session_id)
        case events.ReadyForNews():
            return _unheard_news(tx, event, now)
        case _:
            assert_never(event)
    return None


def _news_of(tx: Transaction, dispatch_ids: list[int], now: datetime) -> News | None:
    ended = [each for id in dispatch_ids if not (each := dispatches.get(tx, id)).pending]
    if not ended:
        return None
    ids = sorted({each.task_id for each in ended})
    found = hand_out_next(tx, ids, Source.HOOK, now)
    for dispatch in ended:
        if not (binding := bindings.get(tx, dispatch.id)).relayed:
            bindings.save(tx, binding._replace(relayed=True))
    return News([outcome_line(each) for each in ended], found)


def _unheard_news(tx: Transaction, event: events.ReadyForNews, now: datetime) -> News | None:
    """The ends in this session that no hook has relayed yet."""
    unheard = [
        binding.dispatch_id
        for binding in bindings.unrelayed(tx, event.session_id)
        if binding.agent_id not in (None, event.session_id, *event.still_running)
    ]
    news = _news_of(tx, unheard, now)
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
