"""`pause` and `unpause`."""

import pytest

from tests.support.commands import DONE
from tests.support.maps import SIMPLE

TWO_STEPS = """
    nodes:
      plan: {prompt: Plan., edges: {done: approve, skip: build}}
      approve: {ask: Go on?, edges: {yes: build}}
      build: {prompt: Build., edges: {done: complete}}
""".replace("Go on?", "'Go on?'")
ASKS_FIRST = "nodes: {approve: {ask: Well, edges: {yes: build}}, build: {edges: {done: complete}}}"


def actions(project, *ids):
    return [(step["implementation_id"], step["action"]) for step in project.steps(*ids)]


def test_what_is_handed_out_goes_on_and_nothing_follows_it(project, each_database):
    dispatch = project.begin(TWO_STEPS)
    assert project.ok("pause", 1)["running"] == [dispatch]
    assert actions(project) == [(1, "dispatch")]

    (step,) = project.stop(dispatch, "skip")["next"]
    assert (step["action"], step["dispatch_id"]) == ("paused", None)
    project.advance(days=1)
    assert [(row["action"], row["paused"]) for row in project.rows()] == [("paused", True)]
    assert "Paused (1)" in project.run("status").out

    assert project.paste(step["commands"][0]).status == 0
    assert [step["node"] for step in project.steps()] == ["build"]
    kinds = [event["kind"] for event in project.history()["events"]]
    assert [kind for kind in kinds if "paused" in kind] == ["paused", "unpaused"]


def test_only_the_named_task_is_held(project):
    project.start(), project.start()
    project.ok("pause", 1)
    assert actions(project) == [(1, "paused"), (2, "dispatch")]


def test_questions_are_still_put(project):
    dispatch = project.begin(TWO_STEPS)
    project.ok("pause")
    project.start(ASKS_FIRST)
    project.stop(dispatch)
    assert actions(project) == [(1, "await_human"), (2, "await_human")]
    project.ok("answer", "--task", 1, "yes")
    assert actions(project, 1) == [(1, "paused")]


def test_with_no_id_new_tasks_are_held_too_until_every_pause_is_lifted(project, each_database):
    assert [project.ok("pause")["changed"] for _ in range(2)] == [True, False]
    assert "The whole ledger is paused" in project.run("status").out
    project.start(), project.start()
    project.ok("pause", 2)
    assert project.ok("unpause", 1)["implementations"][0]["paused"]
    assert "the whole ledger is paused" in project.run("unpause", 1).out
    assert actions(project) == [(1, "paused"), (2, "paused")]

    assert [project.ok("unpause")["changed"] for _ in range(2)] == [True, False]
    assert actions(project) == [(1, "dispatch"), (2, "dispatch")]


def test_the_runner_exits_3_when_only_paused_work_is_left(project):
    project.start(), project.start(), project.start(SIMPLE, "--after", 2)
    project.ok("pause", 2)
    result = project.run("run", "--json", "--agent-command", DONE)
    ends = [row["action"] for row in result.json["implementations"]]
    assert (result.status, ends) == (3, ["complete", "paused", "await_dependencies"])


def test_waiting_does_not_block_on_what_only_a_person_can_move(project):
    project.start(), project.start(SIMPLE, "--after", 1)
    project.ok("pause", 1)
    assert project.call("next-step", 2, "--wait", "--timeout", 600).status == 0


def test_a_pause_ends_with_its_task(project):
    project.begin()
    project.ok("pause", 1), project.ok("cancel", 1)
    assert project.ok("pause", 1)["changed"] is False
    project.ok("resume", 1)
    assert actions(project) == [(1, "dispatch")]


def test_an_unknown_id_pauses_nothing(project):
    project.start()
    assert project.error("pause", 1, 9)["code"] == "unknown_implementation"
    assert actions(project) == [(1, "dispatch")]


@pytest.mark.parametrize("line", ["pause", "pause 1", "unpause", "unpause 1"])
def test_an_agent_may_not_pause_or_unpause_its_own_task(project, line):
    project.start()
    project.ok("run", "--agent-command", f"os-sdlc {line} --json > said; {DONE}")
    assert '"own_work"' in (project.root / "said").read_text()


def test_many_paused_tasks_are_only_counted(project):
    project.ok("pause")
    project.ok("start", "--backlog", "-", stdin=str([f"Task {n}" for n in range(14)]))
    assert "Also paused: tasks 11, 12, 13 and 14." in project.run("next-step").out
    more = next(line for line in project.run("status").out.splitlines() if "4 more" in line)
    assert "Task 13" in project.paste(more.partition(": ")[2]).out
