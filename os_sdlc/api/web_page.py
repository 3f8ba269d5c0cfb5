"""What the web page shows beyond the Client's replies: maps, routes, costs and logs."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from os_sdlc.api.context import Context
from os_sdlc.errors import Problem
from os_sdlc.hosts.permissions import REVIEWER
from os_sdlc.ledger import dispatches, events, families, maps, tasks
from os_sdlc.ledger.connection import connect
from os_sdlc.model import ERROR, PASS, QUESTION, LandingState, Map, Worker
from os_sdlc.model.rows import Overview
from os_sdlc.runner import process
from os_sdlc.system.logs import tail_of
from os_sdlc.views import drawings
from os_sdlc.views.drawings import Edge as Edge
from os_sdlc.workflow.kinds import kind_of, may_edit
from os_sdlc.workflow.landing.order import in_order
from os_sdlc.workflow.steps.work_summary import landing_of


class DrawnNode(NamedTuple):
    """A node with its captions. An end, `complete` or `failed`, has no `worker`."""

    name: str
    short_name: str
    caption: str
    branches: list["DrawnNode"]
    worker: str | None = None
    deadline_minutes: float | None = None


class Journey(NamedTuple):
    """The map that a task was started with, and where on it the work has gone."""

    nodes: list[DrawnNode]  # in reading order
    edges: list[Edge]
    routes: list[events.Route]
    writers: list[str]  # the agent nodes to which work can be sent back
    reviewers: list[str]  # the nodes and branches whose agents judge the work
    check: str
    worktree_owner: int | None  # itself, or the parent in whose worktree it works


def journey(context: Context, task_id: int) -> Journey:
    with context.opened(only_reads=True) as (ledger, _), ledger.reading() as tx:
        task = tasks.get(tx, task_id)
        map, owner = maps.of(tx, task), families.worktree_owner(tx, task)
        routes = [_as_drawn(map, each) for each in events.routes(tx, task_id)]
    nodes = [_drawn(map, name) for name in drawings.reading_order(map)]
    agents = [each for each in map.nodes.values() if kind_of(each).worker == Worker.AGENT]
    writers = [each.name for each in agents if not each.parent and may_edit(each)]
    reviewers = [each.name for each in agents if PASS in each.verdicts or each.agent == REVIEWER]
    check = map.vars.get("check", "").strip()
    with suppress(Problem):  # `land` says what is wrong with the settings
        check = check or context.settings(task.repository).vars.get("check", "")
    return Journey(
        nodes,
        drawings.edges_of(map),
        routes,
        writers,
        reviewers,
        check,
        owner.id if owner else None,
    )


def _as_drawn(map: Map, route: events.Route) -> events.Route:
    """A question that has no edge of its own took the error edge."""
    node = map.nodes.get(route.from_node)
    has_no_edge = node and route.verdict == QUESTION and QUESTION not in node.edges
    return route._replace(verdict=ERROR) if has_no_edge else route


class Surroundings(NamedTuple):
    costs: dict[int, float]  # of each task, with its descendants
    has_a_runner: bool


def surroundings(context: Context, rows: Sequence[Overview]) -> Surroundings:
    with connect(context.location) as ledger, ledger.reading() as tx:
        costs = families.cost_of_each(tx, {row["implementation_id"] for row in rows})
        for id in {row["implementation_id"] for row in rows if row["children_by_state"]}:
            if theirs := families.cost_of(tx, families.descendants(tx, [id])):
                costs[id] = costs.get(id, 0) + theirs
    return Surroundings(costs, process.a_runner_is_at_work(context.location))


def next_to_land(context: Context, after: int) -> int | None:
    """Another task that is ready to land: the next by id, or else the first."""
    with connect(context.location) as ledger, ledger.reading() as tx:
        others = tasks.with_ids(tx, list(tasks.needing_attention(tx) - {after}))
    here = filter(ledger.location.is_home_of, others)
    ready = [each.id for each in here if landing_of(ledger.location, each) == LandingState.READY]
    return min(ready, key=lambda id: (id < after, id), default=None)


def leads_past_agents(context: Context, question_id: int, verdict: str) -> bool:
    """Whether this answer ends the task, or lands it."""
    with connect(context.location) as ledger, ledger.reading() as tx:
        question = dispatches.get(tx, question_id)
        nodes = maps.of(tx, tasks.get(tx, question.task_id)).nodes
    following = nodes.get(nodes[question.node].target(verdict))
    return not following or kind_of(following).lands


def landing_order(context: Context, ids: Iterable[int]) -> list[int]:
    with context.opened(only_reads=True) as (ledger, _), ledger.reading() as tx:
        return [each.id for each in in_order(tx, [tasks.get(tx, id) for id in ids])]


def _drawn(map: Map, name: str) -> DrawnNode:
    if not (node := map.nodes.get(name)):
        return DrawnNode(name, name, name, [])
    branches = [_drawn(map, each.name) for each in drawings.branches_of(map, node)]
    caption = ", ".join(drawings.caption(node))
    minutes = None if branches else node.deadline_minutes
    return DrawnNode(
        name, drawings.short_name(node), caption, branches, drawings.worker(node), minutes
    )


def log_tail(context: Context, machine: str, path: str | None, size: int) -> str:
    """Empty for another machine's log: here, its path may name some other file."""
    return tail_of(path, size) if path and machine == context.location.machine else ""
