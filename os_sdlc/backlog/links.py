"""What each task waits for: each name must lead somewhere, and never back to where it began."""

from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from itertools import pairwise

from os_sdlc.backlog.entries import (
    BLOCKED,
    Listing,
    cases_of,
    former_keys,
    is_an_id,
    key_from,
    title_of,
)
from os_sdlc.errors import nearest
from os_sdlc.mapfile.document import Mistakes
from os_sdlc.model.starting import Blocker, Entry
from os_sdlc.text import one_line

_MOST_SUGGESTIONS = 10  # each one is compared with every key
_LONGEST_SHOWN = 20
_MOST_PASSED_ON = 100_000  # links, through one stored task


def recognise(listing: Listing, stored: Mapping[str, str]) -> None:
    """Give each entry the key that the ledger has it under. `stored` has the texts, by key."""
    entries = listing.entries
    unclaimed = stored.keys() - {each.key for each in entries}
    for index, each in enumerate(entries if unclaimed else ()):
        for key in sorted(unclaimed.intersection(former_keys(each))):
            if each.key not in stored and title_of(stored[key]) == title_of(each.text):
                unclaimed.remove(key)
                entries[index] = each._replace(key=key, name=each.name or each.key, alias="")
                break
    found = [each for each in entries if _is_stored_as(each, each.alias, stored)]
    claimed = {each.alias: each for each in found if not _is_stored_as(each, each.key, stored)}
    for each in entries:
        if each.key in claimed and _is_stored_as(each, each.key, stored):
            del claimed[each.key]
    for index, each in enumerate(entries):
        if each.alias and (claimed.get(each.alias) is each or each.key in claimed):
            entries[index] = each._replace(key=each.alias, name=each.name or each.key)
        elif each.key in stored and (title := title_of(stored[each.key])) != title_of(each.text):
            message = f"the key {each.key} was started with another title, '{one_line(title, 80)}'"
            remedy = "if this is other work, start it by itself"
            listing.mistakes.warn(each.line, message, remedy, each.file)


def _is_stored_as(entry: Entry, key: str, stored: Mapping[str, str]) -> bool:
    if key not in stored:
        return False
    if entry.name:
        return title_of(stored[key]) == title_of(entry.text)
    # An item of a checklist: by its text, which is stored with its headings or with none.
    return key_from(stored[key]) in (key, key_from(entry.text))


def settle_blockers(
    listing: Listing, stored: Container[str], *, skips_cycles: bool = False
) -> list[Entry]:
    """The entries, with their blockers in `after`. Those that could never begin are skipped."""
    keys = {(each.name or each.key).casefold(): each.key for each in listing.entries}
    listed = set(keys.values())
    new = {each.key: each for each in listing.entries if each.key not in stored}
    waits: dict[str, dict[str, bool]] = {}  # for each blocker, whether it is only implied
    stuck: dict[str, str] = {}
    for entry in listing.entries:
        own = waits[entry.key] = {name: False for name, _ in entry.after or () if name in listed}
        for blocker in _open_blockers(entry, listing, keys, stored):
            if blocker.key in listed or blocker.key in stored:
                own[blocker.key] = blocker.is_implied and own.get(blocker.key, True)
            elif entry.key in stored:
                continue
            elif blocker.is_open:
                stuck.setdefault(entry.key, f"{blocker.key}, which is open and was not started")
            else:
                message = (
                    f"its blocker {one_line(blocker.key, 80)} is unknown, so it counts as done"
                )
                remedy = "to wait for it, put it in the backlog"
                listing.mistakes.warn(entry.line, message, remedy, entry.file)
    _pass_on(waits, {key: waits.pop(key) for key in listed - new.keys()})
    _drop_implied_cycles(waits, new, listing.mistakes)
    for cycle in _cycles(waits) if skips_cycles else ():
        stuck |= {key: f"{blocker}, in a cycle" for key, blocker in pairwise([*cycle, cycle[0]])}
    _spread(stuck, waits)
    entries = []
    for each in listing.entries:
        if each.key in stuck:
            listing.skip(each, BLOCKED, f"it waits for {stuck[each.key]}")
            continue
        after = [link for link in each.after or () if link[0].casefold() not in listing.done]
        written = dict(after)
        after += [(key, each.line) for key in waits.get(each.key, ()) if key not in written]
        entries.append(each._replace(after=after) if after or each.after else each)
    return entries


def _open_blockers(
    entry: Entry, listing: Listing, keys: Mapping[str, str], stored: Container[str]
) -> Iterator[Blocker]:
    """Those that are not known to be done, each by its real key."""
    for each in (*entry.blockers, *listing.children.get(entry.name.casefold(), ())):
        name = each.key.casefold()
        if each.part_of and name not in keys and name not in listing.done:
            each, name = Blocker(each.part_of, is_implied=True), each.part_of.casefold()
        if key := keys.get(name) or listing.left_open.get(name):
            if key != entry.key:
                yield Blocker(key, is_open=True, is_implied=each.is_implied)
        elif name not in listing.done and each.is_open is not False:
            yield each._replace(key=next((k for k in cases_of(each.key) if k in stored), each.key))


def _pass_on(waits: dict[str, dict[str, bool]], old: Mapping[str, Mapping[str, bool]]) -> None:
    """A stored task can't wait for a new one, so the new tasks that come after it do that."""
    if not any(each in waits for blockers in old.values() for each in blockers):
        return  # as in most loads, and the walks below are slow in a large one
    behind: dict[str, list[str]] = {}
    for key, own in waits.items():
        for blocker in [each for each in own if each in old]:
            if blocker not in behind:
                behind[blocker] = sorted(filter(waits.__contains__, _reached_from(blocker, old)))
            own |= {each: True for each in behind[blocker] if each != key and each not in own}
            if len(behind[blocker]) * len(waits) > _MOST_PASSED_ON:
                behind[blocker] = [key]  # the rest can wait for this one


def _reached_from(first: str, links: Mapping[str, Mapping[str, bool]]) -> set[str]:
    reached, pending = set[str](), [first]
    while pending:
        pending += (more := set(links.get(pending.pop(), ())) - reached)
        reached |= more
    return reached


def _drop_implied_cycles(
    waits: dict[str, dict[str, bool]], entries: Mapping[str, Entry], mistakes: Mistakes
) -> None:
    """Two tasks may each need a subtask of the other, and a child may wait for its parent."""
    has_changed = any(any(each.values()) for each in waits.values())
    while has_changed:
        has_changed = False
        for cycle in _cycles({key: list(each) for key, each in waits.items()}):
            pairs = pairwise([*cycle, cycle[0]])
            if implied := next((pair for pair in pairs if waits[pair[0]].get(pair[1])), None):
                entry, blocker, has_changed = entries[implied[0]], implied[1], True
                del waits[entry.key][blocker]
                message = f"this and {blocker} wait for each other, so this goes first"
                mistakes.warn(entry.line, message, "if that is wrong, correct the file", entry.file)


def _spread(stuck: dict[str, str], waits: Mapping[str, Mapping[str, bool]]) -> None:
    """What waits for a stuck task is stuck too."""
    dependents: dict[str, list[str]] = {}
    for key, blockers in waits.items() if stuck else ():
        for blocker in blockers:
            dependents.setdefault(blocker, []).append(key)
    pending = list(stuck)
    while pending:
        for key in dependents.get(blocker := pending.pop(), ()):
            if key not in stuck:
                stuck[key] = f"{blocker}, which is skipped"
                pending.append(key)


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
        first = by_key[cycle[0]]
        remedy = "remove one of these links" if first.name else "remove one of them from `after`"
        mistakes.add(first.line_of("after"), message, remedy, first.file)


def _cycles(links: Mapping[str, Iterable[str]]) -> Iterator[list[str]]:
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
