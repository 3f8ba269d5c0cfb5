"""The `verify` node: the landing's clean check, before the landing."""

from pathlib import Path

import pytest

from tests.support.commands import DONE
from tests.support.landing import CHECK, put
from tests.support.queue import FAILS_ONCE, VERIFIED, counted, runs


def task(shop, files, *flags, check=CHECK):
    return shop.task(files, "--set", f"check={counted(check)}", *flags, map=VERIFIED)


def test_a_pass_changes_nothing_and_counts_for_the_landing(shop, each_database):
    id = task(shop, {"a": ""}, check="touch junk")
    base = shop.commit({"b": ""})
    assert shop.gate(id)["verdict"] == "pass"
    assert {"a", "b"} <= shop.files(runs()[0])
    assert (shop.tip(), shop.status(shop.worktree(id))) == (base, "?? a")
    shop.land(id)
    assert len(runs()) == 1


@pytest.mark.parametrize(
    ("change", "expected"),
    [("29 minutes", 1), ("31 minutes", 2), ("base", 2), ("work", 2), ("check", 2), ("included", 2)],
)
def test_a_pass_counts_for_half_an_hour_if_all_is_the_same(shop, project, change, expected):
    shop.commit({".worktreeinclude": ".env\n"})
    put(shop.root, {".env": "one\n"})
    shop.gate(id := task(shop, {"a": ""}))
    if change.endswith("minutes"):
        project.advance(minutes=int(change.split()[0]))
    elif change == "base":
        shop.commit({"b": ""})
    elif change == "work":
        put(shop.worktree(id), {"a": "more\n"})
    elif change == "included":
        put(shop.root, {".env": "two\n"})
    shop.land(id, *(("--check", counted("true")) if change == "check" else ()))
    assert len(runs()) == expected


@pytest.mark.each_git
def test_after_a_failure_the_worktree_has_the_base_that_it_failed_on(shop):
    id = task(shop, {"left": ""})
    shop.commit({"right": ""})
    assert shop.gate(id)["verdict"] == "fail"
    assert (shop.worktree(id) / "right").exists()
    shop.work(id, {"left": None, "middle": ""})
    assert shop.gate(id)["verdict"] == "pass"
    shop.land(id)
    assert shop.git("show", "--name-only", "--format=%P", "main").split()[1:] == ["middle"]


def test_the_handoff_begins_with_the_failure_and_lists_what_git_ignores(shop):
    check = "if [ -e a ]; then seq 99; echo 'FAILED the totals'; seq 99; exit 1; fi"
    id = task(shop, {"a": "", "table.log": ""}, "--prepare", "touch install.log", check=check)
    handoff = shop.gate(id)["content"]
    assert handoff.startswith("FAILED the totals\n")
    assert ("table.log" in handoff, "install.log" in handoff) == (True, False)


@pytest.mark.parametrize(
    ("test", "first_line"),
    [
        ("def test_total(): assert 1 == 2", "FAILED test_a.py::test_total - assert 1 == 2"),
        ("import nowhere", "E   ModuleNotFoundError: No module named 'nowhere'"),
        ("(", "E   SyntaxError: '(' was never closed"),
    ],
)
def test_it_begins_with_what_pytest_found_and_not_with_a_banner(shop, test, first_line):
    shop.commit({"test_b.py": "def test_nothing(): pass"})
    id = task(shop, {"test_a.py": test}, check="pytest -q")
    assert shop.gate(id)["content"].splitlines()[0] == first_line


def test_nor_with_a_test_that_passed(shop):
    printed = "# Subtest: Error: none\nok 1 - Error: none\n# TypeError: x\nnot ok 2 - adds\n"
    id = task(shop, {"a": printed}, check="if [ -e a ]; then cat a; exit 1; fi")
    assert shop.gate(id)["content"].startswith("not ok 2 - adds\n# TypeError: x\n\n")


@pytest.mark.each_git
@pytest.mark.parametrize(("more", "verdict"), [("a", "pass"), ("broken", "fail")])
def test_work_that_conflicts_with_the_base_is_checked_alone(shop, more, verdict):
    id = task(shop, {"notes.txt": "the task's\n", more: ""})
    shop.commit({"notes.txt": "the base's\n", "b": ""})
    assert shop.gate(id)["verdict"] == verdict
    assert "b" not in shop.files(runs()[0])
    assert (shop.worktree(id) / "notes.txt").read_text() == "the task's\n"


def test_work_that_began_on_a_red_base_and_conflicts_is_told_only_of_the_conflict(shop):
    shop.commit({"broken": ""})
    id = task(shop, {"notes.txt": "the task's\n"})
    shop.commit({"broken": None, "notes.txt": "the base's\n"})
    ended = shop.gate(id)
    assert (ended["verdict"], ended["detail"]) == ("fail", "it conflicts with main")
    assert "notes.txt" in ended["content"]
    shop.work(id, {"notes.txt": "both\n"})
    assert shop.gate(id)["verdict"] == "pass"


def test_a_dependent_is_checked_with_the_work_of_its_unlanded_predecessor(shop):
    shop.task({"notes.txt": "one\n", "a": ""})
    id = task(shop, {"notes.txt": "two\n"}, "--after", 1)
    shop.commit({"b": ""})
    assert shop.gate(id)["verdict"] == "pass"
    assert {"a", "b"} <= shop.files(runs()[0])


def test_a_dependent_is_not_blamed_for_its_predecessor(shop):
    shop.task({"broken": ""})
    assert shop.gate(task(shop, {"a": ""}, "--after", 1))["cause"] == "base_red"


def test_a_flake_passes_with_a_concern_that_stays_after_the_landing(shop):
    id = task(shop, {"a": ""}, check=FAILS_ONCE)
    assert shop.gate(id)["verdict"] == "pass"
    assert [each["kind"] for each in shop.land(id)["concerns"]] == ["flaky"]


def test_on_a_red_base_only_work_that_mends_it_passes(shop):
    shop.commit({"broken": ""})
    bystander, mender = task(shop, {"a": ""}), task(shop, {"broken": None})
    dispatch = shop.gate(bystander)
    assert (dispatch["reason"], dispatch["cause"]) == ("command_error", "base_red")
    assert "`prepare`" in dispatch["content"]
    assert shop.gate(mender)["verdict"] == "pass"
    shop.task({"b": ""}, "--set", f"check={counted()}")
    shop.task({"left": "", "right": ""}, "--set", f"check={counted()}")
    ended = [each["result"] for each in shop.land_all(3, mender, 4)]
    assert ended == ["landed", "landed", "check_failed"]


@pytest.mark.parametrize("at_first", ["", "prepare: 'true'"])
def test_a_mended_prepare_reaches_the_tasks_that_the_red_base_stopped(shop, project, at_first):
    project.configure_mine(at_first)
    check = "test -e installed.log"
    verified = task(shop, {"a": ""}, check=check)
    complete = shop.task({"b": ""}, "--set", f"check={check}")
    with_a_flag = shop.task({"c": ""}, "--set", f"check={check}", "--prepare", ":")
    assert shop.gate(verified)["cause"] == "base_red"
    assert [each["cause"] for each in shop.land_all(complete, with_a_flag)] == ["base_red"] * 2

    project.configure_mine("prepare: touch installed.log")
    shop.land(complete)
    assert shop.land(with_a_flag, gives="blocked")["cause"] == "base_red"
    project.ok("resume", verified)
    assert [shop.gate(verified)["verdict"] for _ in ("prepare", "check")] == ["pass", "pass"]


@pytest.mark.parametrize("script", [None, "#!/bin/sh\nno-such-program\n"])
def test_work_on_which_the_check_cannot_start_goes_back_to_its_agent(shop, script):
    shop.commit({"check.sh": "true\n"})
    assert shop.gate(task(shop, {"check.sh": script}, check="bash check.sh"))["verdict"] == "fail"


def test_a_check_that_cannot_start_on_the_base_blames_nobody(shop):
    assert shop.gate(task(shop, {"a": ""}, check="no-such-program"))["cause"] == "base_red"


def test_with_no_worktree_it_runs_where_the_task_works(shop, project):
    id = project.start(VERIFIED, "--set", "check=test -e build.log")
    project.stop(project.steps(id)[0]["dispatch_id"])
    put(shop.root, {"build.log": ""})
    assert shop.gate(id)["verdict"] == "pass"
    assert not (Path.home() / ".cache/os-sdlc/checkouts").exists()


def test_run_says_that_the_base_is_red_while_the_first_agents_still_work(shop, project):
    red = shop.commit({"broken": ""})
    for _ in range(2):
        project.start(VERIFIED, "--worktree", "--set", f"check={counted()}")
    said = project.root.with_name("said")
    agent = f"touch new; until grep -q 'main is red' {said}; do sleep 0.05; done; {DONE}"
    with said.open("w") as file:
        runner = project.spawn(
            "run", "--jobs", 2, "--agent-command", agent, stdout=file, stderr=file
        )
        runner.wait(timeout=60)
    assert runs().count(red) == 2  # once, and once to confirm it
    assert [project.steps(id)[0]["node"] for id in (1, 2)] == ["triage"] * 2


def test_a_task_is_not_blamed_for_a_predecessor_that_was_reverted(shop):
    shop.land(first := shop.task({"a": ""}))
    id = task(shop, {"needs-a": ""}, "--after", first, check="test ! -e needs-a || test -e a")
    shop.project.ok("revert", first)
    ended = shop.gate(id)
    assert (ended["verdict"], "was reverted" in ended["detail"]) == ("error", True)
    assert (shop.worktree(id) / "a").exists()
