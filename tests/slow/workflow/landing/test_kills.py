"""A landing that is killed, at each of its git commands and inside them."""

import os
import shutil
import signal
from itertools import count
from pathlib import Path

import pytest

from os_sdlc.workflow.landing.rounds import Round
from tests.support.landing import SHIP, WORK, put
from tests.support.programs import eventually
from tests.support.project import run_here
from tests.support.queue import landed_tasks, wait_until_queued

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")

DIE = "kill -9 $PPID; exit 1"
# After a git command that only reads, all is as it was before that command.
WRITE = ("add", "checkout", "clean", "commit", "merge", "read-tree", "update-index", "update-ref")


def start_with_git(folder, script, arguments, prelude=lambda: None):
    """Run a command in a child whose `git` first runs a script, in which `$n` counts the calls."""
    calls = folder / "calls"
    calls.write_text("0\n")
    counting = f"read n < {calls}; n=$((n + 1)); echo $n > {calls}"
    real = f'git() {{ {shutil.which("git")} "$@"; }}'
    put(folder, {"bin/git": f'#!/bin/sh\n{counting}\n{real}\n{script}\ngit "$@"\n'})
    (folder / "bin/git").chmod(0o755)
    if not (child := os.fork()):  # a new Python would take longer than the landing
        try:
            os.environ["PATH"] = f"{folder}/bin:{os.environ['PATH']}"
            prelude()
            run_here(arguments)
        finally:
            os._exit(0)
    return child


def was_killed(child):
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL


@pytest.fixture
def killed(tmp_path):
    """Return whether the script killed the command."""
    return lambda script, *arguments: was_killed(start_with_git(tmp_path, script, arguments))


def at(pattern, script):
    return f'case "$*" in {pattern}) {script};; esac'


def assert_no_locks(shop):
    assert [str(path) for path in (shop.root / ".git").rglob("*.lock")] == []


class Rehearsal:
    """Task 1's process has the turn, and task 2's waits in its batch. It can be played again."""

    def __init__(self, shop, folder):
        self.shop, self._folder = shop, folder
        shop.commit({"gone": ""})
        shop.task({"app.txt": "one\n", "gone": None})
        shop.task({"new/b": ""})
        self.base = shop.commit({"by-hand": ""})
        put(shop.root, {"notes.txt": "the user's\n", "staged": "the user's\n", "draft": ""})
        shop.git("add", "staged")
        self.theirs = shop.status()
        shutil.copytree(shop.root, folder / "saved", symlinks=True)

    def play(self, script, check="true"):
        """`script` runs before each git command of the turn. Return whether the holder died."""
        self._rewind()
        has_turn, flags = self._folder / "has-turn", ("--check", check)
        has_turn.unlink(missing_ok=True)
        play = Round.play

        def play_once_both_are_queued(round):
            has_turn.touch()
            wait_until_queued(self.shop.project, 2)
            (self._folder / "calls").write_text("0\n")
            play(round)

        def prelude():
            Round.play = play_once_both_are_queued
            os.environ["HOLDER"] = str(os.getpid())

        script = f"if [ -e {has_turn} ]; then {script}; fi"
        holder = start_with_git(self._folder, script, ("land", 1, *flags), prelude)
        eventually(has_turn.exists)
        self.shop.land(2, *flags)
        return was_killed(holder)

    def assert_each_lands_once(self, when):
        """Return whether task 1 had landed before it was asked to again."""
        shop, had_landed = self.shop, 1 in landed_tasks(self.shop)
        assert shop.status() == self.theirs, when
        shop.land(1, "--check", "true")
        assert sorted(landed_tasks(shop)) == [1, 2], when
        assert shop.files() ^ shop.files(self.base) == {"gone", "new/b"}, when
        assert (shop.tip("main~2"), shop.status()) == (self.base, self.theirs), when
        texts = [(shop.root / name).read_text() for name in ("app.txt", "notes.txt", "staged")]
        assert texts == ["one\n", "the user's\n", "the user's\n"], when
        landed = "SELECT implementation_id FROM events WHERE kind = 'landed' ORDER BY 1"
        assert shop.project.sql(landed) == [(1,), (2,)], when
        assert_no_locks(shop)
        return had_landed

    def _rewind(self):
        shutil.rmtree(Path.home() / ".cache", ignore_errors=True)
        shutil.rmtree(self.shop.root)
        shutil.copytree(self._folder / "saved", self.shop.root, symlinks=True)
        os.chdir(self.shop.root)


@pytest.mark.parametrize("when", ["before", pytest.param("after", marks=pytest.mark.each_git)])
def test_the_holder_of_the_turn_is_killed_at_each_of_its_git_commands(shop, tmp_path, when):
    rehearsal, listed = Rehearsal(shop, tmp_path), tmp_path / "commands"
    assert not rehearsal.play(f'echo "$n" "$@" | tr "\\n" " " >> {listed}; echo >> {listed}')
    assert shop.git("rev-list", "--walk-reflogs", "main").split()[1] == rehearsal.base  # one batch
    had_landed = set()
    for call, *words in map(str.split, listed.read_text().splitlines()):
        if when == "before" or set(words).intersection(WRITE):
            kill = DIE if when == "before" else f'git "$@"; {DIE}'
            assert rehearsal.play(f"[ $n != {call} ] || {{ {kill}; }}"), words
            had_landed.add(rehearsal.assert_each_lands_once(words))
    assert had_landed == {False, True}


def test_the_holder_of_the_turn_is_killed_in_the_check(shop, tmp_path):
    rehearsal = Rehearsal(shop, tmp_path)
    assert rehearsal.play(
        ":", '[ -z "$HOLDER" ] || { touch junk; echo half > app.txt; kill -9 $HOLDER; }'
    )
    assert not rehearsal.assert_each_lands_once("in the check")


def test_a_kill_while_the_work_is_committed_or_given_the_base_loses_none_of_it(shop, killed):
    writes = "|".join(f"*\\ {command}\\ *" for command in ("update-index", "commit", "merge"))
    for call in count(1):
        id = shop.task({"notes.txt": f"the task's {call}\n", f"new-{call}": ""})
        shop.commit({"notes.txt": f"the base's {call}\n"})
        (counted := Path.home() / "writes").write_text("")
        kill = f'echo >> {counted}; [ $(wc -l < {counted}) != {call} ] || {{ git "$@"; {DIE}; }}'
        if not killed(at(writes, kill), "land", id):
            break
        assert shop.land(id, gives="conflict")["conflicts"] == ["notes.txt"]
        put(shop.worktree(id), {"notes.txt": f"both {call}\n"})
        shop.land(id)
        assert shop.git("show", "--name-only", "--format=").split() == [f"new-{call}", "notes.txt"]
    assert call > 4


def test_a_kill_between_the_move_and_the_record(shop, project, killed, each_database):
    id = shop.task({"a": ""}, map=SHIP)
    [step] = project.steps(id)
    after_the_move = at("*--create-reflog*", f'git "$@"; {DIE}')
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
    for checkout, command in ((id, "*update-index*"), ("shop", "*--no-autostash*")):
        half = f"touch {shop.root}/.git/worktrees/{checkout}/index.lock || exit; {DIE}"
        assert killed(at(command, half), "land", id)
    half = f"cd {shop.root}/.git; touch HEAD.lock refs/heads/main.lock; {DIE}"
    assert killed(at("*--create-reflog*", half), "land", id)
    shop.land(id)
    assert (shop.git("show", "main:a"), shop.status()) == ("all of it", "")
    assert_no_locks(shop)


def test_a_git_that_is_killed_alone_leaves_the_checkout_sound(shop, killed):
    id = shop.task({"a": ""})
    assert not killed(at("*dry-run*", ":;; *read-tree*) kill -9 $$"), "land", id)
    assert (shop.project.history(id)["landed_commit"], shop.status()) == (shop.tip(), "")


def killed_in_a_merge(shop, killed):
    """A task that failed its check, and whose worktree has half of a file of the base's."""
    id = shop.task({"a": "mine\n", "left": ""})
    shop.commit({"b": "all of it\n", "right": ""})
    assert killed(
        at("*--no-squash\\ --commit*", f"printf all > {shop.worktree(id)}/b; {DIE}"), "land", id
    )
    return id


def test_what_a_killed_merge_left_is_set_aside(shop, killed):
    ref = shop.land(killed_in_a_merge(shop, killed), "--check", "true")["set_aside"]
    assert [shop.git("show", f"{each}:b") for each in (ref, "main")] == ["all", "all of it"]


def test_what_is_written_well_after_that_kill_is_work(shop, killed):
    id = killed_in_a_merge(shop, killed)
    os.utime(shop.root / f".git/worktrees/{id}/os-sdlc-landing/phase", (0, 0))
    put(shop.worktree(id), {"later": "", "b": None})
    assert shop.land(id, "--check", "true")["set_aside"] is None
    assert "later" in shop.files()


def test_what_an_agent_writes_at_once_after_that_kill_is_work(shop, killed):
    id = killed_in_a_merge(shop, killed)
    # As if the kill were only now, however slow this machine is.
    os.utime(shop.root / f".git/worktrees/{id}/os-sdlc-landing/phase", (2**32, 2**32))
    eventually(lambda: shop.project.run("resume", id, "--at", "work").status == 0)
    shop.work(id, {"later": ""})
    assert shop.land(id, "--check", "true")["set_aside"]
    assert ("later" in shop.files(), shop.git("show", "main:b")) == (True, "all of it")


def test_a_dependent_does_not_take_in_what_a_killed_merge_left(shop, killed):
    first = killed_in_a_merge(shop, killed)
    second = shop.task({"c": ""}, "--after", first)
    assert shop.land_all(first, second, "--check", "true")[0]["set_aside"]
    assert ("c" in shop.files(), shop.git("show", "main:b")) == (True, "all of it")


def test_a_kill_at_a_conflict_with_no_markers_leaves_it_a_conflict(shop, killed):
    shop.commit({"f": b"\0old"})
    id = shop.task({"f": b"\0task"})
    shop.commit({"f": b"\0base"})
    assert killed(at("*--no-squash\\ --commit*", f'git "$@"; {DIE}'), "land", id)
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
    eventually(lambda: project.history(id)["implementation_state"] == "complete")
    shop.land(id, "--check", "true")
    assert shop.files() & {"a", "junk"} == {"a"}
