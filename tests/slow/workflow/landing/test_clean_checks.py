"""A check that decides a landing sees what a fresh clone would, and nothing else."""

import os
import shutil
import stat
from pathlib import Path

import pytest

from tests.support.landing import LINES, put
from tests.support.queue import counted, landed_tasks, results, runs

# As an installer does: it keeps the lock file in step with the manifest.
LOCKS = "cp manifest lock"


def checkouts():
    return sorted((Path.home() / ".cache/os-sdlc/checkouts").glob("*/*/*"))


def changed_by(shop, commit):
    return shop.git("show", "--name-only", "--format=", commit).split()


@pytest.mark.parametrize(
    "ignorer", [".gitignore", ".git/info/exclude", "../home/.config/git/ignore"]
)
def test_a_file_that_git_ignores_cannot_make_the_check_pass(shop, ignorer):
    if ignorer == ".gitignore":
        shop.commit({ignorer: "generated/\n"})
    else:
        put(shop.root, {ignorer: "generated/\n"})
    id = shop.task({"needs": "", "generated/table": ""})
    shop.land(id, "--check", "test ! -e needs || test -e generated/table", gives="check_failed")
    assert (shop.worktree(id) / "generated/table").exists()


def test_the_check_runs_outside_the_repository_in_a_private_cache_folder(
    shop, monkeypatch, tmp_path
):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    put(shop.root, {"untracked": "", "app.txt": "uncommitted\n"})
    shop.land(
        shop.task({"a": ""}), "--check", "test ! -e untracked\ngrep line app.txt\npwd > ~/pwd"
    )
    assert (Path.home() / "pwd").read_text().startswith(f"{tmp_path}/cache/os-sdlc/")
    assert stat.S_IMODE((tmp_path / "cache/os-sdlc/checkouts").stat().st_mode) == 0o700


def test_a_cache_folder_inside_the_repository_is_not_used(shop, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(shop.root / ".cache"))
    shop.land(shop.task({"a": ""}), "--check", "pwd > ~/pwd")
    assert (Path.home() / "pwd").read_text().startswith(f"{tmp_path}/tmp/")


@pytest.mark.each_git
@pytest.mark.parametrize("folder", ["", "tools/"])
def test_new_attributes_apply_to_files_that_the_task_did_not_change(shop, monkeypatch, folder):
    monkeypatch.setenv("GIT_LITERAL_PATHSPECS", "1")  # as some editors do
    shop.commit({"tools/build": "true\n"})
    shop.task({f"{folder}.gitattributes": "build text eol=crlf\n"})
    shop.task({"b": ""})
    landings = shop.land_all("--all", "--check", "sh tools/build")
    assert results(landings) == {1: "check_failed", 2: "landed"}


def test_with_no_cache_folder_it_runs_in_the_temporary_folder(shop, project, tmp_path):
    put(Path.home(), {".cache": "a file"})
    shop.land(shop.task({"a": ""}))
    [checkout] = project.ok("prune")["checkouts"]
    assert checkout.startswith(f"{tmp_path}/tmp/")


def test_the_check_gets_the_included_files_and_what_prepare_makes_in_the_subfolder(
    shop, monkeypatch
):
    shop.commit({".worktreeinclude": ".env\n", "web/index": ""})
    put(shop.root, {".env": "the user's\n"})
    id = shop.task(
        {"web/a": "", ".env": "the agent's\n"}, "--dir", "web", "--prepare", "touch made"
    )
    shop.land(id, "--check", "test -e a\ntest -e made\ngrep user ../.env")
    assert changed_by(shop, "main") == ["web/a"]


def test_no_check_runs_in_a_subfolder_that_the_base_has_renamed(shop, project):
    shop.commit({"web/index": LINES})
    id = shop.task({"web/index": f"{LINES}broken\n"}, "--dir", "web")
    shop.commit({"web/index": None, "site/index": LINES})
    check = ("--check", "! grep -r broken .")
    assert "no longer has that" in shop.blocked(id, *check)
    shop.git("merge", "-q", "--no-edit", "main", cwd=shop.worktree(id))
    project.ok("resume", id, "--at", "work", "--dir", shop.worktree(id) / "site")
    shop.work(id, {})
    shop.land(id, *check, gives="check_failed")


def test_an_included_link_still_leads_to_its_file(shop):
    shop.commit({".worktreeinclude": ".env\n", "web/index": ""})
    put(shop.root, {"../common.env": "common\n"})
    (shop.root / ".env").symlink_to("../common.env")
    (shop.root / "web/.env").symlink_to("../.env")
    id = shop.task({"a": ""})
    assert os.readlink(shop.worktree(id) / "web/.env") == "../.env"
    shop.land(id, "--check", "grep common web/.env")


@pytest.mark.each_git
@pytest.mark.parametrize(
    "leaves",
    [
        "touch left left.log",
        "git init -q left",
        "mkdir -p left/deep; chmod 0 left/deep left",
        "git update-index --skip-worktree notes.txt; echo left > notes.txt",
        "git sparse-checkout set --no-cone '/a' '/app.txt'",
        "rm .git",
    ],
)
def test_nothing_is_left_from_an_earlier_check(shop, leaves):
    shop.land_all(shop.task({"a": ""}), "--check", leaves)
    sound = "test ! -e left\ntest ! -e left.log\ngrep -x notes notes.txt"
    shop.land(shop.task({"b": ""}), "--check", sound)
    assert (shop.status(), "left" in shop.files()) == ("", False)


def test_only_what_the_settings_keep_stays_between_checks(shop, project):
    shop.commit({".gitignore": "target/\nout/\n"})
    project.configure("landing: {keep: [target]}")
    shop.land(shop.task({"a": ""}), "--check", "mkdir target out; touch target/x out/x")
    shop.land(shop.task({"b": ""}), "--check", "test -e target/x\ntest ! -e out")
    assert "target/x" not in shop.files()


@pytest.mark.each_git
@pytest.mark.parametrize(
    "mends",
    ["echo tidy > a", "rm a", "chmod +x a", "git rm -q a", "date > a; git commit -qam Tidy"],
)
def test_a_check_that_changes_a_tracked_file_fails_and_names_it(shop, mends):
    id = shop.task({"a": "untidy\n"})
    landing = shop.land(id, "--check", f"if [ -e a ]; then {mends}; fi", gives="check_failed")
    assert landing["detail"].endswith("must only test them: a")
    assert (shop.worktree(id) / "a").read_text() == "untidy\n"


@pytest.mark.parametrize("committed", [False, True])
def test_what_prepare_changes_on_the_base_too_is_left_out_and_named(shop, committed):
    id = shop.task({"a": ""}, "--prepare", "echo $$ >> notes.txt")
    if committed:
        shop.git("commit", "-qam", "All that there is", cwd=shop.worktree(id))
    assert "notes.txt" in shop.land(id)["detail"]
    assert changed_by(shop, "main") == ["a"]


def test_such_a_file_is_the_tasks_once_an_agent_edits_it(shop):
    shop.land(shop.task({"notes.txt": "mine\n"}, "--prepare", "echo noise >> notes.txt"))
    assert shop.git("show", "main:notes.txt") == "mine"


@pytest.mark.parametrize("edits", [True, False])
def test_running_prepare_again_does_not_change_whose_such_a_file_is(shop, edits):
    files = {"broken": "", "a": "", **({"notes.txt": "mine\n"} if edits else {})}
    id = shop.task(files, "--prepare", "echo $$ >> notes.txt")
    shop.commit({"b": ""})
    shop.land(id, gives="check_failed")
    put(shop.worktree(id), {"broken": None})
    shop.land(id)
    assert changed_by(shop, "main") == (["a", "notes.txt"] if edits else ["a"])
    assert shop.git("show", "main:notes.txt").startswith("mine" if edits else "notes")


@pytest.mark.each_git
def test_a_lock_file_joins_the_commit_of_the_task_that_outdated_it(shop):
    shop.commit({"manifest": "one\n", "lock": "one\n"})
    for files in ({"a": ""}, {"manifest": "two\n"}, {"c": ""}):
        shop.task(files, "--prepare", LOCKS)
    landings = shop.land_all("--all", "--check", counted("cmp manifest lock"))
    changes = [changed_by(shop, each["commit"]) for each in landings]
    assert (changes, len(runs())) == ([["a"], ["lock", "manifest"], ["c"]], 1)


def test_it_does_so_too_when_a_later_task_breaks_prepare(shop):
    shop.commit({"manifest": "one\n", "lock": "one\n"})
    for files in ({"manifest": "two\n"}, {"uninstallable": ""}):
        shop.task(files, "--prepare", f"test ! -e uninstallable\n{LOCKS}")
    assert results(shop.land_all("--all")) == {1: "landed", 2: "check_failed"}
    assert shop.git("show", "main:lock") == "two"


def test_and_when_prepare_fails_once_by_chance(shop):
    shop.commit({"manifest": "one\n", "lock": "one\n"})
    id = shop.task({"manifest": "two\n"}, "--prepare", f"if rm ~/outage; then exit 1; fi\n{LOCKS}")
    (Path.home() / "outage").touch()
    shop.land(id)
    assert shop.git("show", "main:lock") == "two"


def test_tasks_that_each_outdate_the_lock_file_share_a_batch(shop):
    shop.commit({"deps/zero": "", "lock": "zero\n"})
    for name in ("one", "two"):
        shop.task({f"deps/{name}": ""}, "--prepare", "ls deps > lock")
    shop.land_all("--all")
    locks = [shop.git("show", f"{commit}:lock").split() for commit in ("main^", "main")]
    assert (landed_tasks(shop), locks) == ([1, 2], [["one", "zero"], ["one", "two", "zero"]])


@pytest.mark.parametrize("then", ["nothing", "edits", "stages", "makes it a program"])
def test_a_byproduct_is_the_tasks_only_once_someone_takes_it_up(shop, then):
    id = shop.task({"a": ""}, "--prepare", "mkdir -p made; touch made/one made/two")
    if then == "edits":
        put(shop.worktree(id), {"made/one": "mine\n"})
    elif then == "stages":
        shop.git("add", "made/one", cwd=shop.worktree(id))
    elif then == "makes it a program":
        os.chmod(shop.worktree(id) / "made/one", 0o755)
    assert "made/two" in shop.land(id)["detail"]
    assert changed_by(shop, "main") == (["a"] if then == "nothing" else ["a", "made/one"])


def test_a_new_file_among_byproducts_is_the_tasks(shop):
    shop.land(shop.task({"made/mine": ""}, "--prepare", "mkdir -p made; touch made/one"))
    assert changed_by(shop, "main") == ["made/mine"]


def test_prune_removes_the_clean_checkouts_and_deleting_one_costs_only_time(shop, project):
    shop.land(shop.task({"a": ""}))
    shutil.rmtree(Path.home() / ".cache")
    shop.land(shop.task({"b": ""}))
    [checkout] = checkouts()
    assert project.ok("prune", "--dry-run")["checkouts"] == [str(checkout)]
    assert checkout.exists()
    assert project.ok("prune")["checkouts"] == [str(checkout)]
    assert (checkouts(), len(shop.git("worktree", "list").splitlines())) == ([], 1)
    assert shop.git("branch", "--format=%(refname:short)") == "main"


def test_prune_leaves_a_checkout_that_a_check_is_using(shop):
    shop.land(shop.task({"a": ""}), "--check", '(cd "$OS_SDLC_ROOT"; os-sdlc prune)\ntest -e a')
    assert len(checkouts()) == 1
