"""Beginning an agent's work on a dispatch."""

import os
from collections.abc import Mapping
from datetime import datetime

from os_sdlc.errors import Problem
from os_sdlc.hosts import identity
from os_sdlc.hosts.marker import DISPATCH
from os_sdlc.ledger import bindings, dispatches, families, implementations
from os_sdlc.ledger.bindings import Binding
from os_sdlc.ledger.connection import Transaction
from os_sdlc.model import Activity, Dispatch, Source, Worker
from os_sdlc.workflow import callers, claims
from os_sdlc.workflow.refusals import wrong_kind
from os_sdlc.worktrees.checking import trouble_with_place

_STOP = "do no work on it, and end your turn"


def start_agent(
    tx: Transaction,
    dispatch_id: int,
    agent_id: str | None,
    transcript: str | None,
    environment: Mapping[str, str],
    now: datetime,
) -> Dispatch | Problem:
    """Claim a dispatch for the calling agent, and note what will let us find its transcript.

    If its directory is lost, the dispatch fails. That is returned, so that it can be committed.
    """
    dispatch = dispatches.lock(tx, dispatch_id)
    if refusal := callers.identify(tx, environment).refusal_to_work_on(dispatch):
        raise refusal
    if dispatch.pending and dispatch.worker != Worker.AGENT:
        raise wrong_kind(tx, dispatch)
    own_id = identity.agent_id(environment)
    launched = environment.get(DISPATCH) == str(dispatch_id)
    identities = [each for each in (agent_id, own_id, launched and claims.RUNNER) if each]
    dispatch = claims.claim(tx, dispatch, identities, Source.AGENT, now)
    if trouble := trouble_with_place(
        families.as_placed(tx, implementations.get(tx, dispatch.implementation_id)), tx.location
    ):
        from os_sdlc.workflow.settling import fail_unstarted

        fail_unstarted(dispatch_id, trouble, tx, now)
        return Problem(trouble.code, f"dispatch {dispatch_id} has failed: {trouble.message}", _STOP)
    claims.set_activity(tx, dispatch, Activity.WORKING, Source.AGENT, now)

    # An id that came from the host, by a variable or a hook, is trusted over --agent-id.
    seen = Binding(
        dispatch_id,
        agent_id=own_id or bindings.get(tx, dispatch_id).agent_id or agent_id,
        transcript=transcript and os.path.abspath(transcript),
    )
    if found := identity.identities(environment):
        host, caller = found[0]
        seen = seen._replace(host=host.name, host_home=host.home(), session_id=caller.session_id)
    claims.bind(tx, dispatch, seen, Source.AGENT, now)
    return dispatch
