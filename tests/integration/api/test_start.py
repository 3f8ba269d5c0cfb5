"""`start`: keys, bases, and a backlog that is stored whole or not at all."""

import os
import shutil
from pathlib import Path

import pytest

from os_sdlc.ledger.connection import is_made
from os_sdlc.ledger.location import locate
from tests.support.maps import SIMPLE
from tests.support.project import Project, finish

LANDS = "nodes:\n  land: {land: 'true', edges: {pass: complete}}\n"


def load(project, text, *flags):
    return project.ok("start", "--backlog", "-", *flags, stdin=text)["implementations"]


def stored(project, *columns):
    return project.sql(f"SELECT {', '.join(columns)} FROM implementations ORDER BY id")


def branches(project):
    return project.git("branch", "--format=%(refname:short)").split()


def test_starting_a_key_again_changes_nothing(project, each_database):
    first = project.ok("start", "One", "--key", "csv", "--branch", "csv-export")
    again = project.ok("start", "Other words", "--key", "csv", "--branch", "csv-export")
    assert (first["key"], first["base"], first["created"]) == ("csv", "main", True)
    assert again == {**first, "created": False}
    assert (stored(project, "task"), branches(project)) == ([("One",)], ["csv-export", "main"])


@pytest.mark.parametrize("flags", [(), ("--branch", "csv")])
def test_racing_starts_of_one_key_make_one_task(project, each_database, flags):
    project.ok("init")
    racers = [project.spawn("start", "One", "--key", "k", "--json", *flags) for _ in range(3)]
    replies = [finish(each).json for each in racers]
    assert sorted(each["created"] for each in replies) == [False, False, True]
    assert len({each["implementation_id"] for each in replies}) == 1
    assert branches(project) == [*flags[1:], "main"]


def test_racing_loads_of_one_backlog_start_each_task_once(project, each_database):
    project.ok("init")
    path = project.write("tasks.md", "".join(f"- [ ] Task {n}\n" for n in range(600)))
    racers = [project.spawn("start", "--backlog", path, "--json") for _ in range(3)]
    replies = [finish(each).json["implementations"] for each in racers]
    assert sum(each["created"] for reply in replies for each in reply) == 600
    assert len({tuple(each["implementation_id"] for each in reply) for reply in replies}) == 1


def test_a_key_belongs_to_its_repository_wherever_that_moves(project, each_database, tmp_path):
    other = Project(tmp_path / "other")
    assert project.ok("start", "Ours", "--key", "k")["created"]
    assert project.ok("start", "Theirs", "--key", "k", "--dir", other.root)["created"]
    os.chdir(shutil.move(project.root, tmp_path / "moved"))
    again = project.ok("start", "Ours", "--key", "k")
    theirs = project.ok("start", "T", "--key", "k", "--dir", other.root.rename(tmp_path / "too"))
    assert [(each["implementation_id"], each["created"]) for each in (again, theirs)] == [
        (1, False),
        (2, False),
    ]


@pytest.mark.parametrize("key", ["12", " ", "a,b", "a\nb", "k" * 201])
def test_a_bad_key_is_refused(project, key):
    assert project.error("start", "One", "--key", key)["code"] == "bad_key"


def test_after_takes_ids_and_keys_that_exist(project):
    project.start(SIMPLE, "--key", "one")
    project.start()
    assert "'3', 'two'" in project.error("start", "T", "--after", "one,3,two")["message"]
    reply = project.ok("start", "T", "--after", "one,2,1")
    assert reply["shares_with"] == []
    assert project.steps(reply["implementation_id"])[0]["waits_for"] == [1, 2]


def test_only_a_local_branch_is_a_base(project):
    first = project.git("rev-parse", "HEAD")
    project.git("branch", "release")
    project.git("tag", "v1")
    project.git("commit", "-q", "--allow-empty", "-m", "Second")
    second = project.git("rev-parse", "HEAD")
    for flags in (["--worktree"], ["--base", "release"], ["--base", "v1"], ["--base", "HEAD~"]):
        reply = project.ok("start", "T", *flags)
        head = project.git("rev-parse", "HEAD", cwd=reply["directory"])
        assert stored(project, "start_commit")[-1] == (head,)
    project.git("switch", "-q", "--detach")
    project.ok("start", "T", "--worktree")
    assert stored(project, "base", "start_ref", "start_commit") == [
        ("main", "main", second),
        ("release", "release", first),
        (None, "v1", first),
        (None, first, first),
        (None, second, second),
    ]
    assert project.error("start", "T", "--base", "nowhere")["code"] == "unknown_base"


def test_a_map_that_lands_gets_a_worktree_and_needs_a_base(project):
    map = project.write("lands.yaml", LANDS)
    project.git("switch", "-q", "--detach")
    assert project.error("start", "T", "--map", map)["code"] == "no_base"
    assert not (project.root / ".os-sdlc").exists()
    project.git("switch", "-q", "main")
    assert project.ok("start", "T", "--map", map)["branch"] == "os-sdlc/1-t"


def test_dir_with_worktree_works_in_the_same_subfolder(project):
    project.write("web/app.js", "")
    project.commit()
    directory = Path(project.ok("start", "T", "--dir", "web", "--worktree")["directory"])
    assert directory == project.root / ".os-sdlc/worktrees/1/web"
    assert (directory / "app.js").exists()


def test_a_worktree_that_needs_preparing_is_only_planned(project):
    project.start()
    for flags in (["--prepare", "true"], ["--after", 1, "--branch", "later"]):
        assert not os.path.exists(project.ok("start", "T", *flags)["directory"])
    load(project, "- Third", "--worktree")
    assert branches(project) == ["main"]
    assert stored(project, "node", "base")[1:] == [("prepare", "main")] * 3
    assert project.error("start", "T", "--branch", "later")["code"] == "branch_exists"


def test_loading_again_adds_only_what_is_new(project, each_database):
    load(project, "- [ ] One\n- [ ] Two\n  - part\n")
    again = load(project, "\ufeff# Tasks\r\n* [ ] New\r\n* [ ] Two\r\n\t* part\r\n* [x] One\r\n")
    assert [(each["implementation_id"], each["created"]) for each in again] == [
        (3, True),
        (2, False),
    ]
    assert [event["kind"] for event in project.history(3)["events"]] == ["started"]


def test_the_flags_are_defaults_and_after_may_name_any_task(project, each_database):
    project.start(SIMPLE, "--key", "old")
    project.write("plans/simple.yaml", SIMPLE)
    path = project.write(
        "plans/tasks.yaml",
        """
        - {task: A, after: [last, 1], priority: 0, set: {check: own}}
        - {task: B, after: [], map: simple.yaml}
        - {task: C, key: last}
        """,
    )
    project.ok("start", "--backlog", path, "--after", "old", "--priority", 5, "--set", "check=all")
    assert stored(project, "task", "priority", "map_name")[1:] == [
        ("A", 0, "feature"),
        ("B", 5, "simple"),
        ("C", 5, "feature"),
    ]
    assert sorted(project.sql("SELECT * FROM dependencies")) == [(2, 1), (2, 4), (4, 1)]
    frozen = "SELECT definition FROM maps JOIN implementations ON digest = map_digest AND id = :id"
    assert '"check": "own"' in project.sql(frozen, id=2)[0][0]
    assert '"check": "all"' in project.sql(frozen, id=4)[0][0]


def test_a_bad_backlog_starts_nothing_and_makes_no_ledger(project, each_database):
    text = "- Good\n- {task: A, map: nope}\n- {task: B, set: {chek: x}}\n- {task: C, after: 9}\n"
    error = project.error("start", "--backlog", "-", stdin=text)
    assert (error["code"], [each["line"] for each in error["problems"]]) == (
        "invalid_backlog",
        [2, 3, 4],
    )
    assert not is_made(locate(None))


def test_a_var_that_no_map_has_is_refused(project):
    error = project.error("start", "--backlog", "-", "--set", "chek=x", stdin="- One")
    assert error["code"] == "unknown_var"


def test_a_dry_run_creates_nothing(project, each_database):
    before = sorted(project.root.rglob("*"))
    [planned] = load(project, "- One", "--dry-run", "--worktree")
    assert (planned["implementation_id"], planned["created"]) == (None, True)
    assert (sorted(project.root.rglob("*")), is_made(locate(None))) == (before, False)
    assert load(project, "- One")[0]["key"] == planned["key"]
    again = load(project, "- One\n- Two", "--dry-run")
    assert [each["implementation_id"] for each in again] == [1, None]
    assert stored(project, "task") == [("One",)]


@pytest.mark.parametrize("flag", ["--key", "--branch"])
def test_a_flag_for_one_task_is_refused_with_a_backlog(project, flag):
    assert project.run("start", "--backlog", "-", flag, "x", stdin="- One").status == 2
