"""The commands of a step load no library that would take longer than their own work."""

import re

HEAVY = {"alembic", "click", "pathspec", "rich", "sqlalchemy", "yaml"}


def packages_loaded_by(project, *arguments):
    result = project.call(*arguments, env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert result.status == 0, result
    loaded = set(re.findall(r"(?m)^import time:.*\| +(\w+)", result.err))
    assert "os_sdlc" in loaded
    return loaded


def test_the_commands_of_a_step(project, each_database):
    project.start()
    for command in (
        ["next-step"],
        ["subagent-start", 1],
        ["subagent-stop", 1, "--verdict", "again", "--content", "Did it."],
        ["status"],
    ):
        assert packages_loaded_by(project, *command, "--json") & HEAVY == set(), command


def test_a_run_that_lands_nothing(project, each_database):
    project.start("nodes: {work: {edges: {done: complete}}}")
    agent = "echo Did it.; echo verdict: done"
    assert packages_loaded_by(project, "run", "--agent-command", agent, "--json") & HEAVY == set()


def test_starting_steering_and_reporting_do_not_load_sqlalchemy(project):
    project.start()
    for command in (["start", "Add a page"], ["pause", 1], ["resume", 1], ["report"]):
        assert "sqlalchemy" not in packages_loaded_by(project, *command, "--json"), command
