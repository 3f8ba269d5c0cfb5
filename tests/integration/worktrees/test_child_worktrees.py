"""Children with worktrees of their own, and children that share their parent's."""

import re

import pytest

from tests.support.families import CHILD, SPLITTING, play, split, start_parent, states
from tests.support.landing import WORK, Shop, put

LANDING = """
    vars: {check: 'true'}
    nodes:
      work: {edges: {done: land, stuck: failed}}
      land: {land: '${check}', edges: {pass: complete}}
"""
APART = "    vars: {check: 'true'}" + SPLITTING.replace("each:", "worktree: true, each:")


@pytest.fixture
def shop(project):
    return Shop(project)


def begin(project, *tasks, map=APART, child=LANDING, flags=()):
    start_parent(project, map, *flags, child=child)
    split(project, *tasks), project.steps(1)


def ship(shop, id, files):
    shop.work(id, files)
    assert shop.gate(id)["verdict"] == "pass"


def branch_of(project, id):
    return project.sql("SELECT branch FROM implementations WHERE id = :id", id=id)[0][0]


def child_on_a_red_base(project, shop, kind):
    shop.commit({"broken": ""})
    child = LANDING.replace("'true'", "'! test -e broken'").replace("done: land", f"done: {kind}")
    child += "      verify: {verify: '${check}', edges: {pass: land}}" * (kind == "verify")
    begin(project, "One", child=child)
    put(shop.worktree(1), {"notes.txt": "the parent's\n"})
    shop.work(2, {"one": "1"})


@pytest.mark.parametrize("kind", ["land", "verify"])
def test_a_child_sees_the_base_mended_though_its_parent_began_on_it_red(project, shop, kind):
    child_on_a_red_base(project, shop, kind)
    shop.commit({"broken": None})
    assert shop.gate(2)["verdict"] == "pass"
    assert (shop.worktree(1) / "notes.txt").read_text() == "the parent's\n"
    assert {each["path"] for each in project.ok("diff", 1)["files"]} <= {"notes.txt", "one"}


def test_no_conflict_is_left_open_in_a_parent_for_its_childs_sake(project, shop):
    child_on_a_red_base(project, shop, "land")
    shop.commit({"broken": None, "notes.txt": "the base's\n"})
    assert shop.gate(2)["cause"] == "base_red"
    assert shop.status(shop.worktree(1)) == ""
    assert (shop.worktree(1) / "notes.txt").read_text() == "the parent's\n"


def test_children_build_on_their_parents_work_and_only_the_parent_lands_on_the_base(project, shop):
    before = shop.tip()
    begin(project, "{key: a, task: One}", "{task: Two, after: a}")
    put(shop.worktree(1), {"design": "Uncommitted."})
    ship(shop, 2, {"one": "1"}), ship(shop, 3, {"two": "2"})
    assert {"design", "one"} < shop.files(f"{branch_of(project, 3)}^")
    assert "design" in shop.files(f"{branch_of(project, 2)}^")
    assert (shop.status(shop.worktree(1)), (shop.worktree(1) / "two").read_text()) == ("", "2")
    changed = {id: [each["path"] for each in project.ok("diff", id)["files"]] for id in (1, 3)}
    assert changed == {1: ["design", "one", "two"], 3: ["two"]}
    play(project, 1)
    assert shop.tip() == before

    assert [each["implementation_id"] for each in shop.land_all("--all")] == [1]
    assert {"design", "one", "two"} < shop.files()
    put(shop.worktree(3), {"draft": "Unsaved."})
    pruned = project.ok("prune")["implementations"]
    assert [bool(each["kept"]) for each in pruned] == [False, False, True]
    put(shop.worktree(3), {"draft": None})
    project.ok("prune")
    assert project.git("branch", "--format=%(refname:short)") == "main"
    assert shop.land(2)["base"] == branch_of(project, 1)


def test_a_task_that_comes_after_a_child_waits_for_its_parent_and_gets_its_work(project, shop):
    begin(project, "One")
    ship(shop, 2, {"one": "1"})
    later = project.start(WORK, "--worktree", "--after", 2)
    assert [each["action"] for each in project.steps(later)] == ["await_dependencies"]
    play(project, 1)
    shop.work(later, {"two": "2"})
    assert (shop.worktree(later) / "one").exists()
    assert "has not landed" in shop.blocked(later)


def test_a_child_lands_on_what_its_parent_has_written_since(project, shop):
    begin(project, "One", child=LANDING.replace("'true'", "test -e later"))
    shop.work(2, {"one": "1"})
    put(shop.worktree(1), {"later": "Uncommitted."})
    assert shop.gate(2)["verdict"] == "pass"


def test_grandchildren_land_on_the_nearest_branch(project, shop):
    project.write("../leaf.yaml", LANDING)
    middle = """
        nodes:
          all: {map: leaf.yaml, worktree: true, edges: {pass: land}}
          land: {land: 'test -e deep', edges: {pass: complete}}
    """
    begin(project, "One", child=middle)
    shop.gate(2), project.steps(1)
    ship(shop, 3, {"deep": "3"})
    assert [(shop.worktree(id) / "deep").exists() for id in (1, 2)] == [False, True]
    assert shop.gate(2)["verdict"] == "pass"
    assert ((shop.worktree(1) / "deep").exists(), "deep" in shop.files()) == (True, False)


@pytest.mark.parametrize("question", [None, "answered", "overdue"])
def test_the_parent_is_prepared_again_for_what_its_children_landed(project, shop, question):
    asking = APART.replace("pass: review", "pass: ask")
    asking += "      ask: {ask: Go, deadline_minutes: 5, edges: {go: review, error: review}}"
    map = asking if question else APART
    start_parent(project, map, "--prepare", "cp notes.txt installed", child=LANDING)
    shop.gate(1)
    split(project, "One"), project.steps(1)
    ship(shop, 2, {"notes.txt": "newer"})
    if question == "answered":
        project.ok("answer", "--task", 1, "go")
    elif question == "overdue":
        assert [step["node"] for step in project.steps(1)] == ["ask"]
        project.advance(minutes=6)
    assert shop.gate(1)["node"] == "prepare"
    assert (shop.worktree(1) / "installed").read_text() == "newer"
    assert [step["node"] for step in project.steps(1)] == ["review"]
    assert "installed" not in shop.files(branch_of(project, 1))


def test_a_submodule_that_a_child_moved_is_not_moved_back(project, shop, monkeypatch):
    monkeypatch.setenv("GIT_ALLOW_PROTOCOL", "file")
    library = project.root.parent / "library"
    project.git("clone", "-q", ".", library)
    project.git("commit", "-q", "--allow-empty", "-m", "Newer", cwd=library)
    project.git("submodule", "-q", "add", library, "lib"), project.commit()
    begin(project, "One", "Two")
    shop.work(2, {})
    project.git("checkout", "-q", "HEAD^", cwd=shop.worktree(2) / "lib")
    assert shop.gate(2)["verdict"] == "pass"
    ship(shop, 3, {"two": "2"})
    assert shop.tip(f"{branch_of(project, 1)}:lib") == shop.tip("main^")


def test_a_released_child_gets_its_worktree_back_when_its_parent_takes_it_up(project, shop):
    begin(project, "One")
    shop.gate(2), play(project, 2, "stuck")
    project.ok("release", 1, 2), project.ok("resume", 1), project.steps(1)
    ship(shop, 2, {"one": "1"})
    assert (shop.worktree(1) / "one").exists()


def test_a_child_that_was_stopped_after_its_landing_can_still_complete(project, shop):
    child = (
        LANDING.replace("pass: complete", "pass: tell") + "      tell: {edges: {done: complete}}"
    )
    begin(project, "One", child=child)
    ship(shop, 2, {"one": "1"})
    project.ok("cancel", 1), project.ok("resume", 1), project.steps(1)
    play(project, 2), play(project, 1)
    assert states(project) == ["complete"] * 2


def complete_without_landing(project, shop):
    begin(project, "One")
    shop.work(2, {"one": "1"})
    project.ok(
        "resume",
        2,
        "--map",
        project.write("../plain.yaml", f"vars: {{check: ':'}}\n{CHILD}"),
        "--at",
        "work",
    )
    play(project, 2)
    assert states(project) == ["failed", "complete"]


def test_a_child_that_was_sent_past_its_landing_does_not_pass(project, shop):
    complete_without_landing(project, shop)
    handoff = project.history()["dispatches"][-1]["content"]
    assert project.paste(re.search("os-sdlc land .*", handoff)[0]).status == 0
    assert [step["node"] for step in project.steps(1)] == ["review"]
    assert (shop.worktree(1) / "one").exists()


def test_land_all_takes_a_child_before_its_parent(project, shop):
    complete_without_landing(project, shop)
    project.ok("resume", 1, "--at", "review"), play(project, 1)
    assert [each["implementation_id"] for each in shop.land_all("--all")] == [2, 1]
    assert "one" in shop.files()


def test_a_child_that_its_parent_left_behind_lands_nowhere(project, shop):
    complete_without_landing(project, shop)
    project.ok("resume", 1, "--at", "review"), shop.work(1, {"own": "1"})
    shop.land(1)
    assert "has landed without it" in shop.blocked(2)
    project.ok("prune")
    assert "is gone" in shop.blocked(2, "--base", "main")
    assert (shop.worktree(2) / "one").exists()


def test_a_sharing_child_has_its_parents_diff_and_can_bring_its_worktree_back(project, shop):
    begin(project, "One", map=SPLITTING, child=CHILD, flags=["--worktree"])
    put(shop.worktree(1), {"one": "1"})
    project.git("add", "one", cwd=shop.worktree(1))
    project.git("commit", "-qm", "One", cwd=shop.worktree(1))
    assert [each["path"] for each in project.ok("diff", 2)["files"]] == ["one"]
    project.ok("cancel", 1), project.ok("release", 1), project.ok("resume", 2)
    assert (shop.worktree(1) / "one").exists()
