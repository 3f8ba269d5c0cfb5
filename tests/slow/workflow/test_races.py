"""Real processes that race on one ledger, or die in the middle of a change."""

import itertools
import json
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from threading import Barrier

import pytest

from os_sdlc.ledger import dispatches
from os_sdlc.model import Outcome, Reason, Source, failure
from tests.stress.children import KILLED, Child, die_at, together

pytestmark = pytest.mark.usefixtures("each_database")

LINE = """
nodes:
  first: {edges: {done: second, skip: complete}}
  second: {edges: {done: complete}}
"""


def fanning_out(width):
    review = {
        "parallel": {f"b{n}": {"prompt": "Look."} for n in range(width)},
        "edges": {"pass": "merge", "fail": "failed"},
    }
    return json.dumps({"nodes": {"review": review, "merge": {"edges": {"done": "complete"}}}})


def stop(id, verdict="done", content="Did it."):
    return ["subagent-stop", id, "--json", "--verdict", verdict, "--content", content]


def replies(commands):
    results = together(commands)
    assert [result.err for result in results if result.status] == []
    return [result.json for result in results]


def logged(project, kind, column="detail"):
    query = f"SELECT {column} FROM events WHERE kind = :kind ORDER BY id"
    return [value for (value,) in project.sql(query, kind=kind)]


def test_32_settling_one_dispatch_have_one_winner_and_lose_nothing(project):
    id = project.begin(LINE)
    attempts = [(("done", "skip")[n % 2], f"Handoff {n}") for n in range(32)]
    answers = replies([stop(id, *attempt) for attempt in attempts])
    [(verdict, content)] = itertools.compress(attempts, (each["accepted"] for each in answers))
    assert {each["verdict"] for each in answers} == {verdict}
    assert project.dispatch(id)["content"] == content
    assert logged(project, "routed", "verdict") == [verdict]
    losers = [text for _, text in attempts if text != content]
    assert sorted(logged(project, "content_kept", "content")) == sorted(losers)


def test_20_asking_for_the_next_step_get_one_dispatch(project):
    project.start()
    answers = replies([["next-step", "--json"]] * 20)
    assert [[step["dispatch_id"] for step in each["steps"]] for each in answers] == [[1]] * 20
    assert project.sql("SELECT id FROM dispatches") == [(1,)]


def test_asking_at_once_for_different_tasks_keeps_to_the_limit(project):
    ids = [project.start() for _ in range(20)]
    answers = replies([["next-step", id, "--limit", 3, "--json"] for id in ids])
    assert sum(len(each["steps"]) for each in answers) == 3


@pytest.mark.parametrize("round", range(3))
def test_20_using_a_new_ledger_all_succeed(project, round):
    path = project.write("line.yaml", LINE)
    tasks = [f"Task {n}" for n in range(20)]
    answers = replies([["start", task, "--map", path, "--json"] for task in tasks])
    told = [(each["implementation_id"], task) for each, task in zip(answers, tasks, strict=True)]
    assert sorted(project.sql("SELECT id, task FROM implementations")) == sorted(told)


def test_many_claims_have_one_winner(project):
    id = project.begin()
    names = [f"agent-{n}" for n in range(16)]
    results = together([["subagent-start", id, "--json", "--agent-id", name] for name in names])
    [winner] = itertools.compress(names, (result.status == 0 for result in results))
    assert [each.json["error"]["code"] for each in results if each.status] == [
        "already_claimed"
    ] * 15
    assert project.sql("SELECT claimed_by FROM dispatches") == [(winner,)]
    assert logged(project, "claimed") == [winner]


def test_branches_that_settle_at_once_fire_the_join_once(project):
    branches = project.steps(project.start(fanning_out(12)))
    answers = replies([stop(step["dispatch_id"], "pass") for step in branches])
    assert [each["accepted"] for each in answers] == [True] * 12
    assert logged(project, "routed") == ["review -> merge"]
    assert sum(step["node"] == "merge" for each in answers for step in each["next"]) == 1


def test_many_reapers_fail_an_overdue_dispatch_once(project):
    id = project.begin()
    project.expire(id)
    *_, late = replies([["status", "--json"]] * 12 + [stop(id)])
    assert (late["accepted"], late["reason"]) == (False, "deadline_exceeded")
    assert logged(project, "routed") == ["work -> triage"]


def test_a_burst_of_64_ends_with_no_lock_error(project):
    for _ in range(48):
        project.start(LINE)
    settlements = [stop(step["dispatch_id"]) for step in project.steps()]
    answers = replies(settlements + [["next-step", "--json"], ["status", "--json"]] * 8)
    assert [each["accepted"] for each in answers[:48]] == [True] * 48
    assert logged(project, "routed") == ["first -> second"] * 48
    assert logged(project, "dispatched") == ["first"] * 48 + ["second"] * 48


def standing(project, id):
    """All that a settlement changes."""
    [(owner,)] = project.sql("SELECT implementation_id FROM dispatches WHERE id = :id", id=id)
    queries = (
        "SELECT state, node, visit, visit_counts FROM implementations WHERE id = :id",
        "SELECT node, state, content FROM dispatches WHERE implementation_id = :id ORDER BY id",
        "SELECT kind, detail FROM events WHERE implementation_id = :id ORDER BY id",
    )
    return [project.sql(query, id=owner) for query in queries]


@pytest.mark.parametrize(
    ("map", "verdict"), [(LINE, "done"), (fanning_out(1), "pass")], ids=["edge", "join"]
)
def test_a_kill_at_any_statement_leaves_both_settling_and_routing_or_neither(project, map, verdict):
    model = project.begin(map)
    neither = standing(project, model)
    project.ok(*stop(model, verdict))
    both = standing(project, model)

    id, left = project.begin(map), []
    for statement in itertools.count(1):
        result = Child(stop(id, verdict), prepare=partial(die_at, statement)).finish()
        if result.status != KILLED:
            break
        left.append(standing(project, id))

    # The last kill comes after the commit, so the run that survives is a replay.
    assert left.index(both) > 10
    assert left == [neither] * left.index(both) + [both]
    assert result.json["accepted"] is False
    assert standing(project, id) == both


def test_an_agent_racing_the_reaper_settles_once(project):
    id = project.begin()
    outcomes = [Outcome("done", "Did it."), failure(Reason.DEADLINE_EXCEEDED, "late")] * 4
    start = Barrier(len(outcomes), timeout=60)

    def attempt(outcome):
        with project.ledger() as ledger:
            now = ledger.now()
            start.wait()
            with ledger.transaction() as tx:
                return dispatches.settle_if_pending(tx, id, outcome, Source.AGENT, now)

    with ThreadPoolExecutor(len(outcomes)) as pool:
        won = list(pool.map(attempt, outcomes))

    assert won.count(True) == 1
    assert project.dispatch(id)["verdict"] == outcomes[won.index(True)].verdict
