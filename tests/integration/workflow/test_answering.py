"""Naming a question by its task, and what happens when the two kinds of id are mixed up."""

import re

import pytest

from os_sdlc import Client

ASKS = """
    nodes:
      approve: {ask: Well, edges: {yes: build, no: failed, enough: complete}}
      build: {edges: {done: complete}}
"""
WORKS_FIRST = (
    "nodes: {work: {edges: {done: approve}}, approve: {ask: Well, edges: {yes: complete}}}"
)


@pytest.fixture
def crossed(project):
    """Three tasks wait for answers, each at a dispatch whose id is not its own."""
    project.start(WORKS_FIRST), project.start(ASKS)
    project.stop(project.steps(1)[0]["dispatch_id"])
    project.start(ASKS)
    assert [row["dispatch_id"] for row in project.rows()] == [3, 1, 4]


@pytest.mark.parametrize("words", [("--task", 2, "yes"), ("yes", "--task", 2), ("--task=2", "yes")])
def test_the_task_can_be_named(project, each_database, crossed, words):
    reply = project.ok("answer", *words)
    assert (reply["dispatch_id"], reply["current_node"], reply["advice"]) == (1, "build", None)
    assert project.error("answer", *words)["code"] == "no_question"


def test_the_client_takes_it_as_the_command_does(project, crossed):
    assert Client().answer("yes", task=2)["dispatch_id"] == 1
    assert Client().answer(verdict="yes", task=3)["dispatch_id"] == 4
    assert Client().answer(dispatch_id=3, verdict="yes")["implementation_id"] == 1


@pytest.mark.parametrize("verdict", ["yes", "no", "enough"])
def test_an_id_that_could_be_another_tasks_is_pointed_out_and_can_be_undone(
    project, crossed, verdict
):
    said = project.run("answer", 1, verdict).out
    assert "Dispatch 1 is a question of task 2" in said
    assert project.paste(re.search("os-sdlc resume .*", said)[0]).status == 0
    assert project.paste(re.search("os-sdlc answer --task .*", said)[0]).status == 0
    assert [project.history(id)["action"] for id in (1, 2)] == ["complete", "await_human"]


def test_a_refusal_offers_the_task_that_may_have_been_meant(project, crossed):
    problem = project.error("answer", 2, "yes")
    assert problem["code"] == "wrong_kind"
    assert "os-sdlc answer --task 2 yes" in problem["remedy"]


@pytest.mark.parametrize("words", [(), ("yes",), ("one", "yes"), ("--task", 2, 1, "yes")])
def test_other_lines_are_wrong_usage(project, crossed, words):
    assert project.run("answer", *words).status == 2
