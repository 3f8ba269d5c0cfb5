"""`resume` with a note, a map or no waiting; `diff`; and `prune`."""

import pytest

from tests.integration.worktrees.test_preparing import WORK, run, states, tree
from tests.support.maps import SIMPLE

OTHER = "nodes: {other: {edges: {done: complete}}}"


def paths(project, id=1):
    return [each["path"] for each in project.ok("diff", id)["files"]]


@pytest.fixture
def landed(project):
    project.start(WORK, "--prepare", "touch byproduct", task="a")
    run(project)
    project.ok("land", 1, "--check", "true")


def test_a_cancelled_task_waits_again_until_told_not_to(project, each_database):
    project.start(SIMPLE, "--worktree")
    project.start(WORK, "--worktree", "--after", 1, task="b")
    for command in (("cancel", 1), ("cancel", 2), ("resume", 2)):
        project.ok(*command)
    assert project.steps(2)[0]["waits_for"] == [1]
    project.ok("resume", 2, "--no-wait")
    run(project)
    assert states(project) == ["cancelled", "complete"]


def test_a_note_reopens_a_complete_task_and_a_new_map_keeps_handoffs(project, each_database):
    project.stop(project.begin(OTHER), content="Old handoff.")
    assert project.error("resume", 1)["code"] == "cannot_resume"
    path = project.write("new.yaml", OTHER.replace("other", "newer"))
    project.ok("resume", 1, "--map", path, "--at", "newer", "--note", "Use csv.")
    brief = project.run("brief", project.steps(1)[0]["dispatch_id"]).out
    assert "Old handoff." in brief
    assert "Use csv." in brief
    assert project.run("implementation-status", 1).status == project.run("status").status == 0


def test_set_keeps_the_other_values(project):
    map = "vars: {a: x, b: x}\nnodes: {t: {run: 'test ${a} = ${b}', edges: {pass: complete}}}"
    project.start(map, "--set", "a=y")
    run(project)
    project.ok("resume", 1, "--set", "b=y")
    run(project)
    assert states(project) == ["complete"]


def test_a_restored_worktree_is_prepared_again(project):
    project.start(WORK, "--prepare", "touch byproduct", task="a")
    run(project)
    project.git("add", "a", cwd=tree(project))
    project.git("commit", "-m", "Work", cwd=tree(project))
    project.ok("release", 1)
    assert paths(project) == ["a"]
    project.ok("resume", 1, "--at", "work")
    run(project)
    assert (tree(project) / "byproduct").exists()
    assert paths(project) == ["a"]


def test_diff_ignores_settings_and_changes_nothing(project):
    project.write("old", "same\n" * 9)
    project.commit()
    for setting in ("diff.external=false", "color.ui=always", "diff.noprefix=true"):
        project.git("config", *setting.split("="))
    project.start(SIMPLE, "--worktree")
    (tree(project) / "old").rename(tree(project) / "new")
    (tree(project) / "é\t\n*").write_bytes(b"\0")
    index = project.root / ".git/worktrees/1/index"
    before, change = index.read_bytes(), project.ok("diff", 1)
    assert [tuple(each.values()) for each in change["files"]] == [
        ("new", 0, 0),
        ("é\t\n*", None, None),
    ]
    assert change["patch"].startswith("diff --git a/old b/new\n")
    assert index.read_bytes() == before


def test_diff_leaves_out_the_base_and_an_unlanded_predecessor(project):
    project.write("a", "1\n2\n3\n4\n5\n")
    project.commit()
    project.start(WORK, "--worktree", task="p")
    (tree(project) / "a").write_text("one\n2\n3\n4\n5\n")
    project.start(WORK, "--worktree", "--after", 1, task="b")
    run(project)
    project.write("a", "1\n2\n3\n4\nfive\n")
    project.commit()
    project.git("merge", "--no-edit", "main", cwd=tree(project, 2))
    assert paths(project, 2) == ["b"]


def test_diff_during_a_conflict_and_for_an_older_ledger(project):
    project.start(WORK, "--worktree", task="a")
    run(project)
    for name in ("a", "theirs"):
        project.write(name, "base\n")
    project.commit()
    assert "conflict" in project.run("land", 1, "--check", "true", "--json").out
    assert paths(project) == ["a"]
    project.sql("UPDATE implementations SET base = NULL, start_ref = NULL, start_commit = NULL")
    assert paths(project) == ["a"]


def test_prune_removes_what_landed_and_later_its_logs(project, each_database, landed):
    assert project.error("resume", 1, "--at", "work")["code"] == "cannot_resume"
    planned = project.ok("prune", "--dry-run")["implementations"]
    assert tree(project).exists()
    assert project.ok("prune")["implementations"] == planned
    assert not tree(project).exists()
    assert project.git("branch", "--format=%(refname:short)") == "main"
    assert paths(project) == ["a"]
    assert project.ok("prune")["implementations"] == []
    project.advance(days=31)
    assert project.ok("prune")["implementations"][0]["logs"]
    assert list((project.root / ".os-sdlc/logs").iterdir()) == []


@pytest.mark.parametrize("committed", [False, True])
def test_prune_keeps_work_added_after_the_landing(project, landed, committed):
    (tree(project) / "a").write_text("more")
    if committed:
        project.git("commit", "-am", "More", cwd=tree(project))
    [pruned] = project.ok("prune")["implementations"]
    assert (pruned["worktree"], pruned["branch"], bool(pruned["kept"])) == (None, None, True)


def test_prune_keeps_a_branch_that_another_task_lands_on(project, landed):
    project.start(SIMPLE, "--base", "os-sdlc/1-a")
    assert "task 2" in project.ok("prune")["implementations"][0]["kept"]
    project.git("rev-parse", "os-sdlc/1-a")
