"""Handling one hook payload in a repository that has a ledger."""

from os_sdlc.hosts.firings import note_firing
from os_sdlc.hosts.host import Host
from os_sdlc.hosts.payload import Payload
from os_sdlc.hosts.registry import blaming, lacks
from os_sdlc.ledger.connection import connect
from os_sdlc.ledger.location import Location
from os_sdlc.model import Json
from os_sdlc.workflow.hooks.reactions import react
from os_sdlc.workflow.sweep import swept


def handle(host: Host, payload: Payload, location: Location) -> tuple[Json | None, str | None]:
    """Return what to print for the host, and a warning for the person."""
    name = payload.text("hook_event_name")
    with blaming(host.name):
        if not (hooks := host.hooks):
            raise lacks(host, "hooks")
        happened, warning = hooks.events_in(name, payload), hooks.warning(name, payload)
    with connect(location) as ledger:
        reply = react(ledger, happened, swept(ledger))
    note_firing(location, host.name, name)
    with blaming(host.name):
        return hooks.output_for(name, reply) if reply else None, warning
