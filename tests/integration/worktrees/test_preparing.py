"""A new worktree gets its included files, its predecessors' work, and `prepare`."""

import os
import signal

from os_sdlc.ledger import tasks
from os_sdlc.worktrees.registry import git_folder_of
from tests.support.programs import pid_in

WORK = "nodes: {work: {run: 'echo $OS_SDLC_TASK > $OS_SDLC_TASK', edges: {pass: complete}}}"


def run(project):
    project.run("run", "--agent-command", "false", "--jobs", 4)


def states(project):
    return [state for (state,) in project.sql("SELECT state FROM implementations ORDER BY id")]


def tree(project, id=1):
    return project.root / f".os-sdlc/worktrees/{id}"


def test_only_ignored_files_that_the_list_names_are_copied(project):
    project.write(".gitignore", ".env\nkeys/\nlink\nother\n.venv/\n")
    project.write(".worktreeinclude", "\ufeff*\r\n!other\r\n".encode())
    project.commit()
    for name in (".env", "keys/a b", "other", "untracked", ".venv/pyvenv.cfg"):
        project.write(name, "x").chmod(0o600)
    (project.root / "link").symlink_to(".env")
    for _ in range(2):
        started = project.run("start", "Task", "--worktree")
    assert "virtual environment .venv" in started.err
    copied = set(os.listdir(tree(project, 2))) - {".git", ".gitignore", ".worktreeinclude"}
    assert copied == {".env", "keys", "link"}
    assert (tree(project, 2) / "keys/a b").stat().st_mode & 0o777 == 0o600
    assert os.readlink(tree(project, 2) / "link") == ".env"


def test_dependents_get_unlanded_work_and_no_byproducts(project, each_database):
    prepared = "vars: {out: made}\nprepare: echo $OS_SDLC_BASE $OS_SDLC_ROOT > ${out}\n" + WORK
    project.start(prepared, "--worktree", task="a")
    for task in "bcd":
        project.start(prepared, "--worktree", "--after", 1, task=task)
    run(project)
    assert states(project) == ["complete"] * 4
    assert project.git("ls-files", cwd=tree(project, 3)) == "a"
    assert (tree(project, 3) / "made").read_text() == f"main {project.root}\n"
    assert [each["path"] for each in project.ok("diff", 3)["files"]] == ["c"]
    assert project.history(3)["dispatches"][0]["content"] is None


def test_predecessors_that_conflict_are_named(project):
    for _ in range(2):
        project.start(WORK.replace("echo $OS_SDLC_TASK", "pwd"), "--worktree", task="same")
    project.start(WORK, "--worktree", "--after", "1,2")
    run(project)
    assert states(project)[2] == "failed"
    assert "in same" in project.history(3)["dispatches"][0]["detail"]
    assert not tree(project, 3).exists()


def test_a_failed_preparation_is_made_afresh_from_the_base(project, each_database):
    project.start(WORK, "--prepare", "mkdir left && test -f mended", task="a")
    run(project)
    assert states(project) == ["failed"]
    project.write("mended", "")
    project.commit()
    project.ok("resume", 1)
    run(project)
    assert states(project) == ["complete"]


def test_so_is_one_that_was_killed(project, tmp_path):
    pid = tmp_path / "pid"
    script = f"mkdir left && {{ test -f {pid} || {{ echo $$ > {pid}; sleep 60; }}; }}"
    [step] = project.steps(project.start(WORK, "--prepare", script, task="a"))
    gate = project.spawn("gate", "--dispatch", step["dispatch_id"])
    pid_in(pid)
    gate.send_signal(signal.SIGKILL)
    gate.wait()
    project.run("gate", "--wait", 1)
    project.ok("resume", 1)
    run(project)
    assert states(project) == ["complete"]
    assert project.rows()[0]["branch"] == "os-sdlc/1-a"


def test_our_names_are_replaced_if_taken_and_a_persons_branch_is_left_alone(project):
    project.start(WORK, "--prepare", "true", task="a")
    project.start(WORK, "--prepare", "true", "--branch", "mine", task="b")
    for branch in ("os-sdlc/1-a", "mine"):
        project.git("branch", branch)
    theirs = project.write(".os-sdlc/worktrees/1/theirs", "")
    run(project)
    assert states(project) == ["complete", "failed"]
    assert project.history(1)["branch"].startswith("os-sdlc/1-a-")
    assert os.listdir(theirs.parent) == ["theirs"]
    project.git("rev-parse", "mine", "os-sdlc/1-a")


def test_prepare_is_checked_as_other_scripts_are(project):
    path = project.write("map.yaml", "vars: {sync: x}\nprepare: ${snyc}\n" + WORK)
    assert "${snyc}" in project.error("validate", path)["message"]


def test_a_released_predecessor_is_merged_from_its_branch(project):
    project.start(WORK, "--worktree", task="a")
    run(project)
    project.git("add", "a", cwd=tree(project))
    project.git("commit", "-m", "Work", cwd=tree(project))
    project.ok("release", 1)
    project.start(WORK, task="here")
    project.start(WORK, "--worktree", "--after", "1,2", task="b")
    run(project)
    assert project.git("ls-files", cwd=tree(project, 3)) == "a"


def test_a_predecessors_open_conflict_is_not_committed(project):
    project.start(WORK, "--worktree", task="a")
    run(project)
    project.write("a", "base\n")
    project.commit()
    project.run("land", 1, "--check", "true")
    project.start(WORK, "--worktree", "--after", 1, task="b")
    run(project)
    assert "open conflict" in project.history(2)["dispatches"][0]["detail"]
    assert project.git("status", "--porcelain", cwd=tree(project)) == "AA a"


def test_it_has_a_deadline(project):
    project.start("defaults: {deadline_minutes: 0.01}\nprepare: sleep 60\n" + WORK, "--worktree")
    run(project)
    assert project.ending(1) == "deadline_exceeded"
    assert not tree(project).exists()


def test_an_agent_works_in_the_subfolder_that_was_prepared(project):
    project.write("app/file", "")
    project.commit()
    prepare = "printf '#!/bin/sh\\npwd; echo verdict: done' > agent && chmod +x agent"
    project.start("nodes: {a: {edges: {done: complete}}}", "--dir", "app", "--prepare", prepare)
    project.ok("run", "--agent-command", "exec sh -c ./agent")
    assert project.dispatch(2)["content"].strip() == str(tree(project) / "app")


def test_resuming_at_a_node_prepares_first(project):
    map = "nodes: {a: {run: 'false', edges: {pass: b}}, b: {run: ls x, edges: {pass: complete}}}"
    project.start(map, "--prepare", "touch x")
    project.ok("cancel", 1)
    project.ok("resume", 1, "--at", "b")
    run(project)
    assert [each["node"] for each in project.history()["dispatches"]] == ["prepare", "b"]
    assert states(project) == ["complete"]


def test_a_worktree_that_git_has_half_made_is_not_taken_for_the_repository(project):
    """A landing's locks and clean checkouts go by this folder, so all must name the same one."""
    project.start(WORK, "--worktree")
    (project.root / ".git/worktrees/1/commondir").unlink()
    with project.ledger() as ledger, ledger.reading() as tx:
        assert git_folder_of(tasks.get(tx, 1), ledger.location) == str(project.root / ".git")
