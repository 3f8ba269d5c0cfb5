"""A landing that is killed, at each of its git commands and inside them."""

import os
import shutil
import signal
from itertools import count

import pytest

from tests.support.landing import SHIP, WORK, put, until
from tests.support.programs import eventually
from tests.support.project import run_here

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")

DIE = "kill -9 $PPID; exit 1"


@pytest.fixture
def killed(tmp_path):
    """Run a command whose `git` first runs a script. Return whether that killed it."""

    def killed(script, *arguments):
        calls = tmp_path / "calls"
        calls.write_text("0\n")
        counting = f"read n < {calls}; n=$((n + 1)); echo $n > {calls}"
        real = f'git() {{ {shutil.which("git")} "$@"; }}'
        put(tmp_path, {"bin/git": f'#!/bin/sh\n{counting}\n{real}\n{script}\ngit "$@"\n'})
        (tmp_path / "bin/git").chmod(0o755)
        if not (child := os.fork()):  # a new Python would take longer than the landing
            try:
                os.environ["PATH"] = f"{tmp_path}/bin:{os.environ['PATH']}"
                run_here(arguments)
            finally:
                os._exit(0)
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL

    return killed


def at(pattern, script):
    return f'case "$*" in {pattern}) {script};; esac'


def assert_no_locks(shop):
    assert [str(path) for path in (shop.root / ".git").rglob("*.lock")] == []


@pytest.mark.parametrize("when", ["before", "after"])
def test_a_kill_at_each_git_command(shop, killed, when):
    shop.commit({"gone-0": ""})
    put(shop.root, {"notes.txt": "the user's\n", "draft": "the user's\n"})
    theirs, moved = shop.status(), set()
    for call in count(1):
        work = {"app.txt": f"{call}\n", f"gone-{call}": "", f"gone-{call - 1}": None}
        id = shop.task(work)
        old = shop.commit({"by-hand": str(call)})
        kill = f'git "$@"; {DIE}' if when == "after" else DIE
        flags = ("--check", f"touch leftover && test -e gone-{call}")
        if not killed(f"[ $n = {call} ] && {{ {kill}; }}", "land", id, *flags):
            break
        moved.add(has_moved := shop.tip() != old)
        assert not has_moved or shop.tip("main^1") == old
        assert shop.land(id, *flags)["commit"] == shop.tip(), call
        assert shop.tip("main^1") == old, call
        assert shop.files() == {".gitignore", "app.txt", "notes.txt", "by-hand", f"gone-{call}"}
        assert (shop.status(), (shop.root / "app.txt").read_text()) == (theirs, f"{call}\n"), call
        assert len(shop.events(id, "landed")) == 1
        assert_no_locks(shop)
        shutil.rmtree(shop.worktree(id))  # so that the later rounds are as quick as the first
    assert moved == {False, True}
    assert (shop.root / "notes.txt").read_text() == "the user's\n"


def test_a_kill_between_the_move_and_the_record(shop, project, killed, each_database):
    id = shop.task({"a": ""}, map=SHIP)
    [step] = project.steps(id)
    after_the_move = at("*refs/heads/main\\ [0-9a-f]*", f'git "$@"; {DIE}')
    assert killed(after_the_move, "gate", "--dispatch", step["dispatch_id"])
    landed = shop.tip()
    assert "a" in shop.files()
    shop.land(shop.task({"b": ""}))  # any landing on that base brings its checkout along
    assert shop.status() == ""
    assert project.ending(step["dispatch_id"]) == "command_error"
    project.ok("answer", project.steps(id)[0]["dispatch_id"], "again")
    assert shop.gate(id)["verdict"] == "pass"
    assert project.history(id)["landed_commit"] == landed == shop.tip("main^1")


@pytest.mark.parametrize("removes_lock", [False, True])
def test_a_kill_while_the_checkout_is_written(shop, killed, removes_lock):
    shop.commit(dict.fromkeys(("cut", "missing", "edited", "gone/x", "kept"), "old\n"))
    work = dict.fromkeys(("cut", "missing", "edited", "app.txt", "new/x"), "all new\n")
    id = shop.task(work | {"gone/x": None, "kept": None})
    half = f'cd {shop.root}; printf all > cut; rm missing; touch "$GIT_INDEX_FILE.lock"; {DIE}'
    assert killed(at("*dry-run*", ":;; *read-tree*) " + half), "land", id)
    put(shop.root, {"edited": "the user's\n", "kept": "the user's\n"})
    if removes_lock:
        (shop.root / ".git/index.lock").unlink()
    shop.land(id)
    assert shop.status().split() == ["M", "edited", "??", "kept"]
    assert (shop.root / "edited").read_text() == "the user's\n"
    assert_no_locks(shop)


def test_the_locks_of_a_killed_git_are_removed(shop, killed):
    id = shop.task({"a": "all of it\n"})
    shop.commit({"b": "all of it\n"})
    own = shop.root / f".git/worktrees/{id}"
    half = f"printf all > {shop.worktree(id)}/b; touch {own}/index.lock; {DIE}"
    assert killed(at("*--no-autostash*", half), "land", id)
    half = f"cd {shop.root}/.git; touch HEAD.lock refs/heads/main.lock; {DIE}"
    assert killed(at("*--create-reflog*", half), "land", id)
    shop.land(id)
    assert (shop.git("show", "main:b"), shop.status()) == ("all of it", "")
    assert_no_locks(shop)


def test_a_git_that_is_killed_alone_leaves_the_checkout_sound(shop, killed):
    id = shop.task({"a": ""})
    assert not killed(at("*dry-run*", ":;; *read-tree*) kill -9 $$"), "land", id)
    assert (shop.project.history(id)["landed_commit"], shop.status()) == (shop.tip(), "")


def test_what_a_killed_check_left_is_set_aside(shop, killed):
    id = shop.task({"a": "mine\n"})
    assert killed("", "land", id, "--check", f"echo half > a; touch junk; {DIE}")
    ref = shop.land(id)["set_aside"]
    assert (shop.git("show", f"{ref}:a"), "junk" in shop.files(ref)) == ("half", True)
    assert (shop.git("show", "main:a"), "junk" in shop.files()) == ("mine", False)


def test_what_is_written_well_after_that_kill_is_work(shop, killed):
    id = shop.task({"a": ""})
    assert killed("", "land", id, "--check", DIE)
    os.utime(shop.root / f".git/worktrees/{id}/os-sdlc-landing/phase", (0, 0))
    put(shop.worktree(id), {"later": ""})
    assert shop.land(id)["set_aside"] is None
    assert "later" in shop.files()


def test_what_an_agent_writes_at_once_after_that_kill_is_work(shop, killed):
    id = shop.task({"a": ""})
    assert killed("", "land", id, "--check", f"touch junk; {DIE}")
    # As if the kill were only now, however slow this machine is.
    os.utime(shop.root / f".git/worktrees/{id}/os-sdlc-landing/phase", (2**32, 2**32))
    eventually(lambda: shop.project.run("resume", id, "--at", "work").status == 0)
    shop.work(id, {"later": ""})
    assert shop.land(id)["set_aside"]
    assert shop.files() & {"a", "later", "junk"} == {"a", "later"}


def test_a_dependent_does_not_take_in_what_a_killed_check_left(shop, killed):
    first = shop.task({"a": ""})
    assert killed("", "land", first, "--check", f"touch junk; {DIE}")
    second = shop.task({"b": ""}, "--after", first)
    assert shop.land_all(first, second)[0]["set_aside"]
    assert shop.files() & {"a", "b", "junk"} == {"a", "b"}


def test_a_kill_at_a_conflict_leaves_it_a_conflict(shop, killed):
    shop.commit({"f": b"\0old"})
    id = shop.task({"f": b"\0task"})
    shop.commit({"f": b"\0base"})
    assert killed(at("*--no-autostash*", f'git "$@"; {DIE}'), "land", id)
    assert shop.land(id, gives="conflict")["conflicts"] == ["f"]


def test_a_cancel_just_before_the_move_stops_it(shop, project, killed, each_database):
    id, before = shop.task({"a": ""}, map=SHIP), shop.tip()
    [step] = project.steps(id)
    killed(at("*dry-run*", f"os-sdlc cancel {id} >&2"), "gate", "--dispatch", step["dispatch_id"])
    assert (project.ending(step["dispatch_id"]), shop.tip()) == ("cancelled", before)
    assert_no_locks(shop)


def test_what_the_killed_check_of_another_node_made_is_a_byproduct(shop, project, killed):
    map = WORK.replace("done: complete", "done: test")
    map += "  test: {run: '${check}', edges: {pass: complete, error: complete}}\n"
    id = shop.task({"a": ""}, "--set", f"check=touch junk; {DIE}", map=map)
    assert killed("", "gate", "--dispatch", project.steps(id)[0]["dispatch_id"])
    until(lambda: project.history(id)["implementation_state"] == "complete")
    shop.land(id, "--check", "true")
    assert shop.files() & {"a", "junk"} == {"a"}
