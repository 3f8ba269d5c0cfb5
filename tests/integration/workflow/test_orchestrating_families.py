"""What carries an orchestrator through a family: its steps, the relay and `next-step --wait`."""

import pytest

from os_sdlc.workflow.steps import next_step
from tests.support.families import CHILD, SPLITTING, actions, listing, play, split, start_parent
from tests.support.maps import SIMPLE
from tests.support.session import agent_task, context

CHAIN = ("{key: a, task: First}", "{task: Second, after: a}", "Apart")
ASKING = "nodes: {approve: {ask: Go on., edges: {go: complete}}}"


@pytest.fixture
def on_sleep(monkeypatch):
    """What happens at each of `--wait`'s ticks. A tick too many is an error."""
    happenings = []
    monkeypatch.setattr(next_step.time, "sleep", lambda _: happenings.pop(0)())
    return happenings


def finish(project, session, id, content="Did it.", still_running=()):
    """A background agent settles. Return what the orchestrator hears when it tries to stop."""
    step = next(each for each in project.steps(id) if each["implementation_id"] == id)
    if step["action"] == "dispatch":
        session.launch(step["dispatch_id"], f"a{step['dispatch_id']}")
    project.stop(step["dispatch_id"], "done", content)
    return session.stop(None, tasks=[agent_task(each) for each in still_running])


def test_the_orchestrator_may_stop_only_while_the_family_has_nothing_for_it(project, session):
    start_parent(project)
    assert "Run `os-sdlc next-step 1` now" in context(finish(project, session, 1, listing(*CHAIN)))
    ids = {step["implementation_id"]: step["dispatch_id"] for step in project.steps(1)}
    session.launch(ids[2], "a2"), session.launch(ids[4], "a4")

    assert finish(project, session, 4, still_running=["a2"]) is None
    assert "run `os-sdlc next-step 1` now" in context(finish(project, session, 2))
    assert "run `os-sdlc next-step 1` now" in context(finish(project, session, 3))
    assert session.stop(None) is None
    assert [step["node"] for step in project.steps(1)] == ["review"]


def test_next_step_never_tells_its_caller_to_ask_the_same_again(project):
    start_parent(project)
    split(project, *CHAIN), play(project, 4)
    assert "next-step" not in project.run("next-step", 1).out
    assert "next-step" not in project.run("next-step").out
    assert project.steps(4)[0]["command"] == "os-sdlc next-step 1"


def test_a_failed_child_is_told_once_by_its_parent(project):
    start_parent(project)
    split(project, *CHAIN), play(project, 2, "stuck")
    parent, *others = project.steps(1)
    assert "0 of 3 children complete, 1 failed" in parent["instruction"]
    assert "`os-sdlc resume 2`" in parent["instruction"]
    assert ["question" in step for step in others] == [False, False]


def test_the_last_childs_failure_offers_no_resume_that_its_parent_would_miss(project):
    start_parent(project)
    split(project, "One")
    assert "resume" not in play(project, 2, "stuck")["next"][0]["instruction"]
    assert "`os-sdlc resume 1 --at build`" in project.steps(2)[0]["instruction"]


def test_wait_returns_with_the_parents_next_step(project, on_sleep):
    start_parent(project)
    split(project, "One")
    dispatch = project.steps(1)[1]["dispatch_id"]
    project.ok("subagent-start", dispatch)
    on_sleep += [lambda: None, lambda: project.stop(dispatch)]
    assert [step["node"] for step in project.steps(1, "--wait")] == ["review"]


def test_wait_does_not_block_on_children_that_only_a_person_can_move(project, on_sleep):
    start_parent(project, child=ASKING)
    after = project.start(SIMPLE, "--after", 1)
    split(project, "One")
    assert actions(project, 1, "--wait") == {1: "await_children", 3: "await_human"}
    assert actions(project, after, "--wait") == {after: "await_dependencies"}


@pytest.mark.parametrize("cut_off", ["cancel", "deadline"])
def test_a_parent_that_is_cut_off_names_its_descendants_agents(project, cut_off):
    project.write("../leaf.yaml", CHILD.replace("{edges", "{deadline_minutes: 90, edges"))
    map = SPLITTING.replace("each:", "deadline_minutes: 5, each:")
    start_parent(project, map, child="nodes: {all: {map: leaf.yaml, edges: {pass: complete}}}")
    split(project, "One")
    working = project.steps(1)[-1]["dispatch_id"]
    project.ok("cancel", 1) if cut_off == "cancel" else project.advance(minutes=6)
    assert project.steps(1)[0]["stop_first"] == [working]
