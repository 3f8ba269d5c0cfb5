"""What people and orchestrators see of tasks that wait, and of a ledger that is shared."""

import json
import re

import pytest
from rich.cells import cell_len

from os_sdlc.ledger.connection import Transaction
from tests.support import site
from tests.support.commands import DONE
from tests.support.project import Project
from tests.support.session import context

ONE_STEP = "nodes: {work: {edges: {done: complete}}}"


def page(path="/"):
    """A page's words, without its markup."""
    response = site.get(path)
    assert response.status_code == 200, response.text
    return " ".join(re.sub(r"<[^>]*>", " ", response.text).split())


def every_view(project, id, *, short_ones=True):
    """The words of the terminal's views, of the step and of the pages, unwrapped."""
    commands = [("status",), ("implementation-status", id), ("next-step", id)]
    commands += [("run", id, "--agent-command", "false"), ("report",)] if short_ones else []
    printed = [" ".join(project.run(*command).out.split()) for command in commands]
    return [*printed, page(), page(f"/implementations/{id}")]


def queue_behind_the_first(project, count):
    tasks = [{"task": f"Task {number}", "after": "first"} for number in range(count)]
    backlog = project.root.parent / "backlog.json"
    backlog.write_text(json.dumps(tasks))
    project.ok("start", "--backlog", backlog, "--map", project.root.parent / "map.yaml")


def test_a_row_a_history_and_a_step_say_the_same_of_a_waiting_task(project, each_database):
    project.start(ONE_STEP)
    project.start(ONE_STEP, "--after", 1, "--key", "pdf", "--priority", 3, "--worktree")
    wanted = {
        "implementation_state": "active",
        "action": "await_dependencies",
        "waits_for": [1],
        "key": "pdf",
        "priority": 3,
        "base": "main",
        "landed_commit": None,
        "repository": str(project.root),
    }
    [step], row, history = project.steps(2), project.rows()[1], project.history(2)
    for reply in (step, row, history):
        assert {name: reply[name] for name in wanted} == wanted
    assert (step["dispatch_id"], row["state"], history["dispatches"]) == (None, "waiting", [])
    assert "Waiting (1)" in project.run("status").out


@pytest.mark.parametrize("cancelled", [False, True])
def test_no_view_names_a_worktree_that_was_never_made(project, cancelled):
    project.ok("subagent-start", project.begin("nodes: {work: {edges: {done: complete}}}"))
    project.start(ONE_STEP, "--after", 1, "--worktree")
    if cancelled:
        project.ok("cancel", 2)
        assert project.steps(2)[0]["work_location"]["found"] == "not_made"
    project.ok("cancel", 1)
    assert project.history(2)["directory_planned"]
    for words in every_view(project, 2):
        assert not re.search("worktrees/2|os-sdlc/2|released", words), words


@pytest.mark.parametrize("how", ["failed", "was cancelled"])
def test_a_task_whose_predecessor_will_not_complete_needs_a_person(project, how):
    dispatch = project.begin(ONE_STEP)
    project.start(ONE_STEP, "--after", 1)
    project.stop(dispatch, "error") if how == "failed" else project.ok("cancel", 1)
    commands = ["os-sdlc resume 1", "os-sdlc resume 2 --no-wait"]
    assert project.rows()[0]["commands"] == project.steps(2)[0]["commands"] == commands
    assert "Needs you (1)" in project.run("status").out
    for words in every_view(project, 2):
        assert [each for each in (f"1, which {how}", *commands) if each not in words] == [], words


@pytest.mark.parametrize(("choice", "action"), [(0, "await_dependencies"), (1, "dispatch")])
def test_each_choice_works_when_pasted(project, choice, action):
    project.start(ONE_STEP)
    project.start(ONE_STEP, "--after", 1)
    project.ok("cancel", 1)
    assert project.paste(project.history(2)["commands"][choice]).status == 0
    assert (project.steps(2)[0]["action"], project.history(2)["question"]) == (action, None)


@pytest.mark.parametrize("stranded", [False, True])
def test_many_waiting_tasks_take_few_lines_and_no_more_queries(project, monkeypatch, stranded):
    project.begin(ONE_STEP, "--key", "first")
    if stranded:
        project.ok("cancel", 1)
    queries, read = [], Transaction.rows
    monkeypatch.setattr(Transaction, "rows", lambda *a, **k: queries.append(a) or read(*a, **k))

    def cost(count):
        queue_behind_the_first(project, count)
        queries.clear()
        return project.run("status").out, len(queries)

    (_, few), (table, many) = cost(20), cost(400)
    steps = project.run("next-step").out
    assert many <= few
    assert (len(table.splitlines()) < 80, len(steps.splitlines()) < 50) == (True, True)
    assert max(map(cell_len, table.splitlines())) <= 80
    assert "390 more that wait" in table
    assert "and 390 more" in page()
    assert "Task 399" in project.run("status", "--state", "waiting").out
    assert "Task 399" in page("/?all")


def test_the_orchestrator_hears_once_that_others_can_begin(project, session):
    first = project.begin(ONE_STEP)
    project.start(ONE_STEP, "--after", 1)
    session.launch(first, "a1")
    [closing] = project.stop(first)["next"]
    assert (closing["dependents"], closing["instruction"].count("`os-sdlc next-step`")) == ([2], 1)
    assert "`os-sdlc next-step`" in context(session.notify("a1"))
    assert "next-step" not in project.ok("next-step")["finished"][0]["instruction"]


@pytest.mark.parametrize("has_a_dependent", [True, False])
def test_a_stopping_orchestrator_goes_on_only_if_others_waited(project, session, has_a_dependent):
    session.launch(project.begin(ONE_STEP), "a1")
    if has_a_dependent:
        project.start(ONE_STEP, "--after", 1)
    project.stop(1)
    assert ("os-sdlc next-step" in str(session.stop(None))) == has_a_dependent


def test_views_name_the_repository_only_where_there_are_several(
    project, each_database, tmp_path, monkeypatch
):
    if each_database == "sqlite":
        monkeypatch.setenv("OS_SDLC_DB", str(tmp_path / "shared.db"))
    project.start(ONE_STEP)
    assert "in shop" not in project.run("status").out + page()
    blog, twin = Project(tmp_path / "blog"), Project(tmp_path / "fork/shop")
    monkeypatch.chdir(blog.root)
    assert f"repository {project.root}" in blog.run("implementation-status", 1).out
    assert f"repository {project.root}" in page("/implementations/1")
    blog.start(ONE_STEP)
    assert f"Task 2 in {blog.root}" in blog.run("next-step").out
    summary = blog.run("run", 1, 2, "--agent-command", DONE).out
    for words in (blog.run("status").out, page(), summary):
        assert ("in shop" in words, "in blog" in words) == (True, True)
    twin.start(ONE_STEP, "--dir", twin.root)
    assert f"in {twin.root}" in page()
