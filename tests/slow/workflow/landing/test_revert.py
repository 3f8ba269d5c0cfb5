"""Undoing landings through the queue, and taking their work up again."""

import pytest

from tests.support.landing import put
from tests.support.queue import counted, message, results, runs


def revert(project, *arguments):
    return project.run("revert", "--json", *arguments).json["implementations"]


def landing_of(project, id):
    return project.history(id)["landing"]


def test_a_task_is_undone_by_a_commit_that_passed_the_check(shop, project, each_database):
    landed = shop.land(shop.task({"a": "", "notes.txt": None}))["commit"]
    base = shop.commit({"b": ""})
    [undone] = project.ok("revert", 1, "--check", counted())["implementations"]
    assert (undone["result"], [undone["commit"]], shop.tip("main^")) == ("reverted", runs(), base)
    assert (shop.files() & {"a", "b", "notes.txt"}, shop.status()) == ({"b", "notes.txt"}, "")
    assert f"This reverts commit {landed}" in message(shop)
    assert landing_of(project, 1) == "reverted"
    assert (results(revert(project, 1)), shop.tip()) == ({1: "reverted"}, undone["commit"])
    assert "reverted" in shop.blocked(1)


def test_a_revert_has_none_of_the_tasks_concerns(shop, project):
    assert shop.land(shop.task({"requirements.txt": "rich\n"}))["concerns"]
    assert project.ok("revert", 1)["implementations"][0]["concerns"] == []


def test_a_task_that_has_not_landed_is_refused(shop, project):
    assert project.error("revert", shop.task({"a": ""}))["code"] == "cannot_revert"


@pytest.mark.each_git
def test_a_landed_dependent_must_be_named_too_and_is_undone_first(shop, project):
    before = shop.tip()
    shop.task({"notes.txt": "one\n"})
    shop.task({"notes.txt": "two\n"}, "--after", 1)
    shop.land_all("--all")
    remedy = project.error("revert", 1)["remedy"]
    assert project.paste(remedy.partition(": ")[2]).status == 0
    assert (shop.git("show", "main^:notes.txt"), shop.git("diff", before, "main")) == ("one", "")


def test_a_dependent_does_not_land_after_its_predecessor_was_reverted(shop, project):
    shop.task({"a": ""})
    shop.task({"b": ""}, "--after", 1)
    shop.land(1)
    shop.git("revert", "--no-edit", "main")
    blocked = shop.land(2, gives="blocked")
    assert "reverted" in blocked["detail"]
    assert project.paste(blocked["remedy"].partition(": ")[2]).status == 0


@pytest.mark.parametrize(
    ("later", "result"), [({"a": "more\n"}, "conflict"), ({"needs-a": ""}, "check_failed")]
)
def test_a_revert_that_later_work_stands_in_the_way_of_changes_nothing(
    shop, project, later, result
):
    shop.land(shop.task({"a": "one\n"}))
    base = shop.commit(later)
    [ended] = revert(project, 1, "--check", "test ! -e needs-a || test -e a")
    assert (ended["result"], bool(ended["remedy"]), shop.tip()) == (result, True, base)
    assert landing_of(project, 1) == "landed"


def test_a_revert_by_hand_is_noticed_and_so_is_the_revert_of_that(shop, project):
    shop.land(shop.task({"a": ""}))
    shop.git("revert", "--no-edit", "main")
    assert landing_of(project, 1) == "reverted"
    shop.git("revert", "--no-edit", "main")
    assert landing_of(project, 1) == "landed"


@pytest.mark.each_git
def test_a_revert_by_hand_of_a_rebased_landing_is_noticed(shop, project, monkeypatch):
    monkeypatch.setenv("GIT_AUTHOR_DATE", "2026-01-01T00:00:00Z")
    for name in "abc":
        shop.task({name: name})
    shop.land_all("--all")
    shop.git("switch", "-qc", "theirs", "main~3")
    shop.commit({"d": ""})
    shop.git("rebase", "-q", "theirs", "main")
    shop.git("revert", "--no-edit", "main^")
    assert [landing_of(project, id) for id in (1, 2, 3)] == ["landed", "reverted", "landed"]


def test_a_landing_that_was_reworded_can_be_reverted_and_stays_so(shop, project):
    shop.land(shop.task({"a": ""}))
    shop.git("commit", "-q", "--amend", "-m", "Better words")
    assert results(revert(project, 1)) == {1: "reverted"}
    assert ("a" in shop.files(), landing_of(project, 1)) == (False, "reverted")


@pytest.mark.each_git
@pytest.mark.parametrize("history", ["squash", "merge"])
@pytest.mark.parametrize("pruned", ["never", "before", "after"])
def test_a_reverted_task_reopens_with_its_work_and_lands_all_of_it(
    shop, project, monkeypatch, history, pruned
):
    for who in ("AUTHOR", "COMMITTER"):  # as if it all took less than a second
        monkeypatch.setenv(f"GIT_{who}_DATE", "2026-01-01T00:00:00Z")
    project.configure(f"landing: {{history: {history}}}")
    shop.land(shop.task({"a": "first try\n", "b": "", "notes.txt": None}))
    shop.commit({"c": ""})
    if pruned == "before":
        project.ok("prune")
    project.ok("revert", 1)
    if pruned == "after":
        project.ok("prune")
    project.ok("resume", 1, "--at", "work")
    shop.work(1, {})
    assert (shop.worktree(1) / "a").read_text() == "first try\n"
    put(shop.worktree(1), {"a": "second try\n"})
    shop.land(1)
    assert shop.files() & {"a", "b", "c", "notes.txt"} == {"a", "b", "c"}
    assert (shop.git("show", "main:a"), landing_of(project, 1)) == ("second try", "landed")
    project.ok("revert", 1)
    assert shop.files() & {"a", "b", "c", "notes.txt"} == {"c", "notes.txt"}


def test_a_revert_never_undoes_another_task_that_made_the_same_change(shop, project):
    shop.task({"notes.txt": "mended\n", "feature": ""})
    shop.task({"notes.txt": "mended\n"})
    shop.land_all("--all")
    assert [each["path"] for each in project.ok("diff", 2)["files"]] == ["notes.txt"]
    assert (results(revert(project, 2)), "feature" in shop.files()) == ({2: "blocked"}, True)


@pytest.mark.parametrize(
    ("copy", "result"),
    [
        ("git merge --squash {0} && git commit -m All", "reverted"),
        ("git cherry-pick ..{0}", "blocked"),
    ],
)
def test_work_that_was_copied_by_hand_is_undone_whole_or_not_at_all(shop, project, copy, result):
    id = shop.task({"a": "", "b": ""})
    for name in "ab":
        shop.git("add", name, cwd=shop.worktree(id))
        shop.git("commit", "-qm", name, cwd=shop.worktree(id))
    shop.commit({"c": ""})
    assert project.paste(copy.format(project.history(id)["branch"])).status == 0
    shop.land(id)
    assert results(revert(project, id)) == {id: result}
    assert shop.files() & {"a", "b"} == (set() if result == "reverted" else {"a", "b"})


def test_the_remedy_for_an_amended_landing_finds_its_commit(shop, project):
    shop.land(shop.task({"a": "a typo\n"}))
    put(shop.root, {"a": "mended\n"})
    shop.git("commit", "-qa", "--amend", "--no-edit")
    [ended] = revert(project, 1)
    assert shop.tip() in project.paste(ended["remedy"].partition("lists: ")[2]).out


def test_a_task_whose_revert_was_dropped_has_landed_and_can_be_reverted_again(shop, project):
    shop.land(shop.task({"a": ""}))
    revert(project, 1)
    shop.git("reset", "-q", "--hard", "main^")
    assert landing_of(project, 1) == "landed"
    assert (results(revert(project, 1)), "a" in shop.files()) == ({1: "reverted"}, False)
