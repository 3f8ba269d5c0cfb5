"""Tying a host's agents to dispatches, by evidence only, and keeping each to its own."""

import os
from collections.abc import Sequence
from datetime import datetime

from os_sdlc.errors import Problem
from os_sdlc.hosts.events import (
    Agent,
    AwaitingPermission,
    Backgrounded,
    Calling,
    Launching,
    LaunchRefused,
    Reply,
    Steering,
)
from os_sdlc.hosts.registry import host_named
from os_sdlc.ledger import bindings, dispatches, events, tasks
from os_sdlc.ledger.bindings import Binding
from os_sdlc.ledger.connection import Transaction
from os_sdlc.model import Activity, Dispatch, EventKind, Source, Worker
from os_sdlc.workflow.engine import callers, claims
from os_sdlc.workflow.engine.notifications import alert
from os_sdlc.workflow.engine.refusals import already_claimed, already_settled, wrong_kind
from os_sdlc.workflow.hooks import guards
from os_sdlc.workflow.steering.approval import require_a_person_if_held
from os_sdlc.workflow.steering.control import require_a_person_to_set_going


def dispatch_of(tx: Transaction, agent: Agent, now: datetime) -> Dispatch | None:
    """The agent's dispatch, locked. The agent is bound on the way, if there is evidence."""
    known = bindings.of_agent(tx, agent.id) if agent.id else None
    if not (dispatch_id := _current(tx, known, _evidence(tx, agent))):
        return None
    dispatch = dispatches.lock(tx, dispatch_id)
    if dispatch.pending or not known or known.dispatch_id != dispatch_id:
        seen = Binding(
            dispatch_id,
            host=agent.host,
            host_home=host_named(agent.host).home(),
            session_id=agent.session_id,
            agent_id=agent.id or None,
            transcript=agent.transcript,
        )
        claims.bind(tx, dispatch, seen, Source.HOOK, now)
    return dispatches.get(tx, dispatch_id)


def _current(tx: Transaction, known: Binding | None, named: int | None) -> int | None:
    """An agent may be reused for another dispatch, while its transcript still names its first."""
    if not known:
        return named
    if not named or named == known.dispatch_id or not dispatches.get(tx, named).pending:
        return known.dispatch_id
    is_free = not dispatches.get(tx, known.dispatch_id).pending
    return named if is_free or named > known.dispatch_id else known.dispatch_id


def _evidence(tx: Transaction, agent: Agent) -> int | None:
    """The dispatch that the agent was launched for, unless that is another's."""
    if not (agent.launched_for and dispatches.find(tx, agent.launched_for)):
        return None
    if dispatches.lock(tx, agent.launched_for).worker != Worker.AGENT:
        return None
    binding = bindings.get(tx, agent.launched_for)
    if not agent.id:
        return agent.launched_for if binding.session_id in (None, agent.session_id) else None
    return agent.launched_for if binding.agent_id in (None, agent.id) else None


def reserve(tx: Transaction, event: Launching, now: datetime) -> Reply | None:
    if not dispatches.find(tx, event.dispatch_id):
        return None
    dispatch = dispatches.lock(tx, event.dispatch_id)
    binding = bindings.get(tx, dispatch.id)
    if binding.launch_id == event.launch_id:
        return None
    if not dispatch.pending:
        return _denial(already_settled(tx, dispatch))
    if dispatch.worker != Worker.AGENT:
        return _denial(wrong_kind(tx, dispatch))
    if refusal := _caller(tx, event.caller).refusal_to_work_on(dispatch):
        return _denial(refusal)
    if dispatch.taken(now):
        wait = tx.location.command("next-step", "--wait")
        text = f"Dispatch {dispatch.id} already has an agent. Don't start another; run `{wait}`."
        return Reply(text, refuses=True)
    host, session = event.caller.host, event.caller.session_id
    launch = Binding(dispatch.id, host, host_named(host).home(), session, launch_id=event.launch_id)
    bindings.save(tx, launch._replace(foreground=True))
    dispatches.save_if_pending(tx, dispatch._replace(reserved_until=now + event.reserve_for))
    events.append(tx, dispatch, EventKind.RESERVED, Source.HOOK, now)
    return None


def give_back(tx: Transaction, event: LaunchRefused, now: datetime) -> None:
    if not dispatches.find(tx, event.dispatch_id):
        return
    dispatch = dispatches.lock(tx, event.dispatch_id)
    ours = bindings.get(tx, dispatch.id).launch_id == event.launch_id
    if ours and dispatch.pending and dispatch.started_at is None:
        bindings.save(tx, Binding(dispatch.id))
        dispatches.save_if_pending(tx, dispatch._replace(reserved_until=None))
        events.append(
            tx, dispatch, EventKind.GIVEN_BACK, Source.HOOK, now, "its launch came to nothing"
        )


def note_background(tx: Transaction, event: Backgrounded, now: datetime) -> None:
    if (dispatch := dispatch_of(tx, event.agent, now)) and dispatch.pending:
        bindings.save(tx, bindings.get(tx, dispatch.id)._replace(foreground=False))


def note_life(tx: Transaction, agent: Agent, now: datetime) -> None:
    if not (dispatch := dispatch_of(tx, agent, now)):
        guards.mark_if_launched(tx, agent)
    elif dispatch.may_still_work:
        guards.mark_if_ours(tx, agent)
    elif not dispatch.resumes_at:  # only the runner ends a wait for a usage limit
        claims.set_activity(tx, dispatch, Activity.WORKING, Source.HOOK, now)


def note_prompt(tx: Transaction, event: AwaitingPermission, now: datetime) -> None:
    dispatch = dispatch_of(tx, event.agent, now)
    if dispatch and dispatch.activity == Activity.WORKING and not dispatch.is_supervised:
        bindings.save(
            tx, bindings.get(tx, dispatch.id)._replace(asked_at=now, prompt_unconfirmed=False)
        )
        claims.set_activity(tx, dispatch, Activity.NEEDS_RESPONSE, Source.HOOK, now)
        alert(tx, dispatch.task_id, "needs_response", dispatch, "a permission prompt")


def check_call(tx: Transaction, event: Calling, now: datetime) -> Reply | None:
    agent = event.agent
    own = dispatch_of(tx, agent, now)
    if own and own.id != event.dispatch_id and agent.is_subagent:
        text = (
            f"Your dispatch is {own.id}, so you may not run {event.command} for dispatch "
            f"{event.dispatch_id}. Settle your own if you haven't, and then end your turn."
        )
        return Reply(text, refuses=True)
    wanted = dispatches.find(tx, event.dispatch_id)
    if event.command != "subagent-start" or not wanted or not wanted.pending or not agent.id:
        return None
    if wanted.claimed_by is not None:
        return None  # the command itself will tell whether this is the same worker
    if bindings.get(tx, wanted.id).agent_id not in (None, agent.id):
        return _denial(already_claimed(tx, wanted))
    dispatch_of(tx, agent._replace(launched_for=wanted.id), now)
    return None


def check_steering(tx: Transaction, event: Steering) -> Reply | None:
    caller = _caller(tx, event.agent)
    targets = [each.task_id for id in event.dispatch_ids if (each := dispatches.find(tx, id))]
    if (
        caller.own
        and event.command in ("run", "pause", "unpause")
        and not (event.dispatch_ids or event.task_ids)
    ):
        targets.append(caller.own.task_id)  # it takes every task
    try:
        for id in (*targets, *event.task_ids):
            caller.may_steer(id, event.command)
        if caller.own:  # over MCP, the command itself can't tell an agent from its orchestrator
            _refuse_what_needs_a_person(tx, caller, event, [*targets, *event.task_ids])
    except Problem as refusal:
        return _denial(refusal)
    by_agent = caller.own is not None
    callers.note_who_calls(tx.location, event.agent.session_id, event.command, by_agent=by_agent)
    return None


def _refuse_what_needs_a_person(
    tx: Transaction, caller: callers.Caller, event: Steering, ids: Sequence[int]
) -> None:
    if event.approves:
        caller.require_a_person("approve a task's concerns")
    if event.replaces_a_check:
        caller.require_a_person(callers.REPLACE_A_CHECK)
    if (
        event.command == "start"
        and event.over_mcp
        and not (caller.own and caller.own.is_supervised)
    ):
        caller.require_a_person("start a task through its orchestrator's MCP server")
    for task in filter(None, (tasks.find(tx, id) for id in ids)):
        if event.command in ("answer", "resume"):
            require_a_person_if_held(tx, caller, task, event.command)
        if event.command in ("unpause", "resume"):
            require_a_person_to_set_going(tx, caller, task, event.command)


def _caller(tx: Transaction, agent: Agent) -> callers.Caller:
    return callers.agent_of(tx, callers.own_dispatch(tx, os.environ, agent.id))


def _denial(problem: Problem) -> Reply:
    return Reply(f"os-sdlc: {problem.message}; {problem.remedy}", refuses=True)
