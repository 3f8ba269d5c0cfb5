"""News that one process can't deliver is delivered by the next that can, once."""

import json
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest

from os_sdlc.ledger.connection import Ledger
from os_sdlc.ledger.sqlite import Sqlite
from os_sdlc.workflow.engine import notifications
from os_sdlc.workflow.sweep.sweep import swept
from tests.support.commands import DONE, held
from tests.support.programs import eventually, pid_in
from tests.support.project import finish

ONE_STEP = "nodes: {work: {edges: {done: complete}}}"


class Person:
    """Has OS_SDLC_NOTIFY in one terminal only."""

    def __init__(self, project, monkeypatch):
        self._project, self._monkeypatch = project, monkeypatch
        self.heard = []
        monkeypatch.setattr(
            notifications,
            "_launch",
            lambda command, payload, tx: self.heard.append(json.loads(payload)),
        )

    def run(self, *command, **variables):
        """Return the events that were announced meanwhile."""
        before = len(self.heard)
        with self._monkeypatch.context() as patch:
            for name, value in {"OS_SDLC_NOTIFY": "true", **variables}.items():
                patch.setenv(name, value)
            self._project.ok(*command)
        return [each["event"] for each in self.heard[before:]]


@pytest.fixture
def person(project, monkeypatch):
    return Person(project, monkeypatch)


def waiting(project):
    return project.sql("SELECT count(*) FROM notifications")[0][0]


def test_what_a_bare_status_reaped_is_announced_by_the_next_command(each_database, project, person):
    project.begin(ONE_STEP)
    person.run("status")
    project.advance(minutes=21)
    project.rows()
    assert (person.run("status"), person.run("status"), waiting(project)) == (["failed"], [], 0)
    assert (person.heard[0]["reason"], person.heard[0]["cause"]) == ("deadline_exceeded", None)


def test_a_sandboxed_agent_leaves_its_news_to_others(each_database, project, person):
    sandbox = {"CODEX_SANDBOX_NETWORK_DISABLED": "1"}
    stop = ("subagent-stop", project.begin(), "--verdict", "error", "--content", "Stuck.")
    assert person.run(*stop, **sandbox) == person.run("status", **sandbox) == []
    assert person.run("status") == ["needs_response"]
    assert (person.heard[0]["detail"], person.heard[0]["dispatch_id"]) == ("What now?", 2)


def test_of_several_that_can_deliver_one_does(each_database, project, person, monkeypatch):
    ids = [project.begin(ONE_STEP) for _ in range(3)]
    person.run("status")
    for id in ids:
        project.stop(id)
    all_have_read, transaction = Barrier(4, timeout=10), Ledger.transaction

    def together(ledger):
        all_have_read.wait()
        return transaction(ledger)

    def look(_):
        with project.ledger() as ledger:
            swept(ledger)

    monkeypatch.setenv("OS_SDLC_NOTIFY", "true")
    monkeypatch.setattr(Ledger, "transaction", together)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(look, range(4)))
    assert [each["implementation_id"] for each in person.heard] == [1, 2, 3]


def test_a_ledger_that_nobody_listens_to_keeps_nothing(each_database, project, person):
    project.stop(project.begin(ONE_STEP))
    project.stop(project.begin(), "error")
    assert (waiting(project), person.run("status")) == (0, [])


def test_a_command_without_the_variable_does_not_even_look(project, monkeypatch):
    project.begin()
    statements, execute = [], Sqlite.execute
    monkeypatch.setattr(
        Sqlite, "execute", lambda db, sql, given: statements.append(sql) or execute(db, sql, given)
    )
    project.stop(1, "again")
    assert statements
    assert [each for each in statements if "notifications" in each or "listener" in each] == []


def test_a_week_after_the_last_listener_news_is_neither_kept_nor_told(project, person):
    project.begin(ONE_STEP)
    person.run("status")
    project.stop(1)
    project.advance(days=8)
    project.stop(project.begin(ONE_STEP))
    assert (waiting(project), person.run("status"), waiting(project)) == (1, [], 0)


def test_a_question_that_was_answered_is_not_announced(each_database, project, person):
    project.begin()
    person.run("status")
    project.stop(1, "error")
    project.ok("answer", 2, "redo")
    assert person.run("next-step") == []
    project.stop(3, "error")
    assert person.run("answer", 4, "redo") == []


def test_a_failure_that_was_resumed_is_not_announced(project, person):
    project.begin(ONE_STEP)
    person.run("status")
    project.stop(1, "error", "First.")
    project.ok("resume", 1)
    project.stop(project.steps()[0]["dispatch_id"], "error", "Second.")
    assert (person.run("status"), person.heard[0]["detail"]) == (["failed"], "Second.")
    project.ok("resume", 1)
    project.stop(project.steps()[0]["dispatch_id"], "error")
    project.ok("resume", 1)
    assert person.run("status") == []


def test_the_cause_is_told(project, person, tmp_path):
    project.begin(ONE_STEP)
    project.sql("UPDATE dispatches SET lock_path = :gone", gone=str(tmp_path / "a/b/locks/gone"))
    assert (person.run("status"), person.heard[0]["cause"]) == (["failed"], "interrupted")


def test_a_run_delivers_what_others_leave_while_it_works(project, tmp_path):
    (heard := tmp_path / "heard").touch()
    other, ours = project.begin(ONE_STEP), project.start(ONE_STEP)
    notify = {"OS_SDLC_NOTIFY": f"cat >> {heard}"}
    runner = project.spawn("run", ours, "--agent-command", f"{held('a')}; {DONE}", env=notify)
    pid_in(project.root / "a.pid")
    project.stop(other)
    eventually(lambda: heard.read_text().endswith("\n"))
    assert json.loads(heard.read_text())["implementation_id"] == 1
    project.write("a.go", "")
    assert finish(runner).status == 0
