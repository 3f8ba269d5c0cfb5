"""next-step, and when clocks start."""

from datetime import datetime, timedelta

import pytest

from tests.support.maps import RESCUE
from tests.support.programs import eventually
from tests.support.project import finish

pytestmark = pytest.mark.usefixtures("each_database")


def test_the_deadline_starts_when_the_work_is_handed_out(project):
    project.start(RESCUE)
    project.advance(days=3)
    assert [(row["dispatch_id"], row["state"]) for row in project.rows()] == [(None, "ready")]
    project.steps()
    times = [
        datetime.fromisoformat(project.dispatch(1)[key]) for key in ("deadline_at", "created_at")
    ]
    assert (times[0] - times[1], project.ending(1)) == (timedelta(minutes=45), "running")


def test_status_reaps_but_starts_no_clock(project):
    project.begin(RESCUE)
    project.advance(minutes=46)
    [row] = project.rows()
    assert (row["dispatch_id"], row["state"], row["reason"]) == (1, "failed", "deadline_exceeded")
    assert (row["current_node"], row["action"]) == ("rescue", "dispatch")
    project.advance(days=1)
    [step] = project.steps()
    assert (step["dispatch_id"], step["host"], step["model"]) == (2, "codex", "big")
    assert "os-sdlc run --dispatch 2" in step["instruction"]
    assert project.rows()[0]["last_failure"]["dispatch_id"] == 1


def test_stop_first_outlasts_a_question_but_not_the_next_worker(project):
    project.begin()
    project.advance(minutes=21)
    assert project.steps()[0]["stop_first"] == [1]
    project.ok("answer", 2, "redo")
    assert project.steps()[0]["stop_first"] == [1]
    assert project.stop(3, "again")["next"][0]["stop_first"] == []


def test_a_question_has_no_deadline_unless_it_sets_one(project):
    for deadline in ("", "deadline_minutes: 5, "):
        project.start(f"nodes: {{q: {{ask: Well, {deadline}edges: {{go: complete}}}}}}")
    project.advance(days=400)
    assert [project.ending(id) for id in (1, 2)] == ["running", "deadline_exceeded"]


def test_limit_hands_out_no_more_once_that_many_run(project):
    for _ in range(3):
        project.start()
    answer = project.ok("next-step", "--limit", 2)
    assert ([step["implementation_id"] for step in answer["steps"]], answer["held_back"]) == (
        [1, 2],
        [3],
    )
    project.stop(1, "error")  # now a question, which takes no room
    assert [step["action"] for step in project.steps("--limit", 2)] == [
        "await_human",
        "dispatch",
        "dispatch",
    ]


def test_a_closing_step_says_where_the_work_is(project):
    project.stop(project.begin())
    [step] = project.steps(1)
    assert (step["action"], step["directory"]) == ("complete", str(project.root))
    assert (step["branch"], step["uncommitted"]) == ("main", False)
    project.git("config", "status.showUntrackedFiles", "no")
    project.write("new.py", "")
    assert "with uncommitted changes" in project.steps(1)[0]["instruction"]


def test_with_no_id_the_ten_that_finished_last_are_shown(project):
    for _ in range(11):
        project.ok("cancel", project.start())
    answer = project.ok("next-step")
    assert answer["steps"] == []
    assert [step["implementation_id"] for step in answer["finished"]] == list(range(11, 1, -1))


def test_wait_returns_at_once_with_work_to_do_or_nothing_running(project):
    project.start()
    assert project.steps("--wait", "--timeout", 9999)[0]["action"] == "dispatch"
    project.stop(1, "error")
    assert project.steps("--wait", "--timeout", 9999)[0]["action"] == "await_human"


def test_wait_prints_the_steps_at_its_timeout(project):
    project.ok("subagent-start", project.begin())
    assert project.steps("--wait", "--timeout", 0.01)[0]["action"] == "await_completion"


def test_wait_reaps_as_it_goes(project):
    project.ok("subagent-start", project.begin(RESCUE))
    project.begin(RESCUE.replace("error: rescue", "other: rescue"))
    project.expire(2)  # once this is reaped, the waiter is known to be waiting
    waiter = project.spawn("next-step", 1, "--wait", "--json")
    eventually(lambda: project.sql("SELECT state FROM dispatches WHERE id = 2") == [("failed",)])
    assert waiter.poll() is None
    project.expire(1)
    assert finish(waiter).json["steps"][0]["node"] == "rescue"
