"""The ledger's file: found where git finds the repository, and safe from `git clean`."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from os_sdlc.ledger.location import locate, workplace
from tests.support.maps import SIMPLE
from tests.support.project import Project, finish


@pytest.mark.parametrize("flags", ["-fdx", "-fdX"])
@pytest.mark.parametrize("maps_are_committed", [False, True])
def test_git_clean_leaves_the_ledger_and_the_worktrees(project, flags, maps_are_committed):
    project.ok("subagent-start", project.begin(SIMPLE, "--worktree"))
    if maps_are_committed:
        project.ok("init")
        project.commit()
        assert project.git("ls-files") == ".os-sdlc/config.yaml\n.os-sdlc/maps/feature.yaml"
    project.paste("find .os-sdlc -type d -empty -delete")
    project.git("clean", flags)
    project.git("add", "-A")
    assert project.git("status", "--porcelain") == ""

    named = ("--db", ".os-sdlc/ledger.db")
    assert project.ok("subagent-stop", 1, "--verdict", "done", "--content", "x", *named)["accepted"]
    with closing(sqlite3.connect(".os-sdlc/ledger.db")) as db:
        assert db.execute("SELECT state FROM implementations").fetchall() == [("complete",)]
    assert (project.start(), project.git("status", "--porcelain")) == (2, "")


def test_the_persons_own_excludes_stay(project):
    exclude = project.write(".git/info/exclude", "mine.txt")
    project.start()
    project.start()
    assert exclude.read_text().split() == ["mine.txt", "/.os-sdlc/state/", "/.os-sdlc/worktrees/"]


def test_opening_the_missing_link_with_sqlite_hides_nothing(project):
    project.start()
    project.git("clean", "-fdx")
    sqlite3.connect(".os-sdlc/ledger.db").close()
    assert len(project.rows()) == 1


def test_a_backup_put_in_its_place_is_used_and_the_other_ledger_is_kept(project, tmp_path):
    project.start()
    shutil.copy(".os-sdlc/ledger.db", tmp_path / "backup.db")
    project.start()
    (tmp_path / "backup.db").rename(".os-sdlc/ledger.db")
    assert len(project.rows()) == 1
    [other] = project.root.glob(".os-sdlc/state/ledger.db.replaced-*[0-9]")
    assert len(project.ok("status", "--db", other)["implementations"]) == 2


@pytest.mark.parametrize("file", [".os-sdlc/ledger.db", "../elsewhere.db"])
def test_a_ledger_that_was_emptied_is_not_made_anew(project, file):
    project.start(SIMPLE, "--db", file)
    (project.root / file).write_bytes(b"")
    for command in (["status"], ["start", "Task"]):
        error = project.error(*command, "--db", file)
        assert (error["code"], (project.root / file).read_bytes()) == ("ledger_corrupt", b"")
    project.paste(error["remedy"].rpartition(": ")[2])
    assert project.start(SIMPLE, "--db", file) == 1


def test_a_new_empty_file_becomes_a_ledger(project):
    assert project.start(SIMPLE, "--db", project.write("../new.db", "")) == 1


def test_commands_that_race_to_make_the_ledger_make_one(project):
    racers = [project.spawn("start", "Task", "--json") for _ in range(6)]
    assert sorted(finish(each).json["implementation_id"] for each in racers) == [1, 2, 3, 4, 5, 6]


def test_commits_ask_macos_for_a_full_flush(project):
    project.start()
    assert project.sql("SELECT * FROM pragma_fullfsync, pragma_synchronous") == [(1, 3)]


def test_an_empty_dot_git_is_passed_over_as_git_does(project, tmp_path):
    (project.root / "service/.git").mkdir(parents=True)
    top = project.git("rev-parse", "--show-toplevel", cwd=project.root / "service")
    assert workplace("service") == top == str(project.root)
    (tmp_path / "projects/.git").mkdir(parents=True)
    (notes := tmp_path / "projects/notes").mkdir()
    assert workplace(str(notes)) == str(notes)


@pytest.mark.parametrize("name", ["lib", "my lib #1"])
def test_a_submodule_keeps_its_ledger_when_it_becomes_sparse(project, tmp_path, name):
    library = Project(tmp_path / "library")
    project.git("-c", "protocol.file.allow=always", "submodule", "add", library.root, name)
    project.git("sparse-checkout", "set", "src", cwd=project.root / name)
    assert locate(None, name).address == f"{project.root}/{name}/.os-sdlc/ledger.db"


@pytest.mark.parametrize("layout", ["bare", "separate"])
def test_setup_writes_into_the_checkout_and_never_the_git_folder(
    project, tmp_path, monkeypatch, layout
):
    git_folder, checkout = tmp_path / "shop.git", tmp_path / "checkout"
    if layout == "bare":
        project.git("clone", "--bare", ".", git_folder)
        project.git("worktree", "add", checkout, cwd=git_folder)
    else:
        project.git("clone", "--separate-git-dir", git_folder, ".", checkout)
    monkeypatch.chdir(checkout)
    for host in ("claude", "codex"):
        paths = [each["path"] for each in project.ok("setup", host)["changes"]]
        assert paths
        assert [path for path in paths if not path.startswith(f"{checkout}/")] == []
    project.start(SIMPLE, "--worktree")
    monkeypatch.chdir(project.history()["directory"])
    assert len(project.rows()) == 1
