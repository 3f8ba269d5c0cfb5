"""Tasks that the last release without a queue left on their way to the base still land."""

import pytest

from tests.support.commands import DONE
from tests.support.landing import SHIP, WORK, put
from tests.support.queue import landed_tasks, results
from tests.support.released import FORMATS, Release

CHECKS = """
nodes:
  speaks: {run: 'echo first; echo last words; exit 1', edges: {fail: work}}
  work: {edges: {done: complete}}
"""


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    return Release(FORMATS["0008"], tmp_path_factory.mktemp("release"))


def task(release, shop, id, files, *flags, map=WORK):
    """A task of the release, whose agent has written these files."""
    path = shop.project.write("../map.yaml", map)
    release.ok("start", f"Task {id}", "--map", path, "--worktree", *flags)
    [step] = release.ok("next-step", id)["steps"]
    if step["action"] == "run_gate":
        [step] = release.ok("gate", "--dispatch", step["dispatch_id"])["next"]
    put(shop.worktree(id), files)
    release.ok("subagent-stop", step["dispatch_id"], "--verdict", "done", "--content", "Did it.")


def changed_by(shop, commit):
    return shop.git("show", "--name-only", "--format=", commit).split()


def test_landed_conflicted_and_waiting_tasks_go_on(shop, project, each_database, release):
    task(release, shop, 1, {"notes.txt": "one\n"})
    task(release, shop, 2, {"notes.txt": "two\n"})
    task(release, shop, 3, {"left": "", "right": ""})
    task(release, shop, 4, {"d": "one\n"})
    task(release, shop, 5, {"d": "two\n"}, "--after", 4)
    task(release, shop, 6, {"f": ""}, map=SHIP)
    release.ok("start", "Task 7", "--map", "../map.yaml", "--worktree", "--after", 6)
    assert release.run("land", 1, 2, 3).returncode == 1
    release.ok("next-step", 6)
    landed = release.ok("implementation-status", 1)["landed_commit"]
    assert "<<<<<<<" in (shop.worktree(2) / "notes.txt").read_text()

    assert shop.land(1)["commit"] == landed
    assert shop.land(2, gives="conflict")["conflicts"] == ["notes.txt"]
    assert shop.gate(6)["verdict"] == "pass"
    shop.work(7, {"g": ""})
    assert shop.gate(7)["verdict"] == "pass"
    put(shop.worktree(2), {"notes.txt": "both\n"})
    put(shop.worktree(3), {"right": None})
    landings = shop.land_all("--all")
    assert results(landings) == dict.fromkeys((2, 3, 4, 5), "landed")
    changes = [changed_by(shop, each["commit"]) for each in landings]
    assert changes == [["notes.txt"], ["left"], ["d"], ["d"]]
    assert landed_tasks(shop)[-6:] == [6, 7, 2, 3, 4, 5]
    assert [each["kept"] for each in project.ok("prune")["implementations"]] == [None] * 7


def test_only_the_latest_refusal_that_still_stands_is_kept(shop, project, each_database, release):
    for id in (1, 2, 3):
        task(release, shop, id, {f"file-{id}": ""})
    assert release.run("land", 1, 2, 3, "--check", "! ls file-*").returncode == 1
    shop.commit({"file-1": "Another text\n"})
    put(shop.worktree(1), {"file-1": "Its own text\n"})
    assert release.run("land", 1).returncode == 1
    release.ok("land", 2)
    release.ok("resume", 3, "--at", "work")
    [step] = release.ok("next-step", 3)["steps"]
    release.ok("subagent-stop", step["dispatch_id"], "--verdict", "done", "--content", "Mended.")
    latest = release.ok("implementation-status", 1)["not_landed"]
    assert latest.startswith("conflict")

    assert [project.history(id)["not_landed"] for id in (1, 2, 3)] == [latest, None, None]
    assert project.sql("SELECT implementation_id FROM landing_attempts") == [(1,)]
    assert [len(shop.events(id, "not_landed")) for id in (1, 2, 3)] == [2, 1, 1]


def test_what_the_release_landed_can_be_reverted_and_landed_again(shop, project, release):
    task(release, shop, 1, {"a": ""})
    shop.commit({"b": ""})
    release.ok("land", 1)
    release.ok("prune")
    project.ok("revert", 1)
    assert shop.files() & {"a", "b"} == {"b"}
    project.ok("resume", 1, "--at", "work")
    shop.work(1, {"c": ""})
    assert changed_by(shop, shop.land(1)["commit"]) == ["a", "c"]


def test_what_the_releases_prepare_made_is_still_a_byproduct(shop, release):
    task(release, shop, 1, {"a": "", "edited": "mine\n"}, "--prepare", "touch made edited")
    assert changed_by(shop, shop.land(1)["commit"]) == ["a", "edited"]


def test_old_commands_get_the_line_that_views_quote(project, each_database, release):
    release.ok("start", "Task", "--map", project.write("../map.yaml", CHECKS))
    release.ok("run", "--agent-command", DONE)
    assert project.sql("SELECT gist FROM dispatches ORDER BY id") == [("last words",), (None,)]
