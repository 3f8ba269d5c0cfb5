"""A handoff that the ledger can't take is saved to a file, and stored by the next command."""

import errno
import json
import os
import re
import shutil
import sqlite3
from contextlib import closing, contextmanager
from pathlib import Path

import psycopg
import pytest

from os_sdlc.errors import Problem
from os_sdlc.system import inputs
from os_sdlc.workflow.handoffs import spool
from tests.support import postgres
from tests.support.commands import held
from tests.support.maps import SIMPLE
from tests.support.programs import EXECUTABLE, missing, pid_in, unshare
from tests.support.project import Project, finish

TEXT = "Précieux.\r\nEOF\n{}\n"


@pytest.fixture(autouse=True)
def impatient(isolated, monkeypatch):
    monkeypatch.setenv("OS_SDLC_LOCK_TIMEOUT", "0.05")


@contextmanager
def locked(how="IMMEDIATE"):
    if url := os.environ.get("OS_SDLC_DB"):
        with psycopg.connect(url) as holder:
            holder.execute("SELECT id FROM implementations FOR UPDATE")
            yield
    else:
        with closing(sqlite3.connect(".os-sdlc/ledger.db")) as holder:
            holder.execute(f"BEGIN {how}")
            yield


def file_named_in(error):
    return Path(re.search(r"saved in (.*?); the next command", error["message"])[1])


def saved(project, id=1, verdict="done", text=TEXT, how="IMMEDIATE"):
    with locked(how):
        error = project.error("subagent-stop", id, "--verdict", verdict, stdin=text)
    assert error["code"] == "ledger_locked"
    return file_named_in(error)


def saved_in_a_sandbox(project):
    stop = f"{EXECUTABLE} subagent-stop 1 --verdict done --content Mine --json"
    script = f"mount -o bind,ro .os-sdlc .os-sdlc && {stop}"
    return file_named_in(project.paste(f"{' '.join(unshare('m'))} sh -c '{script}'").json["error"])


def rewrite(file, **changes):
    header, _, content = file.read_bytes().partition(b"\n")
    file.write_bytes(json.dumps(json.loads(header) | changes).encode() + b"\n" + content)


def kinds(project):
    return [event["kind"] for event in project.history()["events"]]


def test_the_next_command_stores_it_and_deletes_the_file(project, each_database):
    file = saved(project, project.begin())
    project.git("clean", "-fdx")
    assert file.read_bytes().endswith(TEXT.encode())
    project.ok("status")
    assert not file.exists()
    assert (project.ending(1), project.dispatch(1)["content"]) == ("done", TEXT)


@pytest.mark.parametrize("how", ["IMMEDIATE", "EXCLUSIVE"])
def test_one_saved_in_time_settles_however_late_anyone_looks(project, how):
    saved(project, project.begin(), how=how)
    project.advance(days=1)
    assert project.ending(1) == "done"


def test_one_saved_after_its_deadline_is_kept_whatever_time_it_claims(project, each_database):
    project.expire(project.begin())
    [(deadline,)] = project.sql("SELECT deadline_at FROM dispatches")
    born = {"dispatch_created_at": deadline.isoformat()}
    rewrite(file := saved(project), saved_at=1.0, **born)
    os.utime(file, (1, 1))
    dispatch = project.dispatch(1)
    assert (dispatch["reason"], dispatch["late_content"]) == ("deadline_exceeded", TEXT)


def test_it_outlasts_a_server_that_is_down(project, monkeypatch):
    if not postgres.find_programs():
        missing("PostgreSQL")
    with postgres.Server() as server:
        other = server.new_database()
        project.steps(project.start(SIMPLE, "--db", other), "--db", other)
        monkeypatch.setenv("OS_SDLC_DB", server.new_database())
        project.begin()
        server.stop()
        file = file_named_in(project.error("subagent-stop", 1, "--verdict", "done", stdin=TEXT))
        assert postgres.PASSWORD not in file.read_text()
        server.start()
        assert project.ok("status", "--db", other)["implementations"][0]["state"] == "running"
        assert (project.ending(1), file.exists()) == ("done", False)


def test_it_settles_before_the_runner_can_call_its_agent_unsettled(project):
    project.start()
    agent = f"{held('agent')}; echo Mine | os-sdlc subagent-stop 1 --verdict done; {held('after')}"
    runner = project.spawn("run", "--agent-command", agent)
    pid_in(project.root / "agent.pid")
    with locked():
        project.write("agent.go", "")
        pid_in(project.root / "after.pid")
        project.write("after.go", "")
    assert (finish(runner).status, project.dispatch(1)["content"]) == (0, "Mine\n")


def test_running_it_again_is_accepted_once(project):
    saved(project, project.begin(), "again")
    replies = [project.stop(1, "again", TEXT) for _ in range(2)]
    assert [reply["accepted"] for reply in replies] == [True, False]
    assert (replies[0]["next"][0]["dispatch_id"], project.dispatch(1)["late_content"]) == (2, None)


def test_racing_commands_store_each_once_and_in_order(project, each_database):
    project.begin()
    for verdict, text in (("dnoe", "First"), ("done", "Second"), ("again", "Third")):
        saved(project, 1, verdict, text)
    racers = [project.spawn("status", env={"OS_SDLC_LOCK_TIMEOUT": "60"}) for _ in range(6)]
    assert [finish(each)[::2] for each in racers] == [(0, "")] * 6
    dispatch = project.dispatch(1)
    assert (dispatch["content"], dispatch["late_content"]) == ("Second", "Third")
    assert [kinds(project).count(kind) for kind in ("handoff_recovered", "content_kept")] == [3, 2]


def test_a_file_that_outlasts_its_commit_is_not_stored_again(project):
    project.stop(project.begin())
    data = (file := saved(project, text="Older")).read_bytes()
    project.stop(1, content="Newer")
    before = kinds(project)
    file.write_bytes(data)
    assert (kinds(project), project.dispatch(1)["late_content"]) == (before, "Newer")
    assert not file.exists()


def test_a_ledger_that_is_still_full_stops_no_command_and_reaps_nothing(project, monkeypatch):
    def full(*arguments):
        raise Problem("ledger_full", "the disk is full", "free some space")

    saved(project, project.begin())
    project.advance(days=1)
    with monkeypatch.context() as patch:
        patch.setattr(spool, "submit", full)
        assert project.ending(1) == "running"
    assert (project.ending(1), kinds(project).count("handoff_recovered")) == ("done", 1)


@pytest.mark.parametrize("how", ["IMMEDIATE", "EXCLUSIVE"])
def test_it_never_reaches_a_remade_ledgers_dispatch(project, tmp_path, how):
    file = saved(project, project.begin(), how=how)
    shutil.move(file, tmp_path / "aside")
    ledger = Path(".os-sdlc/ledger.db").resolve()
    other = Project(tmp_path / "other")
    other.call("start", "Another task")
    other.call("next-step")
    shutil.copyfile(other.root / ".os-sdlc/ledger.db", ledger)
    shutil.copy(tmp_path / "aside", file)
    warning = project.run("status").err
    assert (project.ending(1), project.dispatch(1)["late_content"]) == ("running", None)
    assert Path(warning.split()[-1]).read_bytes().endswith(TEXT.encode())


def test_it_moves_with_its_repository(project, tmp_path, monkeypatch):
    saved(project, project.begin())
    project.root = project.root.rename(tmp_path / "moved")
    monkeypatch.chdir(project.root)
    assert project.ending(1) == "done"


def test_a_sandbox_saves_it_in_its_temporary_folder_for_that_ledger_only(project, tmp_path):
    other = Project(tmp_path / "other")
    other.call("start", "Another task")
    other.call("next-step")
    project.begin()
    file = saved_in_a_sandbox(project)
    assert (other.call("status").err, file.exists()) == ("", True)
    assert file.is_relative_to(tmp_path / "tmp")
    (private := file.parents[1]).chmod(0o777)  # anyone might have put it there
    assert project.ending(1) == "running"
    private.chmod(0o700)
    assert (project.ending(1), file.exists()) == ("done", False)


@pytest.mark.parametrize(
    "damage",
    [
        lambda file: file.write_bytes(file.read_bytes()[:-3]),
        lambda file: file.write_bytes(b""),
        lambda file: file.write_bytes(b"\xff\0junk"),
        lambda file: file.write_bytes(b"[" * 100_000),
        lambda file: rewrite(file, dispatch_id=-(10**30)),
        lambda file: rewrite(file, dispatch_id=10**30),
        lambda file: rewrite(file, verdict=["done"]),
        lambda file: rewrite(file, dispatch_created_at="soon"),
        lambda file: rewrite(file, dispatch_created_at=None, saved_at=float("nan")),
        lambda file: (file.unlink(), os.mkfifo(file)),
    ],
)
def test_a_damaged_file_is_set_aside_with_one_warning(project, damage):
    damage(file := saved(project, project.begin()))
    (notes := file.with_name("notes.handoff")).write_text("Mine")
    first, second = project.run("status"), project.run("status")
    assert (first.status, "was not stored" in first.err, second.err) == (0, True, "")
    assert (project.ending(1), notes.read_text()) == ("running", "Mine")


@pytest.mark.parametrize("node", ["run: 'false'", "ask: Ship it"])
def test_it_settles_no_check_and_no_question(project, node):
    saved(project, project.begin(f"nodes: {{a: {{{node}, edges: {{pass: complete}}}}}}"), "pass")
    assert (project.ending(1), project.dispatch(1)["late_content"]) == ("running", TEXT)


def test_what_a_silent_pipe_said_is_saved_and_settles_nothing(project, monkeypatch):
    project.begin("nodes: {a: {edges: {done: complete}}}")
    monkeypatch.setattr(inputs, "SILENCE_SECONDS", 0)
    reader, writer = os.pipe()
    os.write(writer, b"Half of it")
    with open(reader, "rb") as silent, open(writer, "wb"):
        saved(project, text=silent)
    assert (project.ending(1), project.dispatch(1)["late_content"]) == ("running", "Half of it")


def test_the_file_says_who_called(project, monkeypatch):
    project.begin()
    caller = {"OS_SDLC_DISPATCH": "1", "CODEX_THREAD_ID": "t", "CLAUDE_CODE_SESSION_ID": "s"}
    for name, value in caller.items():
        monkeypatch.setenv(name, value)
    assert json.loads(saved(project).read_text().splitlines()[0])["caller"] == caller


def test_nothing_is_saved_for_a_mistake_or_for_no_text(project):
    project.begin()
    assert "handoff" not in project.error("subagent-stop", 9, stdin=TEXT)["message"]
    with locked():
        assert "handoff" not in project.error("subagent-stop", 1, stdin=" ")["message"]
    assert project.ending(1) == "running"


def test_the_error_says_so_if_no_folder_can_be_written(project, monkeypatch):
    def full(fd):
        raise OSError(errno.ENOSPC, "No space left on device")

    project.begin()
    monkeypatch.setattr(os, "fsync", full)
    with locked():
        error = project.error("subagent-stop", 1, "--content", TEXT)
    assert (error["code"], "could not be saved" in error["message"]) == ("ledger_locked", True)
