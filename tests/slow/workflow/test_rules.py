"""The rules of the model, held by a state machine over everything that can happen."""

import tempfile
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from shutil import copy

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from os_sdlc.errors import Problem
from os_sdlc.ledger import dispatches, events, tasks
from os_sdlc.ledger.connection import connect
from os_sdlc.ledger.location import locate
from os_sdlc.model import Source
from os_sdlc.workflow.engine import claims, settle
from os_sdlc.workflow.engine.callers import Caller
from os_sdlc.workflow.scheduling import scheduler
from os_sdlc.workflow.steering import answer, control, resume
from os_sdlc.workflow.steps import steps
from os_sdlc.workflow.sweep.sweep import sweep

MAP = """
defaults: {max_visits: 2}
nodes:
  work: {edges: {pass: review, fail: work, error: triage}}
  review:
    parallel: {a: {}, b: {deadline_minutes: 40}}
    edges: {pass: complete, fail: work, error: rescue}
  rescue: {edges: {pass: review}}
  triage: {ask: Well, edges: {pass: work, fail: failed}}
"""
EDGES = {
    "work": {"pass": "review", "fail": "work", "error": "triage"},
    "review": {"pass": "complete", "fail": "work", "error": "rescue"},
    "rescue": {"pass": "review", "error": "failed"},
    "triage": {"pass": "work", "fail": "failed", "error": "failed"},
}
recent = st.integers(0, 3)  # how far back from the latest dispatch
verdicts = st.sampled_from(["pass", "pass", "fail", "error", "typo", None])


class Rules(RuleBasedStateMachine):
    def __init__(self, template):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        self.ledger = connect(locate(copy(template, self.folder.name)))
        self.ledger._database.execute("PRAGMA synchronous=OFF", {})  # nothing crashes here
        self.now = datetime.now(UTC)
        self.settled = {}
        self.handed_in = []
        self.claimed = set()

    def teardown(self):
        self.ledger.__exit__()
        self.folder.cleanup()

    def enter(self, operation):
        """As a command does: sweep, then work, in transactions of their own."""
        sweep(self.ledger, self.now)
        with self.ledger.reading() as tx:
            assert not any(each.overdue(self.now) for each in dispatches.pending(tx))
        with suppress(Problem), self.ledger.transaction() as tx:
            return operation(tx)

    def history(self):
        with self.ledger.reading() as tx:
            return tasks.get(tx, 1), dispatches.history(tx, 1), events.history(tx, 1)

    def pick(self, back):
        return max(1, len(self.history()[1]) - back)

    @rule()
    def ask_twice(self):
        def ask(tx):
            scheduler.hand_out(tx, [1], Source.AGENT, self.now)
            return steps.steps_of(tx, tasks.get(tx, 1), self.now)

        first = self.enter(ask)
        assert first
        assert self.enter(ask) == first

    @rule(back=recent)
    def claim(self, back):
        id = self.pick(back)
        if self.enter(lambda tx: claims.start_agent(tx, id, None, None, {}, self.now)):
            assert id not in self.claimed
            self.claimed.add(id)

    @rule(back=recent, verdict=verdicts, blank=st.sampled_from([False] * 5 + [True]))
    def settle_and_replay(self, back, verdict, blank):
        id, content = self.pick(back), "" if blank else f"Handoff {len(self.handed_in)}"
        self.enter(
            lambda tx: settle.hand_in(tx, dispatches.lock(tx, id), verdict, content, self.now)
        )
        before = self.history()
        assert not self.enter(
            lambda tx: settle.hand_in(tx, dispatches.lock(tx, id), verdict, content, self.now)
        ).accepted
        assert self.history() == before
        self.handed_in += [content] if content else []
        self.ask_twice()

    @rule(minutes=st.sampled_from([1, 21, 45]))
    def time_passes_and_someone_looks(self, minutes):
        self.now += timedelta(minutes=minutes)
        known = len(self.history()[1])
        self.enter(lambda tx: None)
        assert not any(each.deadline_at for each in self.history()[1][known:])

    @rule(back=recent, verdict=verdicts)
    def answer(self, back, verdict):
        id = self.pick(back)
        self.enter(lambda tx: answer.give_answer(tx, Caller(), id, verdict or "", "", self.now))

    @rule(back=recent)
    def extend(self, back):
        id = self.pick(back)
        self.enter(lambda tx: control.extend(tx, Caller(), id, 10, self.now))

    @rule()
    def cancel(self):
        self.enter(lambda tx: control.cancel(tx, Caller(), 1, self.now))

    @rule(node=st.sampled_from([None, "review", "triage"]))
    def resume(self, node):
        self.enter(lambda tx: resume.resume_task(tx, Caller(), 1, resume.Request(node), self.now))

    @rule(back=recent)
    def accept(self, back):
        id = self.pick(back)
        request = resume.Request(accept=id)
        self.enter(lambda tx: resume.resume_task(tx, Caller(), 1, request, self.now))

    @invariant()
    def a_dispatch_settles_once_and_then_never_changes(self):
        _, history, log = self.history()
        for each in history:
            if not each.pending or each.id in self.settled:
                assert self.settled.setdefault(each.id, each) == each
        logged = Counter(event["dispatch_id"] for event in log if event["kind"] == "settled")
        assert logged == Counter(list(self.settled))

    @invariant()
    def only_the_current_visit_of_an_active_task_is_open(self):
        task, history, _ = self.history()
        current = [each for each in history if each.visit == task.visit]
        assert all(task.active and each in current for each in history if each.pending)
        with self.ledger.reading() as tx:
            moving = scheduler.due(tx, task) or any(each.pending for each in current)
        assert bool(moving) == task.active

    @invariant()
    def each_routing_follows_one_settlement_along_its_edge(self):
        _, history, log = self.history()
        with self.ledger.reading() as tx:
            routes = iter(events.routes(tx, 1))
        cause = None
        for event in log:
            if event["kind"] == "settled":
                cause = history[event["dispatch_id"] - 1]
            elif event["kind"] == "routed":
                node, _, target = next(routes)
                assert (cause.node.partition(".")[0], cause.reason != "cancelled") == (node, True)
                assert event["verdict"] == cause.verdict or "." in cause.node
                ring = cause.reason == "max_visits_exceeded" and target == "failed"
                assert ring or target == EDGES[node][event["verdict"]]
                cause = None

    @invariant()
    def nothing_handed_in_is_lost(self):
        with self.ledger.reading() as tx:
            kept = tx.rows("SELECT content FROM dispatches UNION SELECT content FROM events")
        assert set(self.handed_in) <= {content for (content,) in kept}


def test_the_rules_hold_whatever_happens(project):
    project.begin(MAP)
    template = Path(".os-sdlc/ledger.db").absolute()
    bounds = settings(max_examples=60, stateful_step_count=40)
    run_state_machine_as_test(lambda: Rules(template), settings=bounds)
