"""A branch and a git worktree of its own for an implementation."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta

from os_sdlc.errors import Problem
from os_sdlc.ledger import bindings, dispatches, events, gates, implementations
from os_sdlc.ledger.connection import Ledger, Transaction
from os_sdlc.ledger.location import Location
from os_sdlc.model import Dispatch, Implementation, Kind, Source
from os_sdlc.system.git import git, inspect
from os_sdlc.system.locks import is_held
from os_sdlc.text import quoted
from os_sdlc.transcripts.probe import probe
from os_sdlc.transcripts.turns import TurnState
from os_sdlc.workflow.machines import require_here
from os_sdlc.workflow.steps import may_still_work

# A killed agent's turn never ends, so one that has been silent this long counts as gone.
_SILENCE = timedelta(minutes=10)


@contextmanager
def drafted(location: Location, checkout: str) -> Iterator[str]:
    """A worktree at HEAD that has no id yet: checking out is too slow to do under the lock."""
    if not inspect(checkout).commit:
        message = f"--worktree needs a git repository with a commit, and {checkout} is not one"
        raise Problem("no_commit", message, "commit something first, or leave out --worktree")
    draft = os.path.join(location.subfolder("worktrees"), f"draft-{os.urandom(4).hex()}")
    git(checkout, "worktree", "add", "--quiet", "--detach", draft, "HEAD")
    try:
        yield draft
    finally:
        if os.path.exists(draft):
            with suppress(Problem):
                git(checkout, "worktree", "remove", "--force", draft)


def adopt(tx: Transaction, implementation: Implementation, draft: str) -> Implementation:
    words = re.findall(r"[a-z0-9]+", implementation.task[:200].lower())
    branch = "-".join([f"os-sdlc/{implementation.id}", *words[:5]])[:50].rstrip("-")
    directory = os.path.join(os.path.dirname(draft), str(implementation.id))
    # An earlier ledger may have used this id.
    if git(draft, "branch", "--list", branch):
        branch += f"-{draft[-4:]}"
    if os.path.exists(directory):
        directory += f"-{draft[-4:]}"
    git(draft, "branch", branch)
    git(draft, "symbolic-ref", "HEAD", f"refs/heads/{branch}")
    git(draft, "worktree", "move", draft, directory)
    implementations.relocate(tx, implementation.id, directory, branch)
    return implementations.get(tx, implementation.id)


def restore(implementation: Implementation, location: Location) -> None:
    """Make a released worktree again, from its branch."""
    here = location.is_home_of(implementation)
    if here and implementation.branch and not os.path.exists(implementation.directory):
        directory = implementation.directory
        with suppress(Problem):  # git still lists a worktree that was deleted by hand
            git(location.root, "worktree", "remove", directory)
        git(location.root, "worktree", "add", "--quiet", directory, implementation.branch)


def release(ledger: Ledger, named: list[Implementation], now: datetime) -> list[Implementation]:
    """Remove the worktrees, unless any must stay, and keep the branches. Return those removed."""
    with ledger.reading() as tx:
        for implementation in named:
            require_here(tx, implementation)
        present = [each for each in named if each.branch and os.path.exists(each.directory)]
        for implementation in present:
            _refuse_if_in_use(tx, implementation, now)
    for implementation in present:
        _refuse_if_unsaved(implementation)
    for implementation in present:
        git(implementation.directory, "worktree", "remove", implementation.directory)
        with ledger.transaction() as tx:
            events.append(tx, implementation, "released", Source.PERSON, now)
    return present


def commit_command(implementation_id: int, directory: str) -> str:
    there = f"git -C {quoted(directory)}"
    return f"{there} add -A && {there} commit -m 'Implementation {implementation_id}'"


def _refuse_if_unsaved(implementation: Implementation) -> None:
    directory = implementation.directory
    checkout = inspect(directory)
    if checkout.dirty is not False:
        remedy = commit_command(implementation.id, directory)
        raise Problem("uncommitted_work", f"{directory} has uncommitted work", remedy)
    if not checkout.branch and not git(directory, "for-each-ref", "--contains", "HEAD"):
        remedy = f"git -C {quoted(directory)} switch -c {implementation.branch}-detached"
        raise Problem("uncommitted_work", f"{directory} has commits on no branch", remedy)


def _refuse_if_in_use(tx: Transaction, implementation: Implementation, now: datetime) -> None:
    command, directory = tx.location.command, implementation.directory
    for other in implementations.active_here(tx):
        if (other.directory + os.sep).startswith(directory + os.sep):
            message = f"implementation {other.id} is still active in {directory}"
            raise Problem("in_use", message, f"wait for it, or: {command('cancel', other.id)}")
    for gate in gates.unended_here(tx):
        if gate.checkout == directory and is_held(gate.lock_path):
            message = f"gate {gate.id} still runs in {directory}"
            raise Problem("in_use", message, command("gate", "--wait", gate.id))
    for dispatch in dispatches.history(tx, implementation.id):
        if dispatch.kind == Kind.AGENT and dispatch.lock_path and is_held(dispatch.lock_path):
            message = f"the agent of dispatch {dispatch.id} still runs in {directory}"
            raise Problem("in_use", message, "give its runner a moment, and run this again")
        if _is_still_heard(tx, dispatch, now):
            message = f"the agent of dispatch {dispatch.id} may still run in {directory}"
            raise Problem(
                "in_use",
                message,
                "stop that agent in its host, or wait until it has been silent for 10 minutes",
            )


def _is_still_heard(tx: Transaction, dispatch: Dispatch, now: datetime) -> bool:
    """Whether an orchestrator's agent, which we can't stop, works on after it was cut off."""
    if dispatch.lock_path or not may_still_work(dispatch):
        return False
    turn = probe(bindings.get(tx, dispatch.id).transcript or "")
    return turn.state == TurnState.IN_PROGRESS and now - (turn.at or now) < _SILENCE
