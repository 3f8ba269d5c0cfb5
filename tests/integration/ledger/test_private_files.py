"""What we write is its user's alone, and what an earlier release wrote becomes so."""

import os
import stat

import pytest

CHECK = "nodes: {check: {run: echo tested, edges: {pass: work}}, work: {edges: {done: complete}}}"


@pytest.fixture(autouse=True)
def _usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def readable_by_others(path):
    """The files that another user could read, if they could reach `path`."""
    mode = path.lstat().st_mode
    if stat.S_ISDIR(mode):
        inside = path.iterdir() if mode & 0o011 else ()
        return {file for each in inside for file in readable_by_others(each)}
    return {path.name} if stat.S_ISREG(mode) and mode & 0o044 and path.stat().st_size else set()


def open_to_all(folder):
    for each in (folder, *folder.rglob("*")):
        each.chmod(0o755 if each.is_dir() else 0o644)


def work(project):
    project.run("gate", "--dispatch", project.begin(CHECK, "--worktree"))
    project.ok("subagent-start", 2)


def test_only_maps_and_settings_can_be_read(project, each_database):
    project.configure("worktree: true")
    project.write(".os-sdlc/maps/ours.yaml", CHECK)
    work(project)
    project.write(".os-sdlc/handoffs/2.md", "A draft")
    folder, public = project.root / ".os-sdlc", {".gitignore", "config.yaml", "ours.yaml"}
    assert readable_by_others(folder) == public
    open_to_all(folder)
    assert {"gate-1.log", "2.md"} < readable_by_others(folder)
    project.rows()
    assert readable_by_others(folder) == public


def test_a_ledger_that_is_named_is_private_and_its_neighbours_are_left(project, monkeypatch):
    folder = project.write("../ledgers/notes.txt", "Mine").parent
    monkeypatch.setenv("OS_SDLC_DB", str(folder / "night.db"))
    work(project)
    assert readable_by_others(folder) == {"notes.txt"}
    open_to_all(folder)
    assert {"night.db", "night.db-journal", "gate-1.log"} < readable_by_others(folder)
    project.rows()
    assert readable_by_others(folder) == {"notes.txt"}


def test_a_file_that_is_no_ledger_keeps_its_mode(project):
    file = project.write("../notes.db", "not a database " * 100)
    assert project.error("status", "--db", file)["code"] == "ledger_corrupt"
    assert readable_by_others(file) == {"notes.db"}


def test_worktrees_elsewhere_are_private_and_their_folder_is_left(project):
    folder = project.write("../trees/notes.txt", "Mine").parent
    project.configure_mine(f"worktrees: {folder}")
    work(project)
    assert readable_by_others(folder) == {"notes.txt"}
    open_to_all(folder), open_to_all(project.root / ".os-sdlc")
    assert ".git" in readable_by_others(folder)
    project.rows()
    assert readable_by_others(folder) == {"notes.txt"}


def test_a_shared_folder_that_logs_are_linked_to_keeps_its_mode(project):
    folder = project.write("../shared/notes.txt", "Mine").parent
    (project.root / ".os-sdlc").mkdir()
    (project.root / ".os-sdlc/logs").symlink_to(folder)
    work(project)
    assert (folder / "gate-1.log").exists()
    assert readable_by_others(folder) == {"notes.txt"}


def test_clean_checkouts_are_private_in_a_cache_that_was_open(shop, tmp_path):
    (cache := tmp_path / "home/.cache/os-sdlc/checkouts").mkdir(parents=True)
    shop.land(shop.task({"a.py": "pass\n"}))
    assert list(cache.rglob("a.py"))
    assert readable_by_others(cache) == set()
