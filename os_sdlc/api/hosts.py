"""A call of a host's hook. It needs no Client, since most calls have nothing to do."""

import os
from collections.abc import Callable

from os_sdlc import hosts
from os_sdlc.errors import Problem, WrongUsage
from os_sdlc.hosts import DISPATCH, hook_payload
from os_sdlc.hosts.hook_payload import Payload, note_firing
from os_sdlc.ledger.location import Location, is_marked, locate


def require_known(name: str) -> None:
    from os_sdlc.hosts import registry

    if not registry.is_known(name):
        unknown = registry.unknown(name)
        raise WrongUsage(f"{unknown.message}; {unknown.remedy}.")


def hook(
    name: str, db: str | None, read_payload: Callable[[], bytes], bare_event: str | None
) -> tuple[dict[str, object] | None, str | None]:
    """Return what to print for the host, and a complaint for the person."""
    # An agent may have left the project for a task's own directory.
    project = os.environ.get(_project_variable(name) or "")
    try:
        payload = Payload.parse(read_payload())
        nearby = _ledgers_near(db, payload.text("cwd") or ".", project)
    except Problem:
        if not _ledgers_near(db, ".", project):
            return None, None
        if bare_event:
            usage = "this needs a dispatch id, or a hook payload on stdin"
            raise Problem("bad_payload", usage, "see the ids: os-sdlc status") from None
        raise
    if not nearby:
        return None, None
    if (caller := hook_payload.caller_of_plain_tool(name, payload)) and not _may_be_ours(
        caller, nearby
    ):
        note_firing(nearby[0], name, payload.text("hook_event_name"))
        return None, None
    from os_sdlc.workflow.hooks.handle import handle

    payload.fields.setdefault("hook_event_name", bare_event)
    output, warning = handle(name, payload, nearby[0])
    return output, None if bare_event else warning


def _project_variable(host: str) -> str | None:
    if host in hosts.WITH_HOOKS:
        return hook_payload.project_variable(host)
    from os_sdlc.hosts.registry import host_named

    return host_named(host).project_variable


def _ledgers_near(db: str | None, *places: str | None) -> list[Location]:
    found = (locate(db, place) for place in dict.fromkeys(places) if place)
    return [location for location in found if location.exists()]


def _may_be_ours(agent_id: str, nearby: list[Location]) -> bool:
    return DISPATCH in os.environ or any(is_marked(each, agent_id) for each in nearby)
