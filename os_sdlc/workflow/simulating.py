"""Walking a map with scripted verdicts.

Nothing here routes. It plays the workers, in a scratch ledger, and the real rules do the rest.
"""

from datetime import datetime

from os_sdlc.ledger import dispatches, events, families, implementations, maps
from os_sdlc.ledger.connection import Transaction
from os_sdlc.model import (
    ERROR,
    Dispatch,
    Implementation,
    ImplementationState,
    Map,
    Outcome,
    Place,
    Reason,
    Source,
    Worker,
    failure,
)
from os_sdlc.model.starting import NewTask
from os_sdlc.model.walks import Visit, Walk
from os_sdlc.workflow import advancing, queueing
from os_sdlc.workflow.brief import brief
from os_sdlc.workflow.children import start_children
from os_sdlc.workflow.joining import join_if_ready
from os_sdlc.workflow.kinds import kind_of, readers_of, work_at
from os_sdlc.workflow.scripted_verdicts import Script
from os_sdlc.workflow.settling import settle

MAX_STEPS = 1000


class Simulation:
    def __init__(self, tx: Transaction, script: Script, with_briefs: bool, now: datetime) -> None:
        self._tx, self._script, self._with_briefs, self._now = tx, script, with_briefs, now
        self._steps = 0
        self._walked: dict[int, int] = {}  # each task's visits so far: a child may be resumed

    def walk(self, map: Map, directory: str) -> Walk:
        [id] = implementations.reserve_ids(self._tx, 1)
        task = NewTask(id, "(the task)", _rehearsed(map), Place(directory), None, 0, ())
        return self._follow(queueing.start(self._tx, task, "", Source.RUNNER, self._now), "")

    def _follow(self, task: Implementation, prefix: str) -> Walk:
        """`prefix` comes before the names of its nodes in the script."""
        tx, before = self._tx, self._walked.get(task.id, 0)
        path: list[Visit] = []
        map = maps.of(tx, task)
        if not task.begun:
            task = advancing.begin(tx, task, Source.RUNNER, self._now)
        while (number := before + len(path) + 1) <= task.visit and self._steps < MAX_STEPS:
            is_open = task.active and number == task.visit
            path.append(self._visit(task, map, prefix) if is_open else self._refused(task, number))
            task = implementations.get(tx, task.id)
        self._walked[task.id] = task.visit
        for visit, route in zip(path, events.routes(tx, task.id)[before:], strict=False):
            visit.update({"verdict": route.verdict, "target": route.to_node})
        state = task.state if number > task.visit else ImplementationState.ACTIVE
        return {"map": map.name, "path": path, "implementation_state": str(state)}

    def _refused(self, task: Implementation, number: int) -> Visit:
        self._steps += 1
        [dispatch] = dispatches.of_visit(self._tx, task.id, number).values()
        return _visit_to(dispatch.node, dispatch.reason)

    def _visit(self, task: Implementation, map: Map, prefix: str) -> Visit:
        stop, visit = map.nodes[task.node], _visit_to(task.node)
        handed_out = dispatches.open_in(self._tx, task) or [  # routing puts a question itself
            advancing.open_dispatch(self._tx, task, node, Source.RUNNER, self._now)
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
                visit["branches"].append({"node": node.name, "verdict": verdict, "brief": text})
            else:
                visit["brief"] = text
            self._settle(dispatch, map, verdict)
        return visit

    def _child(self, dispatch: Dispatch, prefix: str) -> Walk | None:
        """None if it is to follow a list, and there is none."""
        start_children(self._tx, dispatch, Source.RUNNER, self._now)
        walks = [self._follow(each, prefix) for each in families.children_of(self._tx, dispatch)]
        if all(each["implementation_state"] != ImplementationState.ACTIVE for each in walks):
            join_if_ready(self._tx, dispatch.id, Source.RUNNER, self._now)
        return walks[0] if walks else None

    def _brief(self, dispatch: Dispatch) -> str | None:
        wanted = self._with_briefs and dispatch.worker == Worker.AGENT
        return brief(self._tx, dispatch, location=self._tx.location) if wanted else None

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
