"""Waiting for predecessors, and who goes first: under an orchestrator, and under `run`."""

import json

import pytest

from os_sdlc.ledger.dependencies import Predecessor
from os_sdlc.workflow.scheduling import scheduler
from os_sdlc.workflow.steps import next_step
from tests.support.programs import eventually
from tests.support.project import finish

ONE_STEP = "nodes:\n  work: {edges: {done: complete, bad: failed}}\n"
ASKS_FIRST = "nodes:\n  ask: {ask: Go on, edges: {go: complete}}\n"
# It notes its task, and gives the verdict `bad` for the task of that name.
AGENT = """
    echo "$OS_SDLC_TASK" >> "$HOME/order"; echo Did it.
    if [ "$OS_SDLC_TASK" = bad ]; then echo 'verdict: bad'; else echo 'verdict: done'; fi
"""
# By inherited priority, then by the longest chain, then the oldest.
MIXED = {
    "old": {},
    "young": {},
    "head": {},
    "tail": {"after": "head"},
    "high": {"priority": 1},
    "needed": {"priority": -5},
    "urgent": {"priority": 2, "after": "needed"},
    "low": {"priority": -1},
}
IN_TURN = ["needed", "urgent", "high", "head", "old", "young", "tail", "low"]


def load(project, tasks, *flags, map=ONE_STEP):
    text = json.dumps([{"task": key, "key": key, **fields} for key, fields in tasks.items()])
    path = project.write("../map.yaml", map)
    project.ok("start", "--backlog", "-", "--map", path, *flags, stdin=text)


def actions(project, *arguments):
    return {step["implementation_id"]: step["action"] for step in project.steps(*arguments)}


def settle(project, id, verdict="done"):
    return project.stop(project.steps(id)[0]["dispatch_id"], verdict)


def run(project, *arguments):
    result = project.run("run", *arguments, "--agent-command", AGENT)
    noted = project.root.parent / "home/order"
    return result, noted.read_text().split() if noted.exists() else []


@pytest.fixture
def pauses(monkeypatch):
    """What to do at each pause of `next-step --wait`. One pause too many is an error."""
    planned = []
    monkeypatch.setattr(next_step.time, "sleep", lambda seconds: planned.pop(0)())
    return planned


def test_a_task_has_no_dispatch_until_all_its_predecessors_are_complete(project, each_database):
    load(project, {"a": {}, "b": {}, "c": {"after": ["a", "b"]}})
    assert actions(project) == {1: "dispatch", 2: "dispatch", 3: "await_dependencies"}
    settle(project, 1)
    assert project.steps(3)[0]["waits_for"] == [2]
    (closing,) = settle(project, 2)["next"]
    assert "before task 3: run `os-sdlc next-step`" in closing["instruction"]
    assert project.history(3)["dispatches"] == []
    assert actions(project) == {3: "dispatch"}


def test_it_goes_on_waiting_until_a_failed_predecessor_is_resumed_and_completes(project):
    load(project, {"a": {}, "b": {"after": "a"}})
    settle(project, 1, "bad")
    assert actions(project) == {2: "await_dependencies"}
    project.ok("resume", 1)
    assert actions(project, 2) == {2: "await_dependencies"}
    settle(project, 1)
    assert actions(project) == {2: "dispatch"}


def test_a_limit_hands_out_in_turn(project, each_database):
    load(project, MIXED)
    taken = []
    for _ in MIXED:
        [step] = [each for each in project.steps("--limit", 1) if each["dispatch_id"]]
        taken.append(list(MIXED)[step["implementation_id"] - 1])
        project.stop(step["dispatch_id"])
    assert taken == IN_TURN


def test_the_runner_takes_the_same_turns(project, each_database):
    load(project, MIXED)
    result, taken = run(project)
    assert (result.status, taken) == (0, IN_TURN)


def test_a_cancelled_task_lends_no_priority(project):
    load(project, {"a": {}, "b": {}, "c": {"after": "b", "priority": 9}})
    project.ok("cancel", 3)
    assert actions(project, "--limit", 1) == {1: "dispatch"}


def test_a_chain_of_ten_thousand_passes_its_priority_on():
    awaited = {id: [Predecessor(id - 1, "active")] for id in range(2, 10_001)}
    assert scheduler.urgencies({1: 0, 10_000: 7}, awaited)[1] == (7, 9_999)
    assert len(scheduler.all_ahead_of([10_000], awaited)) == 9_999
    assert scheduler.all_ahead_of([10_000], awaited | {2: [Predecessor(1, "failed")]}) == set()


def test_a_first_question_is_put_as_soon_as_nothing_is_ahead_of_it(project):
    load(project, {"a": {}, "b": {"after": "a"}, "c": {"after": "b"}}, map=ASKS_FIRST)
    assert project.sql("SELECT implementation_id FROM dispatches") == [(1,)]
    project.ok("answer", 1, "go")
    assert run(project)[0].status == 3
    project.ok("answer", 2, "go")
    project.begin()  # it fills the limit, but a question takes no room
    assert actions(project, "--limit", 1) == {3: "await_human", 4: "dispatch"}


def test_waiting_for_a_named_task_ends_when_its_predecessor_does(project, pauses):
    load(project, {"a": {}, "b": {"after": "a"}})
    pauses += [lambda: None, lambda: settle(project, 1)]
    assert (actions(project, 2, "--wait"), pauses) == ({2: "dispatch"}, [])


def test_nobody_waits_for_what_only_a_person_can_move(project, pauses):
    load(project, {"a": {}, "b": {"after": "a"}, "c": {"after": "b"}})
    load(project, {"d": {}, "e": {"after": "d"}}, map=ASKS_FIRST)
    settle(project, 1, "bad")
    assert set(actions(project, "--wait").values()) == {"await_dependencies", "await_human"}
    assert set(actions(project, 3, 5, "--wait").values()) == {"await_dependencies"}


def test_a_run_ends_when_only_tasks_behind_a_failure_are_left(project):
    load(project, {"bad": {}, "b": {"after": "bad"}, "c": {"after": "b"}, "free": {}})
    result, taken = run(project, "--jobs", 2)
    assert (result.status, sorted(taken)) == (1, ["bad", "free"])


def test_a_run_takes_only_what_is_named_and_says_what_that_waits_for(project):
    load(project, {"a": {}, "b": {"after": "a"}, "c": {"after": "b"}, "d": {"after": "c"}})
    result, taken = run(project, 3)
    assert (result.status, taken, "os-sdlc run 1 2 3\n" in result.out) == (3, [], True)
    result, taken = run(project, 3, 2, 1)
    assert (result.status, taken) == (0, ["a", "b", "c"])


def test_a_run_waits_for_a_predecessor_that_someone_else_works_on(project):
    load(project, {"a": {}, "b": {"after": "a"}})
    project.ok("subagent-start", project.steps(1)[0]["dispatch_id"])
    log = project.root.parent / "run.log"
    with log.open("w") as output:
        runner = project.spawn("run", 2, "--agent-command", AGENT, stdout=output)
    eventually(lambda: "waits for work" in log.read_text())
    project.stop(1)
    assert finish(runner).status == 0


def test_a_backlog_runs_in_worktrees_that_are_made_in_turn(project):
    load(project, {"b": {"after": "a"}, "a": {}, "c": {}}, "--worktree")
    result, taken = run(project)
    assert (result.status, taken) == (0, ["a", "b", "c"])
    handed_out = project.sql("SELECT implementation_id, node FROM dispatches ORDER BY id")
    assert handed_out == [(id, node) for id in (2, 1, 3) for node in ("prepare", "work")]


def test_a_runner_that_has_no_agents_left_prepares_no_more_worktrees(project):
    load(project, {"a": {}, "b": {}}, "--worktree")
    stopped = project.run("run", "--json", "--agent-command", "echo 'rate limit exceeded'; exit 1")
    assert "rate limit" in stopped.json["stopped"]
    assert project.history(2)["dispatches"] == []
