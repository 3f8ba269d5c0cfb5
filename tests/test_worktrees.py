"""start --worktree, and release."""

import shutil
import signal
from pathlib import Path

import pytest

from tests.support import transcripts as t
from tests.support.commands import DONE, held
from tests.support.maps import SIMPLE
from tests.support.programs import pid_in
from tests.support.project import finish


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
    commands = [line for line in out.splitlines() if line.startswith("    ")]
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
