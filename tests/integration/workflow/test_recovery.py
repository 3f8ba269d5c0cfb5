"""start, answer, extend, cancel and resume."""

import pytest

from tests.support.maps import LINE, REVIEW

pytestmark = pytest.mark.usefixtures("each_database")


def late(project, id, verdict="done"):
    project.advance(minutes=21)
    assert project.stop(id, verdict, "Late work.")["accepted"] is False


def test_start_warns_of_a_shared_checkout_and_takes_a_long_task_by_file(project):
    assert project.run("start", "One").err == ""
    result = project.run("start", "--file", project.write("task.md", "Two\n" * 50_000))
    assert "task 1 also works in" in result.err
    assert project.history(2)["task"] == "Two\n" * 50_000
    assert project.error("start", " ")["code"] == "blank_task"


def test_an_answer_routes_and_its_note_reaches_the_next_brief(project):
    project.stop(project.begin(), "error", "No database.")
    assert project.error("answer", 2, "rdeo")["remedy"].count("os-sdlc answer 2 ") == 2
    assert project.error("answer", 1, "done")["code"] == "wrong_kind"
    assert project.ok("answer", 2, "Redo", "--note", "Use SQLite.")["current_node"] == "work"
    assert project.ok("answer", 2, "abandon")["accepted"] is False
    brief = project.ok("brief", project.steps()[0]["dispatch_id"])["brief"]
    assert "Use SQLite." in brief
    assert "Dispatch 1 (work) failed with agent_error: No database." in brief


def test_an_extension_survives_the_claim(project):
    project.ok("extend", project.begin(), 30)
    project.ok("subagent-start", 1)
    project.advance(minutes=49)
    assert project.ending(1) == "running"
    assert project.error("extend", 1, 0)["code"] == "bad_minutes"
    project.advance(minutes=2)
    assert project.error("extend", 1, 30)["code"] == "already_settled"


def test_cancelling_routes_nowhere_and_can_be_repeated(project):
    project.begin(REVIEW)
    assert project.ok("cancel", 1)["stop_first"] == [1, 2]
    assert project.ok("cancel", 1)["changed"] is False
    assert [each["reason"] for each in project.history()["dispatches"]] == ["cancelled"] * 2
    assert project.stop(1, "pass")["next"][0]["action"] == "cancelled"
    project.ok("resume", 1)
    assert [(step["dispatch_id"], step["stop_first"]) for step in project.steps()] == [
        (3, [1, 2]),
        (4, [1, 2]),
    ]


def test_resume_enters_the_node_that_failed_and_cancels_what_was_open(project):
    project.stop(project.begin(LINE))
    project.stop(2, "error")
    assert project.ok("resume", 1)["implementations"][0]["current_node"] == "work"
    assert project.ending(3) == "cancelled"
    assert project.error("resume", 1, "--at", "pln")["remedy"].endswith("resume 1 --at plan")
    project.ok("resume", 1, "--at", "plan")
    assert project.steps()[0]["node"] == "plan"


def test_resume_after_abandoning_goes_to_the_failure_and_not_the_question(project):
    project.stop(project.begin(), "error")
    project.ok("answer", 2, "abandon")
    assert project.ok("resume", 1)["implementations"][0]["current_node"] == "work"


def test_resume_refuses_started_or_complete_work_and_then_changes_none(project):
    project.ok("cancel", project.start())
    project.ok("subagent-start", project.begin())
    assert "os-sdlc cancel 2" in project.error("resume", 1, 2)["remedy"]
    assert project.history(1)["implementation_state"] == "cancelled"
    project.stop(1)
    assert project.error("resume", 2)["code"] == "cannot_resume"


def test_resume_moves_work_whose_directory_is_gone(project, tmp_path):
    (gone := tmp_path / "gone").mkdir()
    project.ok("cancel", project.start(LINE, "--dir", gone))
    gone.rmdir()
    assert project.paste(project.error("resume", 1)["remedy"].partition(": ")[2]).status == 0
    assert project.steps()[0]["directory"] == str(project.root)


def test_accept_routes_on_a_late_handoff_once_and_leaves_the_failed_row(project):
    late(project, project.begin(), "again")
    before = project.dispatch(1)
    assert project.rows()[0]["commands"][-1] == "os-sdlc resume 1 --accept 1"
    project.ok("resume", 1, "--accept", 1)
    accepted = project.dispatch(3)
    assert (accepted["state"], accepted["verdict"], accepted["content"]) == (
        "complete",
        "again",
        "Late work.",
    )
    assert {**project.dispatch(1), "age_seconds": 0} == {**before, "age_seconds": 0}
    assert project.ending(2) == "cancelled"
    assert project.error("resume", 1, "--accept", 1)["code"] == "cannot_accept"


def test_accept_takes_the_latest_failed_attempt_only(project):
    project.begin("nodes: {work: {edges: {done: complete, error: work}}}")
    late(project, 1)
    late(project, 2)
    assert "dispatch 2 came after it" in project.error("resume", 1, "--accept", 1)["message"]
    assert (
        project.ok("resume", 1, "--accept", 2)["implementations"][0]["implementation_state"]
        == "complete"
    )


def test_accept_needs_a_handoff_with_a_declared_verdict(project):
    project.begin()
    project.advance(minutes=21)
    assert "no late handoff" in project.error("resume", 1, "--accept", 1)["message"]
    project.stop(1, "dnoe")
    assert "no verdict" in project.error("resume", 1, "--accept", 1)["message"]


def test_accepting_branches_decides_the_join_again(project):
    project.begin(REVIEW)
    late(project, 1, "pass")
    late(project, 2, "pass")
    assert project.ok("resume", 1, "--accept", 2)["implementations"][0]["current_node"] == "triage"
    assert project.rows()[0]["commands"][-1:] == ["os-sdlc resume 1 --accept 1"]
    assert (
        project.ok("resume", 1, "--accept", 1)["implementations"][0]["implementation_state"]
        == "complete"
    )


def test_an_old_join_is_not_accepted_over_a_newer_verdict(project):
    project.begin(REVIEW)
    project.stop(2, "pass")
    late(project, 1, "pass")
    project.ok("resume", 1)
    project.stop(project.steps()[1]["dispatch_id"], "fail")
    assert "dispatch 5 came after it" in project.error("resume", 1, "--accept", 1)["message"]


def test_a_misspelt_replay_does_not_spoil_a_late_handoff(project):
    late(project, project.begin())
    project.stop(1, "dne", "Again.")
    assert project.ok("resume", 1, "--accept", 1)["implementations"][0]["current_node"] is None
    assert "Again." in [event["content"] for event in project.history()["events"]]


def test_an_accepted_failure_is_not_where_resume_goes(project):
    project.begin(
        "nodes: {a: {edges: {done: b}}, b: {ask: Ship, edges: {yes: complete, no: failed}}}"
    )
    late(project, 1)
    project.ok("resume", 1, "--accept", 1)
    project.ok("answer", 3, "no")
    assert project.ok("resume", 1)["implementations"][0]["current_node"] == "b"
