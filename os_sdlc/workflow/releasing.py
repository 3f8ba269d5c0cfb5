"""Releasing worktrees: all of them, or none if any is in use or holds unsaved work."""

import os
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

from os_sdlc.errors import Problem
from os_sdlc.hosts.transcripts import probe
from os_sdlc.hosts.turns import TurnState
from os_sdlc.ledger import bindings, dispatches, events, gates, implementations, loose_ends
from os_sdlc.ledger.connection import Ledger, Transaction
from os_sdlc.model import Dispatch, Implementation, ImplementationState, Source, Worker
from os_sdlc.system.checkouts import git_folder, is_within
from os_sdlc.system.locks import is_held
from os_sdlc.text import quoted
from os_sdlc.workflow.machines import require_here
from os_sdlc.worktrees.checking import is_connected, is_planned
from os_sdlc.worktrees.removing import remove
from os_sdlc.worktrees.unsaved import unsaved_work

IN_USE, UNSAVED = "in_use", "uncommitted_work"
# A killed agent's turn never ends, so one that has been silent this long counts as gone.
_SILENCE = timedelta(minutes=10)


class Obstacle(NamedTuple):
    implementation_id: int
    code: str
    message: str
    remedy: str


class NotReleased(Problem):
    def __init__(self, obstacles: list[Obstacle], force_command: str) -> None:
        in_use = any(each.code == IN_USE for each in obstacles)
        self.obstacles = obstacles
        self._or_else = "" if in_use else f"\nOr discard that work: {force_command}"
        super().__init__(
            IN_USE if in_use else UNSAVED,
            "nothing was released: " + "; ".join(each.message for each in obstacles),
            "\n".join(dict.fromkeys(each.remedy for each in obstacles)),
        )

    def __str__(self) -> str:
        lines = (f"\n{each.message}\n  fix: {each.remedy}" for each in self.obstacles)
        return f"nothing was released:{''.join(lines)}{self._or_else}"

    def as_json(self) -> dict[str, object]:
        return {**super().as_json(), "obstacles": [each._asdict() for each in self.obstacles]}


def release(
    ledger: Ledger, named: list[Implementation], source: Source, now: datetime, *, force: bool
) -> dict[int, list[str]]:
    """Remove the worktrees, and keep the branches. For each one removed, say what was discarded."""
    with ledger.reading() as tx:
        for each in named:
            require_here(tx, each)
        made = (each for each in named if not is_planned(each))
        present = [(each, top) for each in made if (top := each.worktree) and os.path.exists(top)]
        obstacles = [found for each, top in present for found in _in_use(tx, each, top, now)]
    unsaved = {each.id: list(_unsaved(each, top)) for each, top in present}
    if not force:
        obstacles += [found for own in unsaved.values() for found in own]
    if obstacles:
        ids = [each.id for each in named]
        raise NotReleased(obstacles, ledger.location.command("release", *ids, "--force"))
    discarded = {id: [each.message for each in own] for id, own in unsaved.items()}
    for each, _ in present:
        detail = "; ".join(f"discarded: {message}" for message in discarded[each.id])
        take_away(ledger, each, source, now, detail)
    return discarded


def obstacles_to(ledger: Ledger, implementation: Implementation, now: datetime) -> list[Obstacle]:
    worktree = str(implementation.worktree)
    with ledger.reading() as tx:
        in_use = list(_in_use(tx, implementation, worktree, now))
    return [*in_use, *_unsaved(implementation, worktree)]


def take_away(
    ledger: Ledger, implementation: Implementation, source: Source, now: datetime, detail: str = ""
) -> None:
    worktree = str(implementation.worktree)
    remove(worktree, connected=is_connected(worktree, implementation.repository))
    with ledger.transaction() as tx:
        if implementation.state == ImplementationState.COMPLETE:
            loose_ends.drop(tx, implementation.id)
        events.append(tx, implementation, "released", source, now, detail)


def _unsaved(implementation: Implementation, worktree: str) -> Iterator[Obstacle]:
    if not is_connected(worktree, implementation.repository):
        message = f"{worktree} is no longer a git worktree, so its files may be unsaved"
        aside = f"mv {quoted(worktree)} {quoted(f'{worktree}.lost')}"
        yield Obstacle(implementation.id, UNSAVED, message, aside)
        return
    for found in unsaved_work(worktree, implementation.id):
        yield Obstacle(implementation.id, UNSAVED, *found)


def _in_use(
    tx: Transaction, implementation: Implementation, worktree: str, now: datetime
) -> Iterator[Obstacle]:
    def obstacle(message: str, remedy: str) -> Obstacle:
        return Obstacle(implementation.id, IN_USE, f"{message} in {worktree}", remedy)

    command = tx.location.command
    for other in implementations.active_here(tx):
        if is_within(other.directory, worktree):
            remedy = f"wait for it, or: {command('cancel', other.id)}"
            yield obstacle(f"implementation {other.id} is still active", remedy)
    for gate in gates.unended_here(tx):
        if is_within(gate.checkout, worktree) and is_held(gate.lock_path):
            yield obstacle(f"gate {gate.id} still runs", command("gate", "--wait", gate.id))
    for dispatch in dispatches.history(tx, implementation.id):
        if dispatch.worker == Worker.AGENT and dispatch.lock_path and is_held(dispatch.lock_path):
            remedy = "give its runner a moment, and run this again"
            yield obstacle(f"the agent of dispatch {dispatch.id} still runs", remedy)
        elif _transcript_shows_work(tx, dispatch, now):
            remedy = "stop that agent in its host, or wait until it has been silent for 10 minutes"
            yield obstacle(f"the agent of dispatch {dispatch.id} may still run", remedy)
    if os.path.exists(os.path.join(git_folder(worktree), "locked")):
        remedy = f"git -C {quoted(worktree)} worktree unlock ."
        yield obstacle("someone ran `git worktree lock`", remedy)


def _transcript_shows_work(tx: Transaction, dispatch: Dispatch, now: datetime) -> bool:
    """Whether an orchestrator's agent, which we can't stop, works past its dispatch's end."""
    if dispatch.lock_path or not dispatch.may_still_work:
        return False
    turn = probe(bindings.get(tx, dispatch.id).transcript or "")
    return turn.state == TurnState.IN_PROGRESS and now - (turn.at or now) < _SILENCE
