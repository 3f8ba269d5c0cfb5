"""The rules of `map` nodes: starting, ordering, joining, cancelling and resuming children."""

import re
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest

from os_sdlc import Client
from tests.support.commands import DONE
from tests.support.families import (
    CHILD,
    ONE_CHILD,
    SPLITTING,
    actions,
    listing,
    play,
    split,
    start_parent,
    states,
)
from tests.support.maps import SIMPLE

IN_90_MINUTES = SPLITTING.replace("each:", "deadline_minutes: 90, each:")
CHAIN = ("{key: a, task: First}", "{task: Second, after: a}", "Apart")


def paste_remedy(project, id=1):
    handoff = project.history(id)["dispatches"][-1]["content"]
    assert project.paste(re.search("os-sdlc resume .*", handoff)[0]).status == 0


def test_a_parent_waits_for_a_child_for_each_task(project, each_database):
    start_parent(project)
    (step,) = split(project, *CHAIN)["next"]
    assert (step["action"], step["children"], step["deadline_at"]) == (
        "await_children",
        [2, 3, 4],
        None,
    )
    assert actions(project, 1) == {
        1: "await_children",
        2: "dispatch",
        3: "await_dependencies",
        4: "dispatch",
    }
    assert [row["parent_id"] for row in project.rows()] == [None, 1, 1, 1]
    assert {row["directory"] for row in project.rows()} == {str(project.root)}
    for id in (2, 4, 3):
        closing = play(project, id)["next"][0]
    assert "os-sdlc next-step 1" in closing["instruction"]
    assert [step["node"] for step in project.steps(1)] == ["review"]


def test_with_no_list_one_child_gets_the_parents_task(project):
    start_parent(project, ONE_CHILD)
    assert actions(project, 1) == {1: "await_children", 2: "dispatch"}
    assert project.history(2)["task"] == "Add CSV export"


def test_a_parent_takes_no_room(project):
    start_parent(project)
    split(project, "One", "Two")
    assert actions(project, "--limit", 1) == {1: "await_children", 2: "dispatch"}


def test_a_priority_counts_only_within_its_list(project):
    project.start()
    start_parent(project)
    project.start(SIMPLE, "--priority", 1), project.start()
    split(project, "Low", "{task: High, priority: 99}", id=2)
    assert list(actions(project)) == [3, 1, 2, 6, 5, 4]


def test_a_key_counts_only_within_its_list(project):
    start_parent(project, SPLITTING, "--key", "a"), start_parent(project)
    split(project, *CHAIN), split(project, *CHAIN, id=2)
    assert project.history(7)["waits_for"] == [6]
    assert project.history(project.start(SIMPLE, "--after", "a"))["waits_for"] == [1]


def test_a_failed_child_fails_the_node_and_resuming_repeats_no_complete_one(project, each_database):
    start_parent(project)
    split(project, *CHAIN)
    play(project, 2, "stuck")
    assert states(project) == ["active", "failed", "active", "active"]
    play(project, 4)
    assert states(project) == ["failed", "failed", "active", "complete"]
    assert "failed: 2; left waiting: 3" in project.history()["why"][0]["detail"]

    paste_remedy(project)
    assert actions(project, 1) == {1: "await_children", 2: "dispatch", 3: "await_dependencies"}
    play(project, 2), play(project, 3), play(project, 1)
    assert states(project) == ["complete"] * 4
    assert len(project.history(4)["dispatches"]) == 1


def test_cancelling_a_parent_cancels_its_descendants_and_resuming_takes_them_up(
    project, each_database
):
    project.write("../leaf.yaml", CHILD)
    start_parent(project, child="nodes: {all: {map: leaf.yaml, edges: {pass: complete}}}")
    split(project, "One", "Two")
    assert actions(project, 1) == dict.fromkeys((1, 2, 3), "await_children") | {
        4: "dispatch",
        5: "dispatch",
    }
    play(project, 4)
    project.ok("cancel", 1)
    assert states(project) == ["cancelled", "complete", "cancelled", "complete", "cancelled"]

    project.ok("resume", 1)
    assert actions(project, 1) == {1: "await_children", 3: "await_children", 5: "dispatch"}
    play(project, 5)
    assert [step["node"] for step in project.steps(1)] == ["review"]


def test_cancelling_a_failed_parent_ends_the_children_that_it_left_waiting(project):
    start_parent(project)
    split(project, *CHAIN[:2])
    play(project, 2, "stuck")
    assert project.ok("cancel", 1)["changed"]
    assert states(project) == ["failed", "failed", "cancelled"]


def test_a_complete_parent_leaves_no_child_waiting_or_to_resume(project):
    start_parent(project, SPLITTING.replace("fail: failed", "fail: review"))
    split(project, *CHAIN[:2])
    play(project, 2, "stuck"), play(project, 1)
    assert states(project) == ["complete", "failed", "cancelled"]
    assert project.error("resume", 2)["code"] == "cannot_resume"


def test_a_new_list_keeps_what_is_the_same_and_drops_the_rest(project):
    start_parent(project, SPLITTING.replace("fail: failed", "fail: split"))
    split(project, *CHAIN)
    play(project, 2, "stuck"), play(project, 4)
    split(project, "Apart", "{key: a, task: 'First, another way'}")
    assert states(project) == ["active", "failed", "cancelled", "complete", "active"]
    assert project.steps(1)[0]["children"] == [4, 5]


@pytest.mark.parametrize("verdicts", [("done", "again"), ("stuck", "done")])
def test_after_other_work_a_lone_child_starts_afresh(project, verdicts):
    start_parent(project, ONE_CHILD)
    project.steps()
    play(project, 2, verdicts[0]), play(project, 1, verdicts[1])
    assert actions(project, 1) == {1: "await_children", 3: "dispatch"}


def test_resuming_at_the_node_does_not_repeat_a_complete_lone_child(project):
    start_parent(project, ONE_CHILD)
    project.steps()
    play(project, 2), play(project, 1, "stuck")
    project.ok("resume", 1, "--at", "build")
    assert [(step["implementation_id"], step["node"]) for step in project.steps()] == [
        (1, "review")
    ]


def test_an_empty_list_passes_and_says_so(project):
    start_parent(project, SPLITTING.replace("pass: review", "pass: complete, error: review"))
    (step,) = split(project)["next"]
    assert (step["action"], "split listed no tasks" in step["instruction"]) == ("complete", True)
    paste_remedy(project)
    assert [step["node"] for step in project.steps()] == ["split"]


@pytest.mark.parametrize("remedy", [paste_remedy, lambda project: project.ok("resume", 1)])
def test_with_no_block_the_node_takes_its_error_edge(project, remedy):
    start_parent(project)
    (step,) = play(project, 1, content="I forgot the list.")["next"]
    assert (step["action"], "no block marked `tasks`" in step["instruction"]) == ("failed", True)
    remedy(project)
    assert [step["node"] for step in project.steps()] == ["split"]


def test_only_its_own_deadline_limits_a_parent_and_that_stops_the_children(project):
    (
        start_parent(project),
        start_parent(project, IN_90_MINUTES),
    )
    split(project, "One"), split(project, "Two", id=2)
    project.advance(days=1)
    assert states(project) == ["active", "failed", "active", "cancelled"]
    assert project.history(2)["why"][0]["reason"] == "deadline_exceeded"


def test_children_that_ended_in_time_pass_however_late_that_is_noticed(project):
    start_parent(project, IN_90_MINUTES)
    split(project, "One")
    play(project, 2)
    project.advance(days=1)
    assert [step["node"] for step in project.steps(1)] == ["review"]


def test_pausing_a_parent_pauses_its_children(project):
    start_parent(project)
    split(project, "One")
    project.ok("pause", 1)
    assert actions(project) == {1: "await_children", 2: "paused"}
    project.ok("unpause", 1)
    assert actions(project) == {1: "await_children", 2: "dispatch"}


def test_the_sub_map_is_frozen_with_its_parent_and_gets_only_the_vars_that_are_set(project):
    child = "vars: {a: own, b: own}\nnodes: {work: {prompt: '${a} ${b}', edges: {done: complete}}}"
    map = """
        vars: {a: x, b: y}
        nodes: {all: {map: child.yaml, set: {a: '${b}!'}, edges: {pass: complete}}}
    """
    start_parent(project, map, "--set", "b=z", child=child)
    (project.root.parent / "child.yaml").unlink()
    assert "z! own" in project.ok("brief", project.steps(1)[1]["dispatch_id"])["brief"]


@pytest.mark.parametrize("line", ["cancel 1", "pause 3", "subagent-stop 4 --content Fine."])
def test_a_childs_agent_may_not_steer_or_settle_for_its_family(project, line):
    start_parent(project)
    split(project, "One", "Two")
    project.steps()
    project.ok("run", "--dispatch", 3, "--agent-command", f"os-sdlc {line} --json > said; {DONE}")
    assert '"own_work"' in (project.root / "said").read_text()


def test_racing_callers_start_and_join_the_children_once(project, each_database):
    start_parent(project)
    dispatch = project.steps()[0]["dispatch_id"]
    project.ok("pause")  # so that the reply does not start them
    project.stop(dispatch, content=listing(*"ABCD"))
    project.ok("unpause")
    together = Barrier(4, timeout=30)

    def work(number):
        together.wait()
        Client().next_step(1)
        together.wait()
        step = Client().next_step(2 + number)["steps"][0]
        Client().subagent_stop(step["dispatch_id"], verdict="done", content="Did it.")
        Client().next_step(1)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert states(project) == ["active", *["complete"] * 4]
    assert [each["node"] for each in project.history()["dispatches"]] == [
        "split",
        "build",
        "review",
    ]


def test_the_runner_starts_children_and_joins_them_with_one_job(project):
    start_parent(project)
    split(project, *CHAIN)
    summary = project.ok("run", 1, "--jobs", 1, "--agent-command", DONE)
    assert states(project) == ["complete"] * 4, summary
