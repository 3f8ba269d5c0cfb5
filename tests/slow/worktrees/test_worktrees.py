"""start --worktree, and release."""

import os
import shutil
import signal
from pathlib import Path

import pytest

from tests.support import transcripts as t
from tests.support.commands import DONE, commands_in, held
from tests.support.maps import SIMPLE
from tests.support.programs import eventually, pid_in
from tests.support.project import Project, finish


@pytest.fixture
def tree(project):
    project.start(SIMPLE, "--worktree", task="Add CSV export!")
    return project.root / ".os-sdlc/worktrees/1"


def test_each_task_gets_a_branch_and_the_summarys_commands_bring_it_home(project, tree):
    project.start(SIMPLE, "--worktree", task="日本語 ../..")
    assert [row["branch"] for row in project.rows()] == ["os-sdlc/1-add-csv-export", "os-sdlc/2"]
    out = project.run(
        "run", "--jobs", 2, "--agent-command", f"touch made$OS_SDLC_IMPLEMENTATION; {DONE}"
    ).out
    assert project.git("status", "--porcelain") == ""
    commands = commands_in(out)
    assert [project.paste(line).status for line in commands] == [0] * 6
    assert project.git("ls-files").split() == ["made1", "made2"]
    assert not tree.exists()


def test_each_closing_step_tells_of_its_own_worktree(project):
    ids = [project.start(SIMPLE, "--worktree", task="日本語") for _ in range(12)]
    for id in ids:
        project.ok("cancel", id)
    for id in (2, 11):
        project.write(f".os-sdlc/worktrees/{id}/new.py", "")
    project.write(".os-sdlc/worktrees/3/.git", "gitdir: nowhere")
    steps = project.steps(*ids)
    assert [step["branch"] for step in steps] == [f"os-sdlc/{id}" for id in ids]
    assert [step["uncommitted"] for step in steps] == [False, True, None, *[False] * 7, True, False]


def test_a_closing_step_needs_no_git(project, tree, monkeypatch):
    project.ok("cancel", 1)
    monkeypatch.setenv("PATH", str(tree))
    [step] = project.steps(1)
    assert (step["branch"], step["uncommitted"]) == ("os-sdlc/1-add-csv-export", None)


def test_release_refuses_uncommitted_work_keeps_the_branch_and_resume_restores_it(project, tree):
    assert project.error("release", 1)["code"] == "in_use"
    (tree / "work.py").write_text("")
    project.ok("cancel", 1)
    project.paste(project.error("release", 1)["remedy"])
    assert [project.ok("release", 1)["implementations"][0]["released"] for _ in range(2)] == [
        True,
        False,
    ]
    assert not tree.exists()
    project.ok("resume", 1)
    assert (tree / "work.py").exists()


def test_a_worktree_deleted_by_hand_is_restored_too(project, tree):
    shutil.rmtree(tree)
    project.ok("resume", 1)
    assert project.git("branch", "--show-current", cwd=tree) == "os-sdlc/1-add-csv-export"


def test_release_refuses_commits_that_no_branch_holds(project, tree):
    project.git("switch", "--detach", cwd=tree)
    project.git("commit", "--allow-empty", "-m", "Loose", cwd=tree)
    project.ok("cancel", 1)
    project.paste(project.error("release", 1)["remedy"])
    project.ok("release", 1)


def test_release_refuses_while_a_gate_runs_there(project, tree, tmp_path):
    project.ok("cancel", 1)
    project.spawn("gate", "--", "sh", "-c", held(tmp_path / "gate"), cwd=tree)
    pid_in(tmp_path / "gate.pid")
    assert project.error("release", 1)["remedy"] == "os-sdlc gate --wait 1"


def test_release_refuses_while_the_runners_agent_lives(project, tree, tmp_path):
    runner = project.spawn("run", "--agent-command", held(tmp_path / "agent"))
    pid_in(tmp_path / "agent.pid")
    with project.ledger() as ledger, ledger.transaction():  # so that it isn't stopped in one
        runner.send_signal(signal.SIGSTOP)
    project.ok("cancel", 1)
    assert "still runs" in project.error("release", 1)["message"]
    runner.send_signal(signal.SIGCONT)
    finish(runner)
    project.ok("release", 1)


def test_release_refuses_while_an_orchestrators_agent_is_still_heard(project, tree, tmp_path):
    transcript = t.append(tmp_path / "agent.jsonl", t.call())
    project.ok("subagent-start", project.steps()[0]["dispatch_id"], "--transcript", transcript)
    project.ok("cancel", 1)
    assert "may still run" in project.error("release", 1)["message"]
    t.append(transcript, t.user("[Request interrupted by user]"))
    project.ok("release", 1)


def test_a_new_ledger_does_not_trip_on_an_old_ones_branch_or_worktree(project, tree):
    (project.root / ".os-sdlc/state/ledger.db").unlink()
    project.start(SIMPLE, "--worktree", task="Add CSV export!")
    assert tree != Path(project.history()["directory"])


def test_a_worktree_needs_a_commit(project):
    project.git("switch", "--orphan", "empty")
    assert project.error("start", "Task", "--worktree")["code"] == "no_commit"
    assert project.rows() == []


@pytest.mark.parametrize(
    "hidden_work",
    [
        "git worktree add -q ignored/tree -b side; echo precious > ignored/tree/new",
        "git init -q ignored/repo; echo precious > ignored/repo/new",
        "git update-index --skip-worktree settings; echo precious > settings",
        "git update-index --assume-unchanged settings; echo precious > settings",
        "git switch -qd; git commit -q --allow-empty -m x; git bisect start; git bisect bad",
        "git switch -qd; git commit -q --allow-empty -m x; git switch -q -",
        "cd lib; git commit -q --allow-empty -m x; git branch mine; git checkout -q HEAD~",
        "echo precious > lib/new",
        "git submodule -q deinit -f lib; echo precious > lib/new",
        "git -C lib commit -q --allow-empty -m x; git commit -qam x; git submodule -q deinit lib",
        "cd lib; git tag -am x v9 $(git commit-tree -m x HEAD^{tree})",
    ],
)
def test_release_refuses_what_git_status_hides_until_its_remedies_are_followed(
    project, library, hidden_work
):
    project.write(".gitignore", "ignored/")
    project.write("settings", "")
    project.commit()
    project.start(SIMPLE, "--worktree")
    project.ok("cancel", 1)
    assert project.paste(f"set -e; cd .os-sdlc/worktrees/1; {hidden_work}").status == 0
    assert project.error("release", 1)["code"] == "uncommitted_work"
    for _ in range(2):  # saving a file can leave a commit to save
        for obstacle in (
            project.run("release", 1, "--json").json.get("error", {}).get("obstacles", [])
        ):
            assert project.paste(obstacle["remedy"].rpartition(": ")[2]).status == 0
    project.ok("release", 1)
    assert len(project.git("worktree", "list").splitlines()) == 1


def test_release_is_all_or_none_and_force_lists_what_it_discards(project):
    for _ in range(3):
        project.ok("cancel", project.start(SIMPLE, "--worktree"))
    for id in (2, 3):
        project.write(f".os-sdlc/worktrees/{id}/draft{id}.py", "")
    error = project.error("release", 1, 2, 3)
    assert error["message"].startswith("nothing was released")
    assert [each["implementation_id"] for each in error["obstacles"]] == [2, 3]
    assert len(os.listdir(".os-sdlc/worktrees")) == 3
    rows = project.ok("release", 1, 2, 3, "--force")["implementations"]
    assert ["draft2.py" in str(each["discarded"]) for each in rows] == [False, True, False]
    assert os.listdir(".os-sdlc/worktrees") == []


def test_force_does_not_take_a_worktree_that_is_in_use(project, tree):
    assert project.error("release", 1, "--force")["code"] == "in_use"


@pytest.fixture
def library(project, tmp_path):
    library = Project(tmp_path / "library")
    project.git("-c", "protocol.file.allow=always", "submodule", "add", library.root, "lib")
    project.commit()
    return library


def test_submodules_are_filled_even_with_unpushed_commits_and_dont_block_release(project, library):
    project.write("lib/unpushed.py", "")
    project.paste("cd lib && git add . && git commit -m Unpushed")
    project.commit()
    settings = (project.root / ".git/config").read_text()
    project.start(SIMPLE, "--worktree")
    filled = project.root / ".os-sdlc/worktrees/1/lib"
    assert (filled / "unpushed.py").exists()
    assert project.git("remote", "get-url", "origin", cwd=filled) == str(library.root)
    project.ok("cancel", 1)
    project.ok("release", 1)
    project.ok("resume", 1)
    assert (filled / "unpushed.py").exists()
    assert (project.root / ".git/config").read_text() == settings


def checkout_hook(project, script):
    project.write(".git/hooks/post-checkout", f"#!/bin/sh\n{script}").chmod(0o755)


def assert_nothing_is_left(project):
    assert project.rows() == []
    assert len(project.git("worktree", "list").splitlines()) == 1
    assert (project.git("branch"), os.listdir(".os-sdlc/worktrees")) == ("* main", [])


def test_a_checkout_hook_runs_where_the_work_will_be(project):
    checkout_hook(project, "pwd > ~/where")
    project.start(SIMPLE, "--worktree")
    assert (Path.home() / "where").read_text().strip() == project.history()["directory"]


def test_a_failing_checkout_hook_leaves_nothing(project):
    checkout_hook(project, "echo no hook manager >&2; exit 1")
    assert "no hook manager" in project.error("start", "Task", "--worktree")["message"]
    assert_nothing_is_left(project)


def test_what_a_killed_start_made_is_taken_away_by_the_next_command(project, tmp_path):
    checkout_hook(project, held(tmp_path / "hook"))
    starting = project.spawn("start", "Task", "--worktree")
    pid_in(tmp_path / "hook.pid")
    starting.kill()
    finish(starting)
    project.rows()
    assert os.listdir(".os-sdlc/worktrees") == ["1"]  # git is still at work there
    (tmp_path / "hook.go").touch()
    eventually(lambda: project.rows() or not os.listdir(".os-sdlc/worktrees"))
    assert_nothing_is_left(project)


@pytest.mark.parametrize("branch", ["os-sdlc", "os-sdlc/1-add-csv-export/draft"])
def test_a_branch_of_the_persons_is_never_in_the_way(project, branch):
    project.git("branch", branch)
    project.start(SIMPLE, "--worktree")
    assert project.history()["branch"] != branch
