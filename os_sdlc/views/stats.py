"""The read model of how each map's nodes have fared."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from itertools import accumulate

from os_sdlc.ledger.tallies import Tally
from os_sdlc.model import Json, Reason

# A deadline is too tight once the 95th percentile takes this share of it.
TIGHT = 0.8
_USAGE = ("cost_usd", "input_tokens", "output_tokens")


def maps_of(tallies: Iterable[Tally]) -> list[Json]:
    """Maps by name; the nodes of each in the order in which work first reached them."""
    by_map = _grouped(sorted(tallies, key=lambda each: each.first_id), lambda each: each.map)
    return [
        {
            "map": name,
            **_totals(own),
            "nodes": [_node(group) for group in _grouped(own, lambda each: each.node).values()],
        }
        for name, own in sorted(by_map.items())
    ]


def _grouped(tallies: Iterable[Tally], key: Callable[[Tally], str]) -> dict[str, list[Tally]]:
    groups = defaultdict(list)
    for tally in tallies:
        groups[key(tally)].append(tally)
    return groups


def _count(tallies: Iterable[Tally]) -> int:
    return sum(each.dispatches for each in tallies)


def _count_by(field: str, tallies: Iterable[Tally]) -> dict[str, int]:
    groups = _grouped(tallies, lambda each: getattr(each, field))
    return dict(Counter({value: _count(own) for value, own in groups.items()}).most_common())


def _totals(tallies: list[Tally]) -> Json:
    totals: Json = {
        # An accepted late handoff is a second row for a visit that has been counted.
        "visits": _count(each for each in tallies if not each.accepted_late),
        "failed": _count(each for each in tallies if each.reason),
    }
    for field in _USAGE:
        reported = [value for each in tallies if (value := getattr(each, field)) is not None]
        totals[field] = round(sum(reported), 6) if reported else None
    return totals


def _node(tallies: list[Tally]) -> Json:
    visits = [each for each in tallies if not each.accepted_late]
    failed = [each for each in visits if each.reason]
    expired = [each for each in failed if each.reason == Reason.DEADLINE_EXCEEDED]
    times = sorted((_time(each), each.dispatches) for each in visits if _shows_its_time(each))
    p95, deadline = _percentile(times, 95), _deadline(visits)
    suggested = _longer_deadline(p95, deadline)
    return {
        "node": tallies[0].node,
        "kind": tallies[-1].kind,
        **_totals(tallies),
        "verdicts": _count_by("verdict", (each for each in visits if not each.reason)),
        "failures": _count_by("reason", failed),
        "noticed_by": _count_by("settled_by", failed),
        "accepted_late": _count(tallies) - _count(visits),
        "overran": _count(each for each in expired if each.taken_up),
        "never_started": _count(each for each in expired if not each.taken_up),
        "median_seconds": _percentile(times, 50),
        "p95_seconds": p95,
        "deadline_seconds": deadline,
        "deadline_too_tight": suggested is not None,
        "suggested_deadline_minutes": suggested,
    }


def _shows_its_time(tally: Tally) -> bool:
    if tally.reason == Reason.DEADLINE_EXCEEDED:
        return tally.taken_up
    return tally.reason not in (Reason.CANCELLED, Reason.MAX_VISITS_EXCEEDED)


def _time(tally: Tally) -> float:
    # With no daemon, a dispatch is settled when somebody next looks, which may be days later.
    return max(0, min(tally.seconds, tally.allowed_seconds or math.inf))


def _percentile(times: list[tuple[float, int]], percent: int) -> float | None:
    """The nearest rank, among sorted times and how often each occurred."""
    ranks = list(accumulate(count for _, count in times))
    ranked = zip(times, ranks, strict=True)
    return next((time for (time, _), rank in ranked if rank * 100 >= percent * ranks[-1]), None)


def _deadline(tallies: list[Tally]) -> float | None:
    """What the map last used allows. It is the least, since `extend` raises single dispatches."""
    handed_out = [each for each in tallies if each.reason != Reason.MAX_VISITS_EXCEEDED]
    if not handed_out:
        return None
    digest = max(handed_out, key=lambda each: each.last_id).map_digest
    allowed = [each.allowed_seconds for each in handed_out if each.map_digest == digest]
    return min(filter(None, allowed), default=None)


def _longer_deadline(p95: float | None, deadline: float | None) -> int | None:
    """The minutes to try instead of a deadline that is too tight."""
    if p95 is None or deadline is None or p95 < TIGHT * deadline:
        return None
    return math.ceil(2 * p95 / 60)
