"""Telling a person, through their own OS_SDLC_NOTIFY command.

A process that lacks the command, or is in a sandbox, leaves the news for the next that can tell it.
"""

import json
import os
from contextlib import suppress
from datetime import datetime, timedelta

from os_sdlc.errors import Problem
from os_sdlc.hosts.registry import with_hooks
from os_sdlc.ledger import dispatches, notifications, tasks
from os_sdlc.ledger.connection import Ledger, Transaction
from os_sdlc.ledger.families import is_awaited
from os_sdlc.ledger.notifications import Notification
from os_sdlc.model import (
    NOTIFY_VARIABLE,
    PASS,
    Activity,
    Dispatch,
    State,
    Task,
    TaskState,
)
from os_sdlc.workflow.engine.callers import identifying_variables
from os_sdlc.workflow.engine.refusals import warn_and_go_on
from os_sdlc.workflow.steps.explain import open_questions, why

_KEPT_FOR = timedelta(days=7)  # older news is dropped, and a listener not seen since has gone
_LISTENER_NOTED_EVERY = timedelta(days=1)


def alert(
    tx: Transaction,
    task_id: int,
    event: str,
    waiting: Dispatch | None = None,
    detail: str | None = None,
) -> None:
    """Announce that it has finished, or that `waiting` needs a person."""
    task = tasks.get(tx, task_id)
    if not waiting and _its_parent_tells(tx, task):
        return
    at = waiting.created_at if waiting else task.finished_at or task.created_at
    news = Notification(task.id, event, waiting.id if waiting else None, detail, at)
    if command := _usable_command():
        _announce(tx, command, news)
    elif os.environ.get(NOTIFY_VARIABLE) or _had_a_listener(tx, at - _KEPT_FOR):
        notifications.add(tx, news)


def deliver_waiting_alerts(ledger: Ledger, now: datetime) -> None:
    """Announce what others have left."""
    if not (command := _usable_command()):
        return
    with suppress(Problem):  # the news stays in the ledger, and our caller's work is done
        with ledger.reading() as tx:
            is_noted = _had_a_listener(tx, now - _LISTENER_NOTED_EVERY)
            if is_noted and not notifications.any_wait(tx):
                return
        with ledger.transaction() as tx:
            notifications.note_listener(tx, now)
            taken = notifications.take_all(tx)
            # A task that failed, was resumed and failed again is one piece of news.
            latest = {(each.task_id, each.dispatch_id): each for each in taken}
            for news in latest.values():
                with warn_and_go_on(ledger, news.task_id):
                    if _still_holds(tx, news, now):
                        _announce(tx, command, news)


def _usable_command() -> str | None:
    command = os.environ.get(NOTIFY_VARIABLE)
    return (
        command if command and not any(host.is_sandboxing_us() for host in with_hooks()) else None
    )


def _had_a_listener(tx: Transaction, since: datetime) -> bool:
    seen_at = notifications.listener_seen_at(tx)
    return seen_at is not None and seen_at > since


def _still_holds(tx: Transaction, news: Notification, now: datetime) -> bool:
    if news.created_at < now - _KEPT_FOR:
        return False
    if news.dispatch_id:
        waiting = dispatches.get(tx, news.dispatch_id)
        if waiting.asked:
            return waiting in open_questions(tx, tasks.get(tx, news.task_id))
        return waiting.activity == Activity.NEEDS_RESPONSE or waiting.awaits_people
    task = tasks.get(tx, news.task_id)
    return task.finished_at == news.created_at and not _its_parent_tells(tx, task)


def _its_parent_tells(tx: Transaction, ended: Task) -> bool:
    """A child's end is news by itself only if it failed while its parent waits on, or is late."""
    if not (ended.parent_dispatch_id and ended.finished_at):
        return False
    if joined_at := dispatches.get(tx, ended.parent_dispatch_id).settled_at:
        return joined_at >= ended.finished_at
    return ended.state == TaskState.COMPLETE or not is_awaited(tx, ended)


def _announce(tx: Transaction, command: str, news: Notification) -> None:
    """Run the command once this transaction commits; so only the winner of a race runs it."""
    task = tasks.get(tx, news.task_id)
    latest = dispatches.of_latest_visits(tx, [task.id])
    waiting = news.dispatch_id and dispatches.get(tx, news.dispatch_id)
    dispatch = waiting or max(latest, key=_severity)
    payload = {
        "event": news.event,
        "implementation_id": task.id,
        "implementation_state": task.state,
        "parent_id": task.parent_id,
        "task": task.text,
        "map": task.map_name,
        "key": task.key,
        "repository": task.repository,
        "directory": task.directory,
        "base": task.base,
        "landed_commit": task.landed_commit,
        "pull_request": task.pull_request,
        "node": dispatch.node,
        "dispatch_id": dispatch.id,
        "verdict": dispatch.verdict,
        "reason": dispatch.reason,
        "cause": dispatch.cause,
        "detail": news.detail or dispatch.detail,
        "why": why(tx, task, latest),
    }
    tx.after_commit.append(lambda: _launch(command, json.dumps(payload), tx))


def _severity(dispatch: Dispatch) -> tuple[bool, bool, int]:
    return dispatch.state == State.FAILED, dispatch.verdict != PASS, dispatch.id


def _launch(command: str, payload: str, tx: Transaction) -> None:
    from os_sdlc.system.descendants import MARKS_VARIABLE
    from os_sdlc.system.processes import start_detached

    # The command is the person's, even if an agent made the change, and must outlive that agent.
    agents = (*identifying_variables(), MARKS_VARIABLE)
    environment = {name: value for name, value in os.environ.items() if name not in agents}
    try:
        log = os.path.join(tx.location.subfolder("logs"), "notify.log")
        start_detached(command, environment, f"{payload}\n".encode(), log)
    except OSError as error:
        tx.warn(f"OS_SDLC_NOTIFY did not start: {error}")
