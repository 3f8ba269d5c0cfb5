"""Who goes first, and who stands behind whom. Chains can be 10,000 long: none is recursed on."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from os_sdlc.ledger.dependencies import Predecessor
from os_sdlc.model import TaskState

Awaited = Mapping[int, Sequence[Predecessor]]  # for each task that waits


class Urgency(NamedTuple):
    """The greater goes first."""

    priority: int  # its own, or that of the most urgent one that waits for it
    chain: int  # the length of the longest line that waits behind it


def urgencies(priorities: Mapping[int, int], awaited: Awaited) -> dict[int, Urgency]:
    """The urgency of each task that waits or is in `priorities`."""
    found = {id: Urgency(priorities.get(id, 0), 0) for id in (*priorities, *awaited)}
    dependents_left = {id: len(behind) for id, behind in _dependents(awaited).items()}
    final = [id for id in awaited if id not in dependents_left]
    for id in final:  # it grows as we go
        priority, chain = found[id]
        for earlier, _ in awaited.get(id, ()):
            if so_far := found.get(earlier):
                found[earlier] = Urgency(
                    max(so_far.priority, priority), max(so_far.chain, chain + 1)
                )
                dependents_left[earlier] -= 1
                if not dependents_left[earlier]:
                    final.append(earlier)
    return found


def in_turn(
    ids: Sequence[int], urgency: Mapping[int, Urgency], parents: Mapping[int, int]
) -> list[int]:
    """A child has its parent's turn. Its own urgency counts only among its siblings."""
    seen: dict[int, int] = {}

    def turn(id: int) -> list[tuple[int, int, int]]:
        priority, chain = urgency.get(id, (0, 0))
        above = turn(parents[id]) if id in parents else []
        return [*above, (-priority, -chain, seen.setdefault(id, len(seen)))]

    return sorted(ids, key=turn)


def ahead_of(ids: Iterable[int], awaited: Awaited) -> set[int]:
    """All that these wait for, directly or not, leaving out those of them that are stuck.

    One is stuck if a failed or cancelled task is anywhere ahead of it.
    """
    ended = (each for line in awaited.values() for each in line)
    stuck = _reached(
        {each.id for each in ended if each.state != TaskState.ACTIVE},
        _dependents(awaited),
    )
    predecessors = {id: [each.id for each in line] for id, line in awaited.items()}
    return _reached(set(ids) - stuck, predecessors)


def _dependents(awaited: Awaited) -> dict[int, list[int]]:
    found: dict[int, list[int]] = {}
    for id, predecessors in awaited.items():
        for each in predecessors:
            found.setdefault(each.id, []).append(id)
    return found


def _reached(starts: Iterable[int], links: Mapping[int, Sequence[int]]) -> set[int]:
    """All that is one link or more away from a start."""
    reached: set[int] = set()
    to_follow = list(starts)
    while to_follow:
        new = set(links.get(to_follow.pop(), ())) - reached
        reached |= new
        to_follow += new
    return reached
