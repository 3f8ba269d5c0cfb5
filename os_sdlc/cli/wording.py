"""The words that several commands print."""

from __future__ import annotations

from typing import TYPE_CHECKING

from os_sdlc.client import Client
from os_sdlc.model.phrases import describe, outcome_line

if TYPE_CHECKING:
    from os_sdlc.api.replies import Settled, Standing

NOTHING_YET = (
    "Nothing has been started here. Begin with a task, as in: os-sdlc start 'Add a README'"
)


def where_it_stands(standing: Standing) -> str:
    ended = {"complete": "is complete", "failed": "has failed", "cancelled": "is cancelled"}
    words = ended.get(standing["implementation_state"], f"is at {standing['current_node']}")
    return f"Task {standing['implementation_id']} {words}."


def how_to_go_on(client: Client, *standings: Standing) -> str:
    """A line for those that are active, if any is."""
    if not (ids := [each["implementation_id"] for each in standings if each["current_node"]]):
        return ""
    ask, run = client.command("next-step", *ids), client.command("run", *ids)
    return f"\nAn orchestrator goes on with `{ask}`; or run it unattended: {run}"


def outcome_and_next(reply: Settled) -> str:
    return f"{outcome_line(reply)}\n\n{describe(reply['next'])}".rstrip()
