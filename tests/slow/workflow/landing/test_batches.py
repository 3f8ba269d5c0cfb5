"""Many tasks share a run of the check, and nobody is blamed for another's failure."""

from pathlib import Path

import pytest

from tests.support.landing import CHECK, LINES, SHIP, WORK, put
from tests.support.queue import FAILS_ONCE, counted, landed_tasks, results, runs


def sixteen(shop, bad=None):
    return [shop.task({"broken" if number == bad else f"f{number}": ""}) for number in range(1, 17)]


def land_all(shop, check=CHECK):
    return shop.land_all("--all", "--check", counted(check))


def test_sixteen_good_tasks_take_one_run_and_a_commit_each(shop, each_database):
    ids, before = sixteen(shop), shop.tip()
    landings = land_all(shop)
    assert runs() == [shop.tip()]
    assert landed_tasks(shop) == ids
    commits = shop.git("rev-list", "--reverse", f"{before}..main").split()
    assert [each["commit"] for each in landings] == commits
    for id, commit in zip(ids, commits, strict=True):
        assert shop.git("show", "--name-only", "--format=", commit) == f"f{id}"
    assert shop.status() == ""


@pytest.mark.parametrize("bad", [1, 11])
def test_one_bad_task_of_sixteen_fails_alone_within_eight_runs(shop, bad):
    ids = sixteen(shop, bad)
    landings = land_all(shop, f"ls\n{CHECK}")
    assert results(landings) == dict.fromkeys(ids, "landed") | {bad: "check_failed"}
    assert len(runs()) <= 8
    assert landed_tasks(shop) == [id for id in ids if id != bad]
    listed = Path(landings[bad - 1]["log"]).read_text().split()
    assert "broken" in listed
    assert f"f{bad + 1}" not in listed  # the log is of its own run, and not of the whole batch's


def test_a_flake_in_the_first_run_fails_none_of_sixteen_within_seven_runs(shop):
    ids = sixteen(shop)
    landings = land_all(shop, FAILS_ONCE)
    assert (landed_tasks(shop), len(runs()) <= 7) == (ids, True)
    assert [each["implementation_id"] for each in landings if each["concerns"]] == [16]


def test_a_red_base_blames_none_of_sixteen_within_three_runs(shop):
    sixteen(shop)
    red = shop.commit({"broken": ""})
    landings = land_all(shop)
    assert [(each["result"], each["cause"]) for each in landings] == [("blocked", "base_red")] * 16
    assert (shop.tip(), len(runs()) <= 3) == (red, True)


def test_a_flaky_task_lands_with_a_concern_that_names_both_logs(shop, project, each_database):
    landing = shop.land(shop.task({"a": ""}), "--check", f"{FAILS_ONCE}\necho all is well")
    [concern] = landing["concerns"]
    assert concern["kind"] == "flaky"
    assert "FAILED by chance\n" in Path(concern["log"]).read_text()
    assert "all is well\n" in Path(landing["log"]).read_text()
    assert concern["log"] != landing["log"]
    assert all(log in concern["detail"] for log in (concern["log"], landing["log"]))
    assert project.ok("diff", 1)["concerns"] == [concern]


def test_with_no_reruns_the_first_failure_counts(shop, project):
    project.configure("landing: {reruns: 0}")
    shop.land(shop.task({"a": ""}), "--check", counted(FAILS_ONCE), gives="check_failed")
    assert runs()[1:] == [shop.tip()]


def test_a_flake_of_the_base_does_not_excuse_a_bad_task(shop):
    check = f"test ! -e broken\n{FAILS_ONCE}"
    shop.land(shop.task({"broken": ""}), "--check", check, gives="check_failed")


@pytest.mark.parametrize(("size", "tested"), [(1, [1, 2, 3]), (2, [2, 3])])
def test_a_run_covers_no_more_tasks_than_the_settings_allow(shop, project, size, tested):
    project.configure(f"landing: {{batch: {size}}}")
    for name in "abc":
        shop.task({name: ""})
    landings = land_all(shop)
    assert runs() == [landings[id - 1]["commit"] for id in tested]


def test_tasks_with_other_checks_do_not_share_a_run(shop):
    shop.task({"a": ""}, "--set", f"check={counted('true')}")
    shop.task({"b": ""}, "--set", f"check={counted('test ! -e b')}")
    shop.task({"c": ""}, "--set", f"check={counted('true')}")
    assert results(shop.land_all("--all")) == {1: "landed", 2: "check_failed", 3: "landed"}


def test_of_two_that_fail_only_together_the_later_fails_and_gets_the_base(shop):
    for name in ("left", "a", "right", "b"):
        shop.task({name: ""})
    assert results(land_all(shop))[3] == "check_failed"
    assert landed_tasks(shop) == [1, 2, 4]
    assert (shop.worktree(3) / "left").exists()


@pytest.mark.each_git
def test_a_conflict_with_a_task_that_never_lands_does_not_count(shop):
    shop.task({"notes.txt": "one\n", "broken": ""})
    shop.task({"notes.txt": "two\n"})
    first, second = land_all(shop, f"ls\n{CHECK}")
    assert (second["result"], landed_tasks(shop)) == ("landed", [2])
    assert "broken" in Path(first["log"]).read_text().split()


@pytest.mark.each_git
def test_a_conflict_with_a_task_that_lands_is_left_open_and_can_be_mended(shop):
    for files in ({"notes.txt": "one\n"}, {"notes.txt": "two\n"}, {"c": ""}):
        shop.task(files)
    assert results(land_all(shop)) == {1: "landed", 2: "conflict", 3: "landed"}
    assert "<<<<<<<" in (shop.worktree(2) / "notes.txt").read_text()
    put(shop.worktree(2), {"notes.txt": "one\ntwo\n"})
    commit = shop.land(2)["commit"]
    assert shop.git("show", "--numstat", "--format=", commit) == "1\t0\tnotes.txt"


def test_dependents_leave_the_batch_with_their_predecessor(shop):
    shop.task({"broken": ""})
    shop.task({"b": ""}, "--after", 1)
    shop.task({"c": ""}, "--after", 2)
    shop.task({"d": ""})
    assert results(land_all(shop)) == {1: "check_failed", 2: "blocked", 3: "blocked", 4: "landed"}
    assert shop.files().isdisjoint({"broken", "b", "c"})


@pytest.mark.each_git
@pytest.mark.parametrize("rounds", [[(1, 2, 3)], [(1,), (2,), (3,)], [(1,), (2, 3)]], ids=str)
def test_dependents_that_rewrite_one_line_get_no_false_conflict(shop, rounds):
    shop.task({"notes.txt": "one\n", "draft": ""})
    shop.task({"notes.txt": "two\n", "draft": None}, "--after", 1)
    shop.task({"notes.txt": "notes\n"}, "--after", 2)
    for ids in rounds:
        assert results(shop.land_all(*ids)) == dict.fromkeys(ids, "landed")
    texts = [shop.git("show", f"main~{back}:notes.txt") for back in (2, 1, 0)]
    assert (texts, "draft" in shop.files()) == (["one", "two", "notes"], False)


@pytest.mark.each_git
def test_a_task_after_a_landed_and_an_unlanded_predecessor_gets_no_false_conflict(shop):
    shop.task({"notes.txt": "one\n"})
    shop.task({"notes.txt": "two\n"}, "--after", 1)
    shop.land(1)
    shop.task({"notes.txt": "three\n"}, "--after", "1,2")
    assert results(shop.land_all("--all")) == {2: "landed", 3: "landed"}
    assert shop.git("show", "main:notes.txt") == "three"


def test_the_same_change_twice_in_a_batch_lands_once(shop):
    shop.task({"a": "same\n"})
    shop.task({"a": "same\n"})
    first, second = land_all(shop)
    assert (second["result"], second["commit"]) == ("landed", first["commit"])
    assert landed_tasks(shop) == [1]


@pytest.mark.each_git
@pytest.mark.parametrize("path", ["app.txt", "untracked", "ignored.log"])
def test_a_task_that_uncommitted_work_obstructs_is_blocked_alone(shop, path):
    for files in ({"a": ""}, {path: "the task's\n"}, {"c": ""}):
        shop.task(files)
    shop.git("add", "--force", path, cwd=shop.worktree(2))
    put(shop.root, {path: "the user's\n"})
    assert results(land_all(shop)) == {1: "landed", 2: "blocked", 3: "landed"}
    assert ((shop.root / path).read_text(), len(runs())) == ("the user's\n", 1)


def test_so_is_one_that_the_user_obstructs_during_the_check(shop):
    for files in ({"a": ""}, {"app.txt": "the task's\n"}, {"c": ""}):
        shop.task(files)
    edits = f"echo mine > {shop.root}/app.txt"
    assert results(land_all(shop, edits)) == {1: "landed", 2: "blocked", 3: "landed"}
    assert (shop.git("show", "main:app.txt"), shop.status()) == (LINES.strip(), "M app.txt")
    assert shop.tip() == runs()[-1]


def test_work_that_mends_a_red_base_lands_and_the_others_follow(shop):
    shop.commit({"broken": ""})
    shop.task({"a": ""})
    assert shop.land(1, gives="blocked")["cause"] == "base_red"
    shop.land(shop.task({"broken": None}))
    shop.land(1)


def test_a_base_that_passed_lately_is_still_run_afresh_before_anyone_is_blamed(shop):
    check = ("--check", 'test ! -e "$HOME/outage"')
    shop.land(shop.task({"a": ""}), *check)
    (Path.home() / "outage").touch()
    assert shop.land(shop.task({"b": ""}), *check, gives="blocked")["cause"] == "base_red"
    (Path.home() / "outage").unlink()
    shop.land(shop.task({"c": "", "broken": ""}), "--check", CHECK, gives="check_failed")
    shop.land(2, *check)


def test_at_a_node_a_red_base_sends_no_agent_and_is_not_run_again_until_a_resume(shop, project):
    red = shop.commit({"broken": ""})
    for name in "ab":
        id = shop.task({name: ""}, "--set", f"check={counted()}", map=SHIP)
        dispatch = shop.gate(id)
        assert (dispatch["reason"], dispatch["cause"]) == ("command_error", "base_red")
        assert project.steps(id)[0]["node"] == "triage"
    assert runs().count(red) == 2
    project.ok("resume", 1, "--at", "land")
    assert (shop.gate(1)["cause"], runs().count(red)) == ("base_red", 4)
    shop.commit({"broken": None})
    project.ok("resume", 2, "--at", "land")
    assert shop.gate(2)["verdict"] == "pass"


def test_a_dependent_does_not_bring_back_what_its_predecessor_has_since_dropped(shop):
    shop.task({"a": "draft\n", "broken": ""})
    shop.task({"b": ""}, "--after", 1)
    put(shop.worktree(1), {"a": "mended\n", "broken": None})
    assert results(land_all(shop)) == {1: "landed", 2: "landed"}
    assert (shop.git("show", "main:a"), "broken" in shop.files()) == ("mended", False)


def test_one_unreadable_map_stops_only_its_own_task(shop):
    shop.task({"a": "a\n"}, "--set", "check=true # from a later release")
    shop.task({"b": "b\n"})
    shop.project.sql(
        "UPDATE maps SET definition = '{\"version\": 99}' WHERE definition LIKE '%later release%'"
    )
    first, second = shop.project.call("land", "--all", "--json").json["implementations"]
    assert (first["result"], second["result"]) == ("blocked", "landed")
    assert "map" in first["detail"]


def test_an_agent_in_a_worktree_is_told_not_to_use_the_stash(project):
    dispatch = project.begin(WORK, "--worktree")
    assert "Don't use `git stash`" in project.ok("brief", dispatch)["brief"]
