"""Reading and finding any host's transcripts, and those of an agent's own subagents.

`host` is the one that a binding names, if any. While its subagents work, an agent may print and
record nothing.

Each host with hooks has a module `transcripts`, with `session_named_in` and `subagents`.
"""

from collections.abc import Iterator
from contextlib import suppress
from importlib import import_module
from itertools import chain, islice
from types import ModuleType

from os_sdlc.errors import Problem
from os_sdlc.hosts import WITH_HOOKS, records
from os_sdlc.hosts.protocol import Host, Transcripts
from os_sdlc.hosts.records import Turn
from os_sdlc.hosts.registry import host_named
from os_sdlc.ledger.bindings import Binding

_OPENING_RECORDS = 20


def _readers(*names: str | None) -> Iterator[tuple[Host, "Transcripts"]]:
    """The named hosts that keep transcripts; with no name, the built-in ones."""
    for name in list(filter(None, names)) or WITH_HOOKS:
        with suppress(Problem):  # with its plug-in gone, the deadline still ends the dispatch
            if reader := (host := host_named(name)).transcripts:
                yield host, reader


def probe(path: str, host: str | None = None) -> Turn:
    """The state of the last turn. Whatever can't be read is `unknown`, and never `complete`."""
    newest_first = records.backwards(path)
    passed = []
    for record in newest_first:
        passed.append(record)
        for owner, reader in _readers(*dict.fromkeys([host, *WITH_HOOKS])):
            if reader.owns(record):
                return reader.last_turn(chain(passed, newest_first), path)._replace(host=owner.name)
    return Turn()


def find(binding: Binding, since: float) -> tuple[str, str] | None:
    """The transcript's path, and its agent's id."""
    found = (
        reader.find(binding, binding.host_home or host.home() or "", since)
        for host, reader in _readers(binding.host)
    )
    return next(filter(None, found), None)


def may_have_moved(path: str, host: str | None) -> bool:
    return any(reader.may_have_moved(path) for _, reader in _readers(host))


def was_cut_off(path: str, host: str | None) -> bool:
    return any(reader.was_cut_off(path) for _, reader in _readers(host))


def will_be_woken(path: str, host: str | None) -> bool:
    return any(reader.will_be_woken(path) for _, reader in _readers(host))


def _subagent_readers(host: str | None) -> list[ModuleType]:
    names = [name for name in WITH_HOOKS if host in (None, name)]
    return [import_module(f"os_sdlc.hosts.{name}.transcripts") for name in names]


def session_in(log: str, host: str | None) -> str | None:
    """The session that a runner's agent announced as it began."""
    opening = islice(records.forwards(log), _OPENING_RECORDS)
    named = (
        reader.session_named_in(each) for each in opening for reader in _subagent_readers(host)
    )
    return next(filter(None, named), None)


def transcripts_under(agent: Binding, since: float) -> Iterator[str]:
    """Those of its subagents, and of theirs in turn. Any untouched `since` may be left out."""
    for reader in _subagent_readers(agent.host):
        found = reader.subagents(agent.transcript, since)
        parents = {agent.agent_id}
        while children := [each for each in found if each.parent_id in parents]:
            found = [each for each in found if each not in children]
            parents = {each.id for each in children}
            yield from (each.transcript for each in children)
