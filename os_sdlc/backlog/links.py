"""Checking `after`: each name must lead somewhere, and never back to where it began."""

from collections.abc import Container, Iterator, Mapping, Sequence

from os_sdlc.backlog.entries import is_an_id
from os_sdlc.errors import nearest
from os_sdlc.mapfile.document import Mistakes
from os_sdlc.model.starting import Entry

_MOST_SUGGESTIONS = 10  # each one is compared with every key
_LONGEST_SHOWN = 20


def check_links(
    entries: Sequence[Entry], stored: Container[str] | None, mistakes: Mistakes
) -> None:
    """`stored` holds the ids and keys that the ledger knows; None if only the list counts."""
    by_key = {each.key: each for each in entries}
    spellings = {key.lower(): key for key in by_key}
    named = (link for each in entries for link in each.after or ())
    unknown = [
        (name, line) for name, line in named if name not in by_key and name not in (stored or ())
    ]
    nowhere = "neither in this backlog nor in the ledger"
    if stored is None:
        nowhere = "the key of no task in this list"
    for count, (name, line) in enumerate(unknown):
        if is_an_id(name) and stored is None:
            remedy = "give that task a `key` such as csv-2, and name it by that"
        elif is_an_id(name):
            remedy = "name a task of this backlog by its `key`; a number is an id in the ledger"
        elif count < _MOST_SUGGESTIONS and (meant := nearest(name, spellings)):
            remedy = f"use '{spellings[meant]}'"
        else:
            remedy = f"give a task `key: {name}`, or remove it here"
        mistakes.add(line, f"after names '{name}', which is {nowhere}", remedy)
    links = {each.key: [name for name, _ in each.after] for each in entries if each.after}
    for cycle in _cycles(links):
        shown = [*cycle, cycle[0]]
        if len(shown) > _LONGEST_SHOWN:
            shown[_LONGEST_SHOWN - 2 : -2] = [f"({len(shown) - _LONGEST_SHOWN:,} more)"]
        message = f"a cycle, in which each task waits for the next: {' -> '.join(shown)}"
        mistakes.add(by_key[cycle[0]].line_of("after"), message, "remove one of them from `after`")


def _cycles(links: Mapping[str, Sequence[str]]) -> Iterator[list[str]]:
    """A depth-first walk with a stack of its own, since a chain can be 10,000 long."""
    seen: set[str] = set()
    reported: set[str] = set()
    for first in links:
        path = {} if first in seen else {first: iter(links[first])}
        while path:
            seen.add(last := next(reversed(path)))
            following = next(path[last], None)
            if following is None:
                path.popitem()
            elif following in path and last not in reported:
                keys = list(path)
                yield (cycle := keys[keys.index(following) :])
                reported.update(cycle)
            elif following in links and following not in seen:
                path[following] = iter(links[following])
