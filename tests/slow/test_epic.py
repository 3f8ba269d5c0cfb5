"""The bundled `epic` map under the runner, with a shell script for its agents."""

import os
import random
import re
import signal

import pytest

from tests.support.epics import Epic
from tests.support.families import listing, states
from tests.support.landing import until
from tests.support.project import finish

TWO = listing("{key: a, task: Write a}", "{task: Write b, after: a}")


def run(epic, *flags):
    return epic.project.run("run", 1, *flags, *epic.agent)


def paste_from(project, text, start):
    """Paste the first command in the text that begins so."""
    command = re.search(rf"os-sdlc {start}[\w -]*", text)
    assert command, text
    assert project.paste(command[0]).status == 0


@pytest.mark.parametrize("jobs", [1, 4])
def test_eight_children_with_dependencies_and_a_conflict_complete(project, jobs):
    epic = Epic(project)
    run(epic)
    assert states(project) == ["active"]  # nothing is built until a person says so
    epic.approve()
    done = run(epic, "--jobs", jobs)
    assert done.status == 0, done
    epic.assert_whole()


def test_killed_again_and_again_it_starts_no_child_twice_and_repeats_no_complete_one(project):
    epic, chance = Epic(project), random.Random(15)
    run(epic), epic.approve()

    def events():
        return project.sql("SELECT count(*) FROM events")[0][0]

    def work_of_the_complete():
        query = """SELECT implementation_id, count(*) FROM dispatches WHERE implementation_id IN (
            SELECT id FROM implementations WHERE state = 'complete') GROUP BY implementation_id"""
        return set(project.sql(query))

    kills, rounds, finished = 0, 0, set()
    while states(project)[0] != "complete":
        assert (rounds := rounds + 1) < 60
        enough = events() + chance.randint(5, 60)
        runner = project.spawn("run", 1, "--jobs", 3, *epic.agent, start_new_session=True)
        until(lambda: runner.poll() is not None or events() >= enough)  # noqa: B023
        if runner.poll() is None:
            os.killpg(runner.pid, signal.SIGKILL)
            kills += 1
        finish(runner)
        held = "SELECT id FROM dispatches WHERE state = 'pending' AND lock_path IS NOT NULL"
        until(lambda: project.ok("status") and not project.sql(held))  # noqa: B023
        assert finished <= (finished := work_of_the_complete())
        # Nothing is retried, so a person resumes each step that died.
        for row in project.rows():
            if row["implementation_state"] == "failed" or row["node"] == "triage":
                at = ("--at", "build") if row["implementation_id"] == 1 else ()
                project.ok("resume", row["implementation_id"], *at)
    assert kills >= 3
    epic.assert_whole()


def test_a_plan_that_is_sent_back_is_written_again_with_the_note(project):
    epic = Epic(project)
    run(epic)
    project.ok("answer", "--task", 1, "revise", "--note", "Fewer tasks.")
    [step] = project.steps()
    brief = project.ok("brief", step["dispatch_id"])["brief"]
    assert (step["node"], "Fewer tasks." in brief, "Write left" in brief) == ("plan", True, True)


def test_a_failed_child_asks_the_person_and_build_takes_it_up(project):
    epic = Epic(project, TWO)
    run(epic), project.ok("answer", "--task", 1, "build")
    assert project.run("run", 1, "--agent-command", "false").status != 0
    project.ok("answer", "--task", 2, "abandon")
    told = epic.question()["instruction"]
    assert "failed: 2; left waiting: 3" in told
    paste_from(project, told, r"answer \d+ build")
    assert (run(epic).status, states(project)) == (0, ["complete"] * 3)


def test_a_cancelled_epic_goes_on_where_it_was(project):
    epic = Epic(project, TWO)
    run(epic), project.ok("answer", "--task", 1, "build")
    project.ok("gate", "--dispatch", project.steps(1)[1]["dispatch_id"])
    project.ok("cancel", 1)
    stopped = run(epic)
    assert (stopped.status, states(project)) == (1, ["cancelled"] * 3)
    paste_from(project, epic.question()["instruction"], "resume")
    assert (run(epic).status, states(project)) == (0, ["complete"] * 3)


def test_an_empty_plan_says_so_and_can_be_written_again(project):
    epic = Epic(project, listing())
    run(epic), project.ok("answer", "--task", 1, "build")
    ended = run(epic)
    assert "plan listed no tasks" in ended.err
    project.write("../plan", TWO)
    paste_from(project, ended.err, "resume")
    run(epic), project.ok("answer", "--task", 1, "build")
    assert (run(epic).status, states(project)) == (0, ["complete"] * 3)


def test_a_malformed_plan_is_never_put_up_for_approval(project):
    epic = Epic(project, listing("{task: Write a, after: b}"))
    assert run(epic).status != 0
    question = epic.question()
    assert (question["node"], "after names 'b'" in question["instruction"]) == ("triage", True)
    paste_from(project, question["instruction"], r"answer \d+ plan")
    project.write("../plan", TWO)
    run(epic)
    assert epic.question()["node"] == "approve"
