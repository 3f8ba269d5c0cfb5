"""The one place that decides what a hook's event means, whichever host it came from."""

from collections.abc import Sequence
from datetime import datetime

from os_sdlc.cheap_typing import TYPE_CHECKING, assert_never
from os_sdlc.hosts import events
from os_sdlc.hosts.events import Event, Reply
from os_sdlc.ledger.connection import Ledger, Transaction
from os_sdlc.workflow.hooks import binding, endings, fencing, tool_calls

if TYPE_CHECKING:
    from os_sdlc.workflow.hooks.relay import News


def react(ledger: Ledger, happened: Sequence[Event], now: datetime) -> Reply | None:
    """Apply the events in order, up to the first refusal."""
    context = []
    for event in happened:
        if isinstance(event, events.ReadyForNews):
            # Apart from the relay: each locks implementations, and one transaction that did both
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


def _apply(tx: Transaction, event: Event, now: datetime) -> "Reply | News | None":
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
            return fencing.check_tool(tx, event)
        case events.UsedTool():
            return tool_calls.give_notes(tx, event.agent, now)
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
                from os_sdlc.workflow.hooks.relay import news_of

                return news_of(tx, [dispatch.id], now)
        case events.SessionOver():
            endings.end_session(tx, event, now)
        case events.SessionLeft():
            endings.leave_session(tx, event.session_id)
        case events.ReadyForNews():
            from os_sdlc.workflow.hooks.relay import unheard_news

            return unheard_news(tx, event, now)
        case _:
            assert_never(event)
    return None
