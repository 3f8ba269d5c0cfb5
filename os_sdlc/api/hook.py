"""`hook`. Where there is no ledger it loads next to nothing, since every session pays for it."""

import os
from collections.abc import Callable
from typing import NamedTuple

from os_sdlc.errors import Problem
from os_sdlc.hosts.host import Host
from os_sdlc.hosts.payload import Payload
from os_sdlc.hosts.registry import host_named
from os_sdlc.ledger.location import Location, locate
from os_sdlc.model import Json


class HookReply(NamedTuple):
    output: Json | None = None  # for the host
    complaint: str | None = None  # for the person


def hook(
    name: str, db: str | None, read_payload: Callable[[], bytes], bare_event: str | None
) -> HookReply:
    host = host_named(name)
    try:
        payload = Payload.parse(read_payload())
        location = _ledger_near(host, db, payload.text("cwd") or ".")
    except Problem:
        if not _ledger_near(host, db, "."):
            return HookReply()
        if bare_event:
            usage = "this needs a dispatch id, or a hook payload on stdin"
            raise Problem("bad_payload", usage, "see the ids: os-sdlc status") from None
        raise
    if not location:
        return HookReply()
    from os_sdlc.workflow.hooks.handling import handle

    payload.fields.setdefault("hook_event_name", bare_event)
    output, warning = handle(host, payload, location)
    return HookReply(output, None if bare_event else warning)


def _ledger_near(host: Host, db: str | None, directory: str) -> Location | None:
    # An agent may have left the project for an implementation's own directory.
    places = filter(None, (directory, os.environ.get(host.project_variable or "")))
    return next((found for place in places if (found := locate(db, place)).exists()), None)
