"""Handling one hook payload in a repository that has a ledger."""

import os
from contextlib import suppress

from os_sdlc.hosts.common import output_for
from os_sdlc.hosts.events import Event
from os_sdlc.hosts.payload import Payload
from os_sdlc.ledger.connection import connect
from os_sdlc.ledger.location import Location
from os_sdlc.model import Json
from os_sdlc.workflow.hooks.reactions import react
from os_sdlc.workflow.sweep import swept


def handle(host: str, payload: Payload, location: Location) -> Json | None:
    """Return what to print, if anything."""
    name = payload.text("hook_event_name")
    happened = _events_in(host, name, payload)
    with connect(location) as ledger:
        reply = react(ledger, happened, swept(ledger))
    _note_firing(location, host, name)
    if reply and host == "codex" and name == "Stop":
        reply = reply._replace(refuses=True)  # Codex reads nothing else from a stop hook
    return output_for(name, reply) if reply else None


def _events_in(host: str, name: str, payload: Payload) -> list[Event]:
    if host == "codex":
        from os_sdlc.hosts.codex.hooks import events_in
    else:
        from os_sdlc.hosts.claude.hooks import events_in
    return events_in(name, payload)


def _note_firing(location: Location, host: str, name: str) -> None:
    # For `doctor`. A file's time costs no commit, and is as local as the hooks are.
    if name.isascii() and name.isalpha():
        with suppress(OSError), open(f"{location.subfolder('hooks')}/{host}.{name}", "w"):
            pass


def seen_firing(location: Location, host: str) -> dict[str, float]:
    """When each of the host's events last fired."""
    with suppress(FileNotFoundError), os.scandir(f"{location.folder}/hooks") as entries:
        named = ((entry.name.partition("."), entry) for entry in entries)
        return {name: entry.stat().st_mtime for (owner, _, name), entry in named if owner == host}
    return {}
