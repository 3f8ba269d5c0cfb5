"""Worktrees in the folder that the setting `worktrees` names."""

import shutil
from pathlib import Path

import pytest

from tests.integration.worktrees.test_moving import COMMITS, go_to, snapshot
from tests.support.commands import DONE
from tests.support.maps import SIMPLE
from tests.support.project import Project


def directory_of(project, id=1):
    return Path(project.history(id)["directory"])


@pytest.mark.parametrize("folder", ["../work", "my [own] work/trees"])
def test_a_whole_life(project, shop, monkeypatch, folder):
    project.configure(f"worktrees: {folder}")
    project.commit()
    shop.task({"a.txt": "a"})
    shop.task({"b.txt": "b"}, "--prepare", "true")  # made later, from its plan
    first, second = directory_of(project), directory_of(project, 2)
    assert first.parent == second.parent == (project.root / folder).resolve()
    assert project.git("status", "--porcelain") == ""
    monkeypatch.chdir(first)
    assert len(project.rows()) == 2
    monkeypatch.chdir(project.root)
    project.ok("land", "--all")
    project.ok("release", 1)
    project.ok("prune")
    assert list(first.parent.iterdir()) == []


def test_git_still_sees_the_persons_files_in_that_folder(project):
    project.configure("worktrees: work")
    project.commit()
    project.start(SIMPLE, "--worktree")
    project.write("work/notes.txt", "mine")
    assert project.git("status", "--porcelain", "-uall") == "?? work/notes.txt"


def test_a_released_worktree_comes_back_where_it_was(project):
    project.configure("worktrees: ../work")
    project.start(SIMPLE, "--worktree")
    project.ok("cancel", 1)
    project.ok("release", 1)
    (was := directory_of(project)).parent.rmdir()
    project.configure("worktrees: ../other")
    project.ok("resume", 1)
    assert (was / ".git").is_file()


def test_children_work_beside_their_parent(project):
    project.configure("{worktrees: ../work, vars: {check: 'true'}}")
    project.start("nodes: {all: {map: ship, worktree: true, edges: {pass: complete}}}")
    project.steps()
    assert directory_of(project, 2).parent == project.root.parent / "work"


def test_two_repositories_can_share_the_folder(project, tmp_path, monkeypatch):
    project.configure_mine("worktrees: ~/work")
    project.start(SIMPLE, "--worktree")
    project.ok("cancel", 1)
    project.ok("release", 1)
    other = Project(tmp_path / "elsewhere/shop")
    monkeypatch.chdir(other.root)
    other.start(SIMPLE, "--worktree")
    theirs = directory_of(other)
    monkeypatch.chdir(project.root)
    project.ok("release", 1, "--force")
    assert theirs.exists()


@pytest.mark.parametrize(
    ("folder", "moved"), [("../work", "all/shop"), ("../work", "all"), ("work", "all/shop")]
)
def test_the_work_goes_on_after_a_move(project, tmp_path, monkeypatch, folder, moved):
    (tmp_path / "all").mkdir()
    go_to(project, monkeypatch, project.root.rename(tmp_path / "all/shop"))
    project.configure(f"worktrees: {folder}")
    project.commit()
    project.start(COMMITS, "--worktree")
    (directory_of(project) / "wip").write_text("precious")
    new = (tmp_path / moved).rename(tmp_path / "new")
    go_to(project, monkeypatch, new / "shop" if moved == "all" else new)
    project.rows()
    project.git("worktree", "prune")
    project.git("clean", "-fdx")
    monkeypatch.chdir(directory_of(project))
    project.ok("run", "--agent-command", DONE)
    assert project.git("show", "os-sdlc/1-add-csv-export:wip") == "precious"


def test_resume_follows_a_worktree_whose_folder_was_moved(project, tmp_path):
    project.configure("worktrees: ../work")
    project.start(COMMITS, "--worktree")
    name = directory_of(project).name
    there = (tmp_path / "work").rename(tmp_path / "new") / name
    project.ok("resume", 1, "--dir", there)
    project.ok("run", "--agent-command", DONE)
    assert project.ok("release", 1)["implementations"][0]["worktree"] == str(there)
    assert not there.exists()


def test_a_copy_leaves_the_originals_worktrees_alone(project, tmp_path, monkeypatch):
    project.configure("worktrees: ../work")
    for id in (1, 2):
        project.start(COMMITS, "--worktree")
        project.ok("cancel", id)
    original = project.root
    before = snapshot(original), snapshot(tmp_path / "work")
    go_to(project, monkeypatch, shutil.copytree(original, tmp_path / "copy", symlinks=True))
    project.ok("release", 1, "--force")
    project.ok("resume", 2)
    project.ok("run", "--agent-command", f"touch made; {DONE}")
    assert project.git("ls-tree", "--name-only", "os-sdlc/2-add-csv-export") == "made"
    assert (snapshot(original), snapshot(tmp_path / "work")) == before
