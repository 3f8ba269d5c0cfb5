"""Git's housekeeping, which an agent's commit starts, deletes a worktree's entry as it is made."""

import os
import shutil

import pytest

from tests.support.landing import put

# What `git worktree add` then does, by how far it had come.
TOO_EARLY = "echo \"fatal: could not open '.git/worktrees/1/locked' for writing\" >&2; exit 128"
TOO_LATE = 'git "$@"; rm -r "$(ls -dt $REPOSITORY/.git/worktrees/* | head -1)"; exit'


@pytest.fixture(params=[TOO_EARLY, TOO_LATE], ids=["the add fails", "the add seems to work"])
def next_add_is_pruned(request, shop, tmp_path, monkeypatch):
    due, real = tmp_path / "due", shutil.which("git")
    script = f"""#!/bin/sh
        git() {{ {real} "$@"; }}
        case "$*" in *"worktree add"*) if rm {due} 2>/dev/null; then {request.param}; fi;; esac
        git "$@"
    """
    put(tmp_path, {"bin/git": script})
    (tmp_path / "bin/git").chmod(0o755)
    monkeypatch.setenv("REPOSITORY", str(shop.root))
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    yield due.touch
    assert not due.exists()


def test_a_task_still_gets_its_worktree(shop, next_add_is_pruned):
    next_add_is_pruned()
    shop.land(shop.task({"a": ""}))
    assert "a" in shop.files()


def test_a_released_worktree_is_still_made_again(shop, next_add_is_pruned):
    shop.project.start("nodes: {work: {edges: {done: complete}}}", "--worktree")
    shop.project.ok("cancel", 1)
    shop.project.ok("release", 1)
    next_add_is_pruned()
    shop.project.ok("resume", 1)
    assert shop.git("rev-parse", "--show-toplevel", cwd=shop.worktree(1)) == str(shop.worktree(1))


def test_a_landing_still_gets_its_clean_checkout(shop, next_add_is_pruned):
    shop.task({"a": ""})
    next_add_is_pruned()
    shop.land(1)
    assert "a" in shop.files()


def test_a_hook_that_refuses_a_checkout_is_asked_once(shop, tmp_path):
    shop.hook("post-checkout", f"echo asked >> {tmp_path}/asked; echo No. >&2; exit 1")
    assert "No." in shop.project.error("start", "Task", "--worktree")["message"]
    assert (tmp_path / "asked").read_text() == "asked\n"
