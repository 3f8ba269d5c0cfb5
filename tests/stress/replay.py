"""Replaying a task's events against its map, with routing worked out afresh.

It shares no code with the product, so a fault in routing can't vouch for itself.
"""

from collections import Counter, defaultdict, deque


class Broken(Exception):
    pass


def _require(condition, complaint):
    if not condition:
        raise Broken(complaint)


class Replay:
    def __init__(self, map, dispatches):
        self._nodes = map["nodes"]
        self._max_visits = map["defaults"]["max_visits"]
        self._dispatches = dispatches
        self._counts = Counter()
        self._verdicts = defaultdict(dict)  # for each visit, by node
        self._open = set()
        self._owed = deque()  # the events that must come next, in the same transaction
        self.state, self.node, self.visit = "active", None, 0

    def follow(self, events):
        for event in events:
            try:
                self._take(event)
            except Broken as error:
                raise Broken(f"event {event.id} ({event.kind} {event.detail}): {error}") from None
        _require(not self._owed, f"its events end before {list(self._owed)}")
        _require(self.state == "active" or not self._open, "it finished with a dispatch open")

    def _take(self, event):
        dispatch = self._dispatches.get(event.dispatch_id)
        if self._owed:
            owed = self._owed.popleft()
            what = event.detail
            if event.kind == "settled":
                what = (dispatch.node, dispatch.reason)
            elif event.kind == "routed":
                what = (event.from_node, event.to_node)
            _require((event.kind, what, event.verdict) == owed, f"expected {owed}")
        elif event.kind == "started":
            self._enter(next(iter(self._nodes)))
        elif event.kind == "dispatched":
            here = dispatch.visit == self.visit and dispatch.node in self._work_at(self.node)
            _require(here and self.state == "active", "routing had not led there")
            self._open.add(dispatch.id)
        elif event.kind == "claimed":
            _require(dispatch.id in self._open, "the dispatch was not open")
        elif event.kind == "settled":
            self._settle(dispatch, event)
        elif event.kind == "resumed":
            self.state, self._counts = "active", Counter()
            if event.to_node:
                self._enter(event.to_node)
        elif event.kind == "finished":
            _require((self.state, event.detail) == ("active", "cancelled"), "nothing led there")
            self.state = "cancelled"
        else:
            _require(event.kind != "routed", "no settlement called for it")

    def _work_at(self, name):
        return [f"{name}.{branch}" for branch in self._nodes[name].get("parallel", ())] or [name]

    def _settle(self, dispatch, event):
        if not dispatch.accepted_late:
            _require(dispatch.id in self._open, f"dispatch {dispatch.id} was not open")
            _require(dispatch.visit == self.visit, f"dispatch {dispatch.id} was left behind")
            self._open.remove(dispatch.id)
        verdicts = self._verdicts[dispatch.visit]
        verdicts[dispatch.node] = verdict = event.verdict
        if dispatch.reason == "cancelled":
            return
        if dispatch.worker == "person" and event.source == "person":
            self._counts.clear()
        name, is_branch, _ = dispatch.node.partition(".")
        if is_branch:
            said = {verdicts.get(each) for each in self._work_at(name)}
            if None in said and dispatch.visit == self.visit:
                return
            said = {each or "error" for each in said}
            verdict = next(each for each in ("error", "question", "fail", "pass") if each in said)
        if verdict == "question" and not self._has_a_way_for_a_question(name):
            _require(dispatch.visit == self.visit, "a question stopped it where it no longer was")
            return
        self._enter(self._route(name, verdict))

    def _has_a_way_for_a_question(self, name):
        edges = self._nodes[name]["edges"]
        return "question" in edges or "ask" in self._nodes.get(edges.get("error"), ())

    def _route(self, name, verdict):
        edges = self._nodes[name]["edges"]
        target = edges.get(verdict) or edges.get("error", "failed")
        self._owed.append(("routed", (name, target), verdict))
        return target

    def _enter(self, target):
        _require(not self._open, f"it moved on with dispatch {self._open} open")
        refused = set()
        while self._counts[target] >= self._max_visits:
            refused.add(target)
            self.node, self.visit = target, self.visit + 1
            self._owed.append(("settled", (target, "max_visits_exceeded"), "error"))
            target = self._nodes[target]["edges"].get("error", "failed")
            target = "failed" if target in refused else target
            self._owed.append(("routed", (self.node, target), "error"))
        if target in self._nodes:
            self._counts[target] += 1
            self.node, self.visit = target, self.visit + 1
        else:
            self.state = target
            self._owed.append(("finished", target, None))
