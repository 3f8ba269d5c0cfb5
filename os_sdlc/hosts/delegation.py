"""Finding an agent's own subagents. While they work, it may print and record nothing.

Each host with hooks has a module `delegation`, with `session_named_in` and `subagents`.
"""

from collections.abc import Iterator
from importlib import import_module
from itertools import islice
from types import ModuleType

from os_sdlc.hosts import records
from os_sdlc.hosts.registry import WITH_HOOKS
from os_sdlc.ledger.bindings import Binding

_OPENING_RECORDS = 20


def _readers(host: str | None) -> list[ModuleType]:
    names = [name for name in WITH_HOOKS if host in (None, name)]
    return [import_module(f"os_sdlc.hosts.{name}.delegation") for name in names]


def session_in(log: str, host: str | None) -> str | None:
    """The session that a runner's agent announced as it began."""
    opening = islice(records.forwards(log), _OPENING_RECORDS)
    named = (reader.session_named_in(each) for each in opening for reader in _readers(host))
    return next(filter(None, named), None)


def transcripts_under(agent: Binding, since: float) -> Iterator[str]:
    """Those of its subagents, and of theirs in turn. Any untouched `since` may be left out."""
    for reader in _readers(agent.host):
        found = reader.subagents(agent.transcript, since)
        parents = {agent.agent_id}
        while children := [each for each in found if each.parent_id in parents]:
            found = [each for each in found if each not in children]
            parents = {each.id for each in children}
            yield from (each.transcript for each in children)
