"""Reading and finding any host's transcript. `host` is the one that a binding names, if any."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import chain

from os_sdlc.cheap_typing import TYPE_CHECKING
from os_sdlc.errors import Problem
from os_sdlc.hosts import records
from os_sdlc.hosts.host import Host
from os_sdlc.hosts.registry import WITH_HOOKS, host_named
from os_sdlc.hosts.turns import Turn
from os_sdlc.ledger.bindings import Binding

if TYPE_CHECKING:
    from os_sdlc.hosts.parts import Transcripts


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
