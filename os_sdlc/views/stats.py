"""The read model of how each map's nodes have fared."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate
from typing import TypeVar

from os_sdlc.ledger.stats import Tally
from os_sdlc.model import Reason, Worker
from os_sdlc.model.rows import MapStats, NodeStats, Totals
from os_sdlc.workflow.kinds import kind_if_known

Key = TypeVar("Key")

# A deadline is too tight once the 95th percentile takes this share of it.
TIGHT = 0.8


def maps_of(tallies: Iterable[Tally], *, by_model: bool = False) -> list[MapStats]:
    """Maps by name; the nodes of each in the order in which work first reached them."""
    ordered = sorted(tallies, key=lambda each: each.first_id)
    by_map = _grouped(ordered, lambda each: each.map)
    by_parent = _grouped(ordered, lambda each: each.parent_map or "")
    return [
        {"map": name, **_totals(own), "nodes": list(_nodes(own, by_parent[name], by_model))}
        for name, own in sorted(by_map.items())
    ]


def _nodes(tallies: list[Tally], of_children: list[Tally], by_model: bool) -> Iterator[NodeStats]:
    for name, own in _grouped(tallies, lambda each: each.node).items():
        below = [each for each in of_children if each.parent_node == name]
        if not by_model:
            yield _node(own, below)
            continue
        for (host, model), part in _grouped(own, lambda each: (each.host, each.model)).items():
            # An earlier version of the map may have had an agent where the children now start.
            yield {**_node(part, [] if host or model else below), "host": host, "model": model}


def with_submaps(maps: list[MapStats], name: str) -> list[MapStats]:
    """The map of that name, and then those that its descendants followed."""
    by_name, names = {each["map"]: each for each in maps}, [name]
    for each in names:  # it grows as we go
        nodes = by_name[each]["nodes"] if each in by_name else []
        names += sorted({inner for node in nodes for inner in node["submaps"]} - set(names))
    return [by_name[each] for each in names if each in by_name]


def _grouped(tallies: Iterable[Tally], key: Callable[[Tally], Key]) -> dict[Key, list[Tally]]:
    groups = defaultdict(list)
    for tally in tallies:
        groups[key(tally)].append(tally)
    return groups


def _count(tallies: Iterable[Tally]) -> int:
    return sum(each.dispatches for each in tallies)


def _count_by(field: str, tallies: Iterable[Tally]) -> dict[str, int]:
    groups = _grouped(tallies, lambda each: getattr(each, field))
    return dict(Counter({value: _count(own) for value, own in groups.items()}).most_common())


def _totals(tallies: list[Tally]) -> Totals:
    costs = [each.cost_usd for each in tallies if each.cost_usd is not None]
    return {
        # An accepted late handoff is a second row for a visit that has been counted.
        "visits": _count(each for each in tallies if not each.accepted_late),
        "failed": _count(each for each in tallies if each.reason),
        "cost_usd": round(sum(costs), 6) if costs else None,
        "input_tokens": _sum_reported(each.input_tokens for each in tallies),
        "output_tokens": _sum_reported(each.output_tokens for each in tallies),
    }


def _sum_reported(counts: Iterable[int | None]) -> int | None:
    reported = [count for count in counts if count is not None]
    return sum(reported) if reported else None


def _node(tallies: list[Tally], of_children: list[Tally]) -> NodeStats:
    kind = kind_if_known(tallies[-1].kind)
    visits = [each for each in tallies if not each.accepted_late]
    failed = [each for each in visits if each.reason]
    expired = [each for each in failed if each.reason == Reason.DEADLINE_EXCEEDED]
    times = sorted((_duration(each), each.dispatches) for each in visits if _has_a_duration(each))
    p95, deadline = _percentile(times, 95), _deadline(visits)
    suggested, totals = _longer_deadline(p95, deadline), _totals(tallies)
    return {
        "node": tallies[0].node,
        "kind": tallies[-1].kind,
        "visits": totals["visits"],
        "failed": totals["failed"],
        "cost_usd": totals["cost_usd"],
        "input_tokens": totals["input_tokens"],
        "output_tokens": totals["output_tokens"],
        "verdicts": _count_by("verdict", (each for each in visits if not each.reason)),
        "failures": _count_by("reason", failed),
        "causes": _count_by("cause", (each for each in failed if each.cause)),
        "noticed_by": _count_by("settled_by", failed),
        "accepted_late": _count(tallies) - _count(visits),
        "overran": _count(each for each in expired if each.taken_up),
        "never_started": _count(each for each in expired if not each.taken_up),
        "median_seconds": _percentile(times, 50),
        "p95_seconds": p95,
        "deadline_seconds": deadline,
        "deadline_too_tight": suggested is not None,
        "suggested_deadline_minutes": suggested,
        "only_waits": bool(kind and (kind.only_waits or kind.worker == Worker.CHILDREN)),
        "submaps": sorted({each.map for each in of_children}),
        "children_cost_usd": _totals(of_children)["cost_usd"],
    }


def _has_a_duration(tally: Tally) -> bool:
    if tally.reason == Reason.DEADLINE_EXCEEDED:
        return tally.taken_up
    return tally.reason not in (Reason.CANCELLED, Reason.MAX_VISITS_EXCEEDED)


def _duration(tally: Tally) -> float:
    # An overdue dispatch is settled by the next command, maybe days later, so cap it at its limit.
    return max(0, min(tally.seconds, tally.allowed_seconds or math.inf))


def _percentile(times: list[tuple[float, int]], percent: int) -> float | None:
    """The nearest rank, among sorted times and how often each occurred."""
    ranks = list(accumulate(count for _, count in times))
    ranked = zip(times, ranks, strict=True)
    return next((time for (time, _), rank in ranked if rank * 100 >= percent * ranks[-1]), None)


def _deadline(tallies: list[Tally]) -> float | None:
    """The node's limit in the newest map: the least allowed, since `extend` only raises it."""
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
