"""People commit to the base, reword it and rewind it, while tasks wait to land."""

import pytest

from tests.support.landing import LINES, put
from tests.support.queue import counted, landed_tasks, runs

pytestmark = pytest.mark.each_git


def committing(shop, times):
    """A check during which someone commits to the base, in its first so many runs."""
    commit = "touch by-hand-$n; git add by-hand-$n; git commit -qm 'By hand'"
    return counted(f"cd {shop.root}; n=$(wc -l < ~/runs); if [ $n -le {times} ]; then {commit}; fi")


def test_work_is_checked_again_on_a_base_that_moved_under_its_check(shop):
    shop.land(shop.task({"a": ""}), "--check", committing(shop, 4))
    assert (len(runs()), runs()[-1]) == (5, shop.tip())
    assert {"a", "by-hand-4"} <= shop.files()


def test_a_base_that_moves_under_five_checks_in_a_row_blocks(shop):
    [landing] = shop.land_all(shop.task({"a": ""}), "--check", committing(shop, 9))
    assert (landing["result"], len(runs()), landed_tasks(shop)) == ("blocked", 5, [])
    assert "5 times in a row" in landing["detail"]


def test_a_reworded_base_gives_no_false_conflict(shop):
    shop.commit({"notes.txt": "one\n"})
    id = shop.task({"notes.txt": "two\n"})
    shop.git("commit", "-q", "--amend", "-m", "Better words")
    shop.land(id)
    assert shop.git("log", "-2", "--format=%s").splitlines() == ["Add CSV export", "Better words"]


def test_with_merge_history_it_blocks(shop, project):
    project.configure("landing: {history: merge}")
    id = shop.task({"a": ""})
    shop.git("commit", "-q", "--amend", "-m", "Better words")
    assert "rewound" in shop.blocked(id)


def test_what_was_taken_out_of_the_base_does_not_come_back_with_a_task(shop):
    shop.commit({"leak": ""})
    id = shop.task({"a": ""})
    shop.git("reset", "-q", "--hard", "main^")
    shop.land(id)
    assert shop.files() & {"a", "leak"} == {"a"}


def test_a_landing_that_was_rebased_has_still_landed_and_its_dependent_follows(shop, project):
    before = shop.tip()
    shop.task({"notes.txt": "one\n"})
    shop.task({"notes.txt": "two\n"}, "--after", 1)
    shop.land(1)
    shop.git("switch", "-qc", "upstream", before)
    shop.commit({"b": ""})
    shop.git("rebase", "-q", "upstream", "main")
    shop.land(1)
    shop.land(2)
    assert (landed_tasks(shop), shop.git("show", "main:notes.txt")) == ([1, 2], "two")


def test_a_conflict_can_be_resolved_on_a_base_that_is_reworded_meanwhile(shop):
    id = shop.task({"notes.txt": "the task's\n"})
    shop.commit({"notes.txt": "the base's\n"})
    shop.land(id, gives="conflict")
    shop.git("commit", "-q", "--amend", "-m", "Better words")
    put(shop.worktree(id), {"notes.txt": "both\n"})
    shop.land(id)
    assert shop.git("show", "main:notes.txt") == "both"


@pytest.mark.parametrize("how", ["merge", "rebase"])
def test_an_agent_that_took_the_base_itself_gets_no_false_conflict(shop, how):
    id = shop.task({"a": ""})
    shop.commit({"notes.txt": "one\n"})
    shop.git("add", "a", cwd=shop.worktree(id))
    shop.git("commit", "-qm", "Mine", cwd=shop.worktree(id))
    shop.git(how, "-q", "main", cwd=shop.worktree(id))
    shop.commit({"notes.txt": "two\n"})
    shop.land(id)
    assert (shop.git("show", "main:notes.txt"), "a" in shop.files()) == ("two", True)


@pytest.mark.parametrize("named", [(), ("--message", "For later")])
def test_a_task_that_only_left_a_stash_is_blocked_until_that_is_applied(shop, named):
    id, bystander = shop.task({"notes.txt": "mine\n"}), shop.task({})
    shop.git("stash", "push", *named, cwd=shop.worktree(id))
    assert "stash" in shop.blocked(id)
    shop.land(bystander, gives="nothing")
    shop.git("stash", "pop", cwd=shop.worktree(id))
    shop.land(id)


def test_a_conflict_with_a_rewound_base_is_left_open_and_can_be_resolved(shop):
    shop.commit({"notes.txt": "a mistake\n", "leak": ""})
    id = shop.task({"notes.txt": "a mistake\nthe task's\n"})
    shop.git("reset", "-q", "--hard", "main^")
    shop.land(id, gives="conflict")
    assert "<<<<<<<" in (shop.worktree(id) / "notes.txt").read_text()
    put(shop.worktree(id), {"notes.txt": "the task's\n"})
    shop.land(id)
    assert (shop.git("show", "main:notes.txt"), "leak" in shop.files()) == ("the task's", False)


@pytest.mark.parametrize("history", ["squash", "merge"])
def test_a_conflict_with_a_predecessor_that_took_its_change_back_can_be_resolved(shop, history):
    shop.keep_history(history)
    first = shop.task({"notes.txt": "one\n"})
    second = shop.task({"notes.txt": "two\n"}, "--after", first)
    shop.git("reset", "-q", "--hard", "main", cwd=shop.worktree(first))
    shop.commit({"by-hand": ""})
    assert [each["result"] for each in shop.land_all("--all")] == ["nothing", "conflict"]
    put(shop.worktree(second), {"notes.txt": "mended\n"})
    shop.land(second)
    assert shop.git("show", "main:notes.txt") == "mended"


def test_a_landing_that_was_rebased_over_a_nearby_edit_has_still_landed(shop, project):
    before = shop.tip()
    shop.land(shop.task({"app.txt": LINES.replace("line 5", "the task's")}))
    shop.git("switch", "-qc", "upstream", before)
    shop.commit({"app.txt": LINES.replace("line 3", "a colleague's")})
    shop.git("rebase", "-q", "upstream", "main")
    shop.land(1)
    project.ok("revert", 1)
    assert (shop.root / "app.txt").read_text() == LINES.replace("line 3", "a colleague's")


def test_a_dependent_lands_with_a_predecessor_whose_file_the_base_has_moved(shop):
    first = shop.task({"app.txt": f"{LINES}more\n"})
    shop.task({"b": ""}, "--after", first)
    shop.commit({"app.txt": None, "moved.txt": LINES})
    assert [each["result"] for each in shop.land_all("--all")] == ["landed", "landed"]
    assert shop.git("show", "main:moved.txt").endswith("more")
