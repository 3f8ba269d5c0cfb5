"""Handling one hook payload: the one place that decides what an event means, on any host."""

from collections.abc import Sequence
from datetime import datetime
from typing import assert_never

from os_sdlc.hosts import events
from os_sdlc.hosts.events import Event, Reply
from os_sdlc.hosts.hook_payload import Payload
from os_sdlc.hosts.hook_precheck import note_firing
from os_sdlc.hosts.registry import blaming, host_named, lacks
from os_sdlc.ledger.connection import Ledger, Transaction, connect
from os_sdlc.ledger.location import Location
from os_sdlc.model import Json
from os_sdlc.workflow.hooks import binding, endings, guards
from os_sdlc.workflow.hooks.relay import News, news_of, unheard_news
from os_sdlc.workflow.sweep.sweep import swept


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
                return news_of(tx, [dispatch.id], now)
        case events.SessionOver():
            endings.end_session(tx, event, now)
        case events.SessionLeft():
            endings.leave_session(tx, event.session_id)
        case events.ReadyForNews():
            return unheard_news(tx, event, now)
        case _:
            assert_never(event)
    return None
