"""A task acts on its own repository, wherever that is today, and on no other."""

import os
import shutil
from pathlib import Path

import pytest

from tests.support.commands import DONE
from tests.support.maps import SIMPLE
from tests.support.project import Project

COMMITS = """
nodes:
  work: {edges: {done: commit}}
  commit: {run: git add -A && git commit --allow-empty -m Work, edges: {pass: complete}}
"""


def go_to(project, monkeypatch, root):
    project.root = root
    monkeypatch.chdir(root)


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_moved_repository_goes_on_with_the_work_that_it_had(project, monkeypatch):
    project.start(COMMITS, "--worktree")
    project.run("run", "--agent-command", "echo precious > wip; git add wip")
    old = project.root
    go_to(project, monkeypatch, old.rename(old.with_name("renamed")))
    project.ok("resume", 1)
    project.ok("run", "--agent-command", DONE)
    assert project.git("show", "os-sdlc/1-add-csv-export:wip") == "precious"
    assert all(Path(each["log"]).exists() for each in project.history()["dispatches"])
    assert not old.exists()


def test_a_copy_never_touches_the_original(project, monkeypatch):
    for flags in (["--worktree"], ["--worktree"], []):
        project.start(COMMITS, *flags)
    project.ok("cancel", 1)
    original, before = project.root, snapshot(project.root)
    copy = shutil.copytree(original, original.with_name("copy"), symlinks=True)
    go_to(project, monkeypatch, copy)
    project.ok("release", 1)
    project.ok("run", "--agent-command", f"touch made; {DONE}")
    assert project.git("ls-tree", "--name-only", "os-sdlc/2-add-csv-export") == "made"
    assert snapshot(original) == before


@pytest.mark.parametrize("loss", ["rm .git", "rm .git; git init -q", 'cd /; rm -r "$OLDPWD"'])
@pytest.mark.parametrize("step", ["{run: git commit --allow-empty -m x,", "{"])
def test_no_step_runs_in_a_worktree_that_is_one_no_more(project, loss, step):
    second = f"two: {step} edges: {{pass: complete}}}}"
    project.start(f"nodes: {{one: {{edges: {{done: two}}}}, {second}}}", "--worktree")
    before = project.git("rev-parse", "main")
    agent = f"if [ $OS_SDLC_NODE = one ]; then {loss}; {DONE}; else touch ~/ran; fi"
    assert project.run("run", "--agent-command", agent).status == 1
    assert "worktrees/1" in project.dispatch(2)["detail"]
    assert (project.git("rev-parse", "main"), (Path.home() / "ran").exists()) == (before, False)
    if (result := project.run("resume", 1, "--json")).status:
        assert project.paste(result.json["error"]["remedy"].partition(": ")[2]).status == 0
    directory = project.history()["directory"]
    assert project.git("branch", "--show-current", cwd=directory) == "os-sdlc/1-add-csv-export"


def test_git_in_a_step_that_loses_its_worktree_cant_reach_the_persons_checkout(project):
    map = "nodes: {a: {run: rm .git; git commit --allow-empty -m x, edges: {pass: complete}}}"
    project.start(map, "--worktree")
    before = project.git("rev-parse", "main")
    assert project.run("run", "--agent-command", "true").status == 1
    assert project.git("rev-parse", "main") == before


def test_an_orchestrators_agent_gets_no_brief_for_a_lost_worktree(project):
    id = project.begin(SIMPLE, "--worktree")
    os.unlink(".os-sdlc/worktrees/1/.git")
    assert project.error("subagent-start", id)["code"] == "no_directory"
    assert project.history()["action"] == "await_human"


def test_with_a_shared_ledger_git_runs_in_the_tasks_own_repository(
    project, each_database, tmp_path, monkeypatch
):
    monkeypatch.setenv("OS_SDLC_DB", os.environ.get("OS_SDLC_DB", str(tmp_path / "team.db")))
    project.start(SIMPLE, "--worktree")
    project.ok("cancel", 1)
    other = Project(tmp_path / "other")
    other.git("branch", "os-sdlc/1-add-csv-export")
    monkeypatch.chdir(other.root)
    project.ok("release", 1)
    project.ok("resume", 1)
    assert project.history()["directory"] in project.git("worktree", "list")
    assert len(other.git("worktree", "list").splitlines()) == 1


def test_with_a_shared_ledger_a_moved_repository_is_not_made_again(project, tmp_path, monkeypatch):
    monkeypatch.setenv("OS_SDLC_DB", str(tmp_path / "team.db"))
    project.start(SIMPLE, "--worktree")
    project.ok("cancel", 1)
    project.ok("release", 1)
    old = project.root
    go_to(project, monkeypatch, old.rename(old.with_name("renamed")))
    assert (project.error("resume", 1)["code"], old.exists()) == ("no_directory", False)


def test_a_worktree_that_the_work_has_left_can_be_gone_back_to_or_released(project):
    project.start(SIMPLE, "--worktree")
    tree = project.history()["directory"]
    assert "os-sdlc release 1" in project.run("resume", 1, "--dir", ".").err
    assert project.history()["branch"] is None
    project.ok("resume", 1, "--dir", tree)
    assert project.history()["branch"] == "os-sdlc/1-add-csv-export"
    project.ok("resume", 1, "--dir", ".")
    project.ok("release", 1)
    assert (os.path.exists(tree), project.root.exists()) == (False, True)


@pytest.mark.parametrize("refused", [("--at", "nowhere"), ("--accept", 1), (99,)])
def test_a_refused_resume_makes_no_worktree(project, refused):
    project.begin(SIMPLE, "--worktree")
    project.ok("cancel", 1)
    project.ok("release", 1)
    project.error("resume", 1, *refused)
    assert not os.path.exists(project.history()["directory"])


def test_a_step_never_falls_back_on_the_checkout_around_the_persons_own_worktree(project):
    project.git("worktree", "add", "trees/mine")
    project.start("nodes: {a: {run: touch ~/ran, edges: {pass: complete}}}", "--dir", "trees/mine")
    os.unlink("trees/mine/.git")
    project.run("run", "--agent-command", "true")
    assert (project.ending(1), (Path.home() / "ran").exists()) == ("command_error", False)


def test_any_command_after_a_move_makes_the_worktrees_safe_from_git_clean(project, monkeypatch):
    project.start(SIMPLE, "--worktree")
    project.rows()
    go_to(project, monkeypatch, project.root.rename(project.root.with_name("renamed")))
    project.rows()
    project.git("clean", "-fdx")
    assert os.path.exists(".os-sdlc/worktrees/1/.git")


def test_on_postgresql_a_worktree_that_moved_with_its_repository_is_taken_up_again(
    project, postgres_server, monkeypatch
):
    monkeypatch.setenv("OS_SDLC_DB", postgres_server.new_database())
    project.start(SIMPLE, "--worktree")
    go_to(project, monkeypatch, project.root.rename(project.root.with_name("renamed")))
    project.ok("resume", 1, "--dir", ".os-sdlc/worktrees/1")
    project.ok("cancel", 1)
    assert project.ok("release", 1)["implementations"][0]["released"]
