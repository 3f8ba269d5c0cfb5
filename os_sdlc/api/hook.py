"""`hook`. Where there is no ledger it loads next to nothing, since every session pays for it."""

import os
from collections.abc import Callable
from typing import NamedTuple

from os_sdlc.errors import Problem
from os_sdlc.hosts.payload import Payload
from os_sdlc.ledger.location import Location, locate
from os_sdlc.model import Json

_UPGRADE = "the payload has no background_tasks, so gates can't be guarded: upgrade Claude Code"


class HookReply(NamedTuple):
    output: Json | None = None  # for the host
    complaint: str | None = None  # for the person


def hook(
    host: str, db: str | None, read_payload: Callable[[], bytes], bare_event: str | None
) -> HookReply:
    try:
        payload = Payload.parse(read_payload())
        location = _ledger_near(db, payload.text("cwd") or ".")
    except Problem:
        if not _ledger_near(db, "."):
            return HookReply()
        if bare_event:
            usage = "this needs a dispatch id, or a hook payload on stdin"
            raise Problem("bad_payload", usage, "see the ids: os-sdlc status") from None
        raise
    if not location:
        return HookReply()
    from os_sdlc.hosts.hook import handle

    event = payload.fields.setdefault("hook_event_name", bare_event)
    output = handle(host, payload, location)
    guarded = host == "claude" and event in ("Stop", "SubagentStop") and not bare_event
    unguardable = guarded and payload.fields.get("background_tasks") is None
    return HookReply(output, _UPGRADE if unguardable else None)


def _ledger_near(db: str | None, directory: str) -> Location | None:
    # An agent may have left the project for an implementation's own directory.
    places = filter(None, (directory, os.environ.get("CLAUDE_PROJECT_DIR")))
    return next((found for place in places if (found := locate(db, place)).exists()), None)
