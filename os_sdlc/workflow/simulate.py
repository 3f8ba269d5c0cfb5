"""Walking a map with scripted verdicts.

Nothing here routes. It plays the workers, in a scratch ledger, and the real rules do the rest.
"""

from collections import deque
from collections.abc import Mapping, Sequence
from datetime import datetime

from os_sdlc.errors import Problem, instead_of
from os_sdlc.ledger import dispatches, events, families, maps, tasks
from os_sdlc.ledger.connection import Transaction
from os_sdlc.model import (
    ERROR,
    PASS,
    QUESTION,
    Dispatch,
    Map,
    Node,
    Outcome,
    Place,
    Reason,
    Source,
    Task,
    TaskState,
    Worker,
    failure,
)
from os_sdlc.model.replies import Visit, Walk
from os_sdlc.model.starting import NewTask
from os_sdlc.text import one_line
from os_sdlc.workflow.briefs.brief import write_brief
from os_sdlc.workflow.children.join import join_if_ready
from os_sdlc.workflow.children.start import start_children
from os_sdlc.workflow.engine import routing
from os_sdlc.workflow.engine.settle import settle
from os_sdlc.workflow.kinds import allowed_verdicts, kind_of, readers_of, work_at
from os_sdlc.workflow.scheduling import enqueue
from os_sdlc.workflow.steps.explain import stays_at_a_question

MAX_STEPS = 1000


def nodes_by_name(map: Map) -> dict[str, Node]:
    """A node of a sub-map is named after the node that uses it, as in `build/check`."""
    nodes = dict(map.nodes)
    for user, inner in map.submaps.items():
        for name, node in nodes_by_name(inner).items():
            nodes.setdefault(f"{user}/{name}", node)
    return nodes


def verdicts_of(node: Node) -> list[str]:
    """All that it can give. A command can fail, whether or not that has an edge."""
    return list(dict.fromkeys([*node.verdicts, *kind_of(node).verdicts, *allowed_verdicts(node)]))


class Script:
    def __init__(self, map: Map, listed: Mapping[str, Sequence[str]]) -> None:
        nodes = nodes_by_name(map)
        self._left: dict[str, deque[str]] = {}
        for name, given in listed.items():
            if name not in nodes:
                inside = [each for each in nodes if each.endswith((f"/{name}", f".{name}"))]
                message = f"the map '{map.name}' has no node '{one_line(name, 60)}'"
                remedy = f"use {' or '.join(inside[:12]) or instead_of(name, nodes)}"
                raise Problem("unknown_node", message, remedy)
            self._left[name] = deque(_declared(name, nodes[name], each) for each in given or [""])

    def take(self, name: str) -> str | None:
        """The node's next verdict, if it has one left."""
        return left.popleft() if (left := self._left.get(name)) else None

    def unused(self) -> dict[str, list[str]]:
        return {name: list(left) for name, left in self._left.items() if left}


def _declared(name: str, node: Node, given: str) -> str:
    known = verdicts_of(node)
    if (verdict := given.strip().lower()) in known:
        return verdict
    message = f"'{one_line(given, 60)}' is not a verdict of {name} ({', '.join(known)})"
    raise Problem("unknown_verdict", message, f"use {instead_of(given, known)}")


class Simulation:
    def __init__(self, tx: Transaction, script: Script, with_briefs: bool, now: datetime) -> None:
        self._tx, self._script, self._with_briefs, self._now = tx, script, with_briefs, now
        self._steps = 0
        self._walked: dict[int, int] = {}  # each task's visits so far: a child may be resumed

    def walk(self, map: Map, directory: str) -> Walk:
        [id] = tasks.reserve_ids(self._tx, 1)
        task = NewTask(id, "(the task)", _rehearsed(map), Place(directory), None, 0, ())
        return self._follow(enqueue.start(self._tx, task, "", Source.RUNNER, self._now), "")

    def _follow(self, task: Task, prefix: str) -> Walk:
        """`prefix` comes before the names of its nodes in the script."""
        tx, before = self._tx, self._walked.get(task.id, 0)
        path: list[Visit] = []
        map = maps.of(tx, task)
        if not task.begun:
            task = routing.begin(tx, task, Source.RUNNER, self._now)
        while (number := before + len(path) + 1) <= task.visit and self._steps < MAX_STEPS:
            is_open = task.active and number == task.visit
            path.append(self._visit(task, map, prefix) if is_open else self._refused(task, number))
            task = tasks.get(tx, task.id)
        self._walked[task.id] = task.visit
        for visit, route in zip(path, events.routes(tx, task.id)[before:], strict=False):
            visit.update({"verdict": route.verdict, "target": route.to_node})
        if path and stays_at_a_question(tx, task, dispatches.of_latest_visits(tx, [task.id])):
            path[-1]["verdict"] = QUESTION
        state = task.state if number > task.visit else TaskState.ACTIVE
        return {"map": map.name, "path": path, "implementation_state": str(state)}

    def _refused(self, task: Task, number: int) -> Visit:
        self._steps += 1
        [dispatch] = dispatches.of_visit(self._tx, task.id, number).values()
        return _visit_to(dispatch.node, dispatch.reason)

    def _visit(self, task: Task, map: Map, prefix: str) -> Visit:
        stop, visit = map.nodes[task.node], _visit_to(task.node)
        handed_out = dispatches.open_in(self._tx, task) or [  # routing puts a question itself
            routing.open_dispatch(self._tx, task, node, Source.RUNNER, self._now)
            for node in work_at(map, stop.name)
        ]
        self._steps += len(handed_out)
        listed = self._script.take(prefix + stop.name)
        if stop.name in map.submaps and not listed:
            visit["child"] = self._child(handed_out[0], f"{prefix}{stop.name}/")
            return visit
        briefs = [self._brief(each) for each in handed_out]
        for dispatch, text in zip(handed_out, briefs, strict=True):
            node, verdict = map.nodes[dispatch.node], listed or stop.verdicts[0]
            if node.parent:
                verdict = self._script.take(prefix + node.name) or verdict
                verdict = verdict if verdict in verdicts_of(node) else PASS  # a command can't ask
                visit["branches"].append({"node": node.name, "verdict": verdict, "brief": text})
            else:
                visit["brief"] = text
            self._settle(dispatch, map, verdict)
        return visit

    def _child(self, dispatch: Dispatch, prefix: str) -> Walk | None:
        """None if it is to follow a list, and there is none."""
        start_children(self._tx, dispatch, Source.RUNNER, self._now)
        walks = [self._follow(each, prefix) for each in families.children_of(self._tx, dispatch)]
        if all(each["implementation_state"] != TaskState.ACTIVE for each in walks):
            join_if_ready(self._tx, dispatch.id, Source.RUNNER, self._now)
        return walks[0] if walks else None

    def _brief(self, dispatch: Dispatch) -> str | None:
        wanted = self._with_briefs and dispatch.worker == Worker.AGENT
        return write_brief(self._tx, dispatch, location=self._tx.location) if wanted else None

    def _settle(self, dispatch: Dispatch, map: Map, verdict: str) -> None:
        node, asks = map.nodes[dispatch.node], dispatch.worker == Worker.PERSON
        source = Source.PERSON if asks else Source.RUNNER
        task = f"(a task that dispatch {dispatch.id} listed)"
        lists = {kind_of(each).list_of(task) for each in readers_of(map, node.name)}
        outcome = Outcome(verdict, "\n".join([f"(what {node.name} handed off)", *lists]))
        if verdict == ERROR:
            is_a_command = dispatch.worker == Worker.COMMAND
            reason = Reason.COMMAND_ERROR if is_a_command else Reason.AGENT_ERROR
            if asks and node.deadline_minutes:  # nobody answered, so no visits count afresh
                source, reason = Source.REAPER, Reason.DEADLINE_EXCEEDED
            outcome = failure(reason, f"(why {node.name} failed)")
        settle(self._tx, dispatch, outcome, source, self._now)


def _rehearsed(map: Map) -> Map:
    return map._replace(
        nodes={name: kind_of(node).rehearsed(node) for name, node in map.nodes.items()},
        submaps={name: _rehearsed(inner) for name, inner in map.submaps.items()},
    )


def _visit_to(node: str, reason: str | None = None) -> Visit:
    return {
        "node": node,
        "verdict": None,
        "target": None,
        "reason": reason,
        "brief": None,
        "branches": [],
        "child": None,
    }
