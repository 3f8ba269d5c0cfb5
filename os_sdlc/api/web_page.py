"""What the web page shows beyond the Client's replies: maps, ways to go on, costs and logs."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from os_sdlc.api.context import Context
from os_sdlc.errors import Problem, UnreadableMap
from os_sdlc.hosts.permissions import REVIEWER
from os_sdlc.ledger import concerns, dispatches, events, families, gates, maps, tasks
from os_sdlc.ledger.connection import Transaction, connect
from os_sdlc.ledger.dependencies import landed_after
from os_sdlc.ledger.landings import Attempt
from os_sdlc.model import (
    COMPLETE,
    CONFLICT,
    ERROR,
    FAILED,
    PASS,
    QUESTION,
    LandingState,
    Map,
    Task,
    TaskState,
    Worker,
)
from os_sdlc.model.rows import Overview
from os_sdlc.runner import process
from os_sdlc.system.logs import tail_of
from os_sdlc.views import drawings
from os_sdlc.views.drawings import Edge as Edge
from os_sdlc.workflow.kinds import kind_of
from os_sdlc.workflow.kinds.base import RUN_HEADING
from os_sdlc.workflow.steering.approval import answer_that_approves
from os_sdlc.workflow.steering.resume import node_to_resume_at, node_to_send_back_to, writers_in
from os_sdlc.workflow.steps.work_summary import landing_of, standing_attempt
from os_sdlc.workflow.workspace.preparation import is_preparation

_OUTPUT_BYTES = 2000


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
    reviewers: list[str]  # the nodes and branches whose agents judge the work
    worktree_owner: int | None  # itself, or the parent in whose worktree it works


def journey(context: Context, task_id: int) -> Journey:
    with context.opened(only_reads=True) as (ledger, _), ledger.reading() as tx:
        task = tasks.get(tx, task_id)
        map, owner = maps.of(tx, task), families.worktree_owner(tx, task)
        routes = [_as_drawn(map, each) for each in events.routes(tx, task_id)]
    nodes = [_drawn(map, name) for name in drawings.reading_order(map)]
    agents = [each for each in map.nodes.values() if kind_of(each).worker == Worker.AGENT]
    reviewers = [each.name for each in agents if PASS in each.verdicts or each.agent == REVIEWER]
    return Journey(nodes, drawings.edges_of(map), routes, reviewers, owner.id if owner else None)


class Course(NamedTuple):
    """What comes of going on at a node, if each command passes."""

    reaches_an_agent: bool = False
    approves: bool = False  # the work is complete, lands or is pushed, and no agent looks first
    abandons: bool = False


class Ways(NamedTuple):
    """The ways in which a person can go on with a task."""

    nodes: dict[str, Course]  # where it can be resumed
    answers: dict[str, Course]  # by the verdicts of the node that it is at
    usual: str | None  # where `resume` takes it by default
    writers: list[str]  # the agent nodes to which work can be sent back
    pushers: list[str]  # the nodes that open a pull request
    mender: str | None  # the likeliest of the writers
    has_check: bool
    held_tree: str | None  # in which the concerns were found that wait for a person
    approving_answer: tuple[int, str] | None  # a question's dispatch, and the verdict
    reverts_with: list[int]  # the landed tasks that came after it
    attempt: Attempt | None  # while that is under way, its `content` is its output so far

    @property
    def is_landing(self) -> bool:
        return bool(self.attempt and not self.attempt.detail)


def ways(context: Context, task_ids: Iterable[int]) -> dict[int, Ways]:
    with connect(context.location) as ledger, ledger.reading() as tx:
        found = tasks.with_ids(tx, list(task_ids))
        checked = set()
        for repository in {task.repository for task in found}:
            with suppress(Problem):  # `land` says what is wrong with the settings
                if context.settings(repository).vars.get("check"):
                    checked.add(repository)
        return {task.id: _ways_of(tx, task, task.repository in checked) for task in found}


def _ways_of(tx: Transaction, task: Task, has_a_usual_check: bool) -> Ways:
    try:
        map = maps.of(tx, task)
    except UnreadableMap:
        map = Map(task.map_name, "", "", {})
    stops = [each for each in map.routable_nodes if not is_preparation(each.kind)]
    attempt, node = standing_attempt(tx, task), map.nodes.get(task.node)
    has_a_conflict = bool(attempt and attempt.detail and attempt.detail.startswith(CONFLICT))
    if attempt and not attempt.detail and attempt.gate_id and tx.location.is_home_of(task):
        output = tail_of(gates.get(tx, attempt.gate_id).log_path, _OUTPUT_BYTES).splitlines()
        printed = (line for line in output if not line.startswith(RUN_HEADING))
        attempt = attempt._replace(content="\n".join(printed))
    is_resumable = node and task.state != TaskState.COMPLETE
    return Ways(
        {each.name: _course(map, each.name) for each in stops},
        {each: _course(map, node.target(each)) for each in node.verdicts} if node else {},
        _past_preparing(map, node_to_resume_at(tx, task)) if is_resumable else None,
        writers_in(map),
        [each.name for each in stops if kind_of(each).reviewed_at(each)],
        node_to_send_back_to(map, has_a_conflict=has_a_conflict),
        has_a_usual_check or bool(map.vars.get("check", "").strip()),
        concerns.tree_to_approve(tx, task.id),
        answer_that_approves(tx, task),
        landed_after(tx, task) if task.landed_commit else [],
        attempt,
    )


def _past_preparing(map: Map, name: str) -> str:
    node = map.nodes.get(name)
    return node.edges[PASS] if node and is_preparation(node.kind) else name


def _course(map: Map, name: str) -> Course:
    approves, seen = False, set()
    while (node := map.nodes.get(name)) and name not in seen:
        seen.add(name)
        workers = {kind_of(each).worker for each in drawings.branches_of(map, node) or [node]}
        if workers & {Worker.AGENT, Worker.CHILDREN}:
            return Course(True, approves)
        if Worker.PERSON in workers:
            return Course(False, approves)
        approves |= kind_of(node).lands or bool(kind_of(node).reviewed_at(node))
        name = node.target(PASS)
    return Course(False, approves or name == COMPLETE, name == FAILED)


def agent_is_due(context: Context, task_id: int) -> bool:
    """Whether an agent will get a brief of this task, however its present step ends well."""
    with connect(context.location) as ledger, ledger.reading() as tx:
        if not (task := tasks.get(tx, task_id)).active:
            return False
        map, handed_out = maps.of(tx, task), dispatches.open_in(tx, task)
    agents = [each for each in handed_out if each.worker == Worker.AGENT]
    if not agents or not all(each.started_at for each in agents):
        return _course(map, task.node).reaches_an_agent
    node = map.nodes[task.node]
    verdicts = [PASS] if PASS in node.verdicts else set(node.verdicts) - {QUESTION}
    return all(_course(map, node.target(each)).reaches_an_agent for each in verdicts)


def _as_drawn(map: Map, route: events.Route) -> events.Route:
    """A question that has no edge of its own took the error edge."""
    node = map.nodes.get(route.from_node)
    has_no_edge = node and route.verdict == QUESTION and QUESTION not in node.edges
    return route._replace(verdict=ERROR) if has_no_edge else route


class Surroundings(NamedTuple):
    costs: dict[int, float]  # of each task, with its descendants
    has_a_runner: bool
    task_count: int  # in the whole ledger


def surroundings(context: Context, rows: Sequence[Overview]) -> Surroundings:
    with connect(context.location) as ledger, ledger.reading() as tx:
        costs = families.cost_with_descendants(tx, {row["implementation_id"] for row in rows})
        count = tasks.count(tx)
    return Surroundings(costs, process.a_runner_is_at_work(context.location), count)


def next_to_land(context: Context, after: int) -> int | None:
    """Another task that is ready to land: the next by id, or else the first."""
    with connect(context.location) as ledger, ledger.reading() as tx:
        others = tasks.with_ids(tx, list(tasks.needing_attention(tx) - {after}))
    here = filter(ledger.location.is_home_of, others)
    ready = [each.id for each in here if landing_of(ledger.location, each) == LandingState.READY]
    return min(ready, key=lambda id: (id < after, id), default=None)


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
