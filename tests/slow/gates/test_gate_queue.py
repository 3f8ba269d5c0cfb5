"""The line for slots: it is fair, and nobody in it can block the ledger or the others."""

import os
import shutil
import signal
import sqlite3
import subprocess
from contextlib import closing

import pytest

from os_sdlc.gates import slots
from os_sdlc.gates.slots import Ticket
from os_sdlc.hosts.claude import host as claude_host
from os_sdlc.system.locks import exclusively
from tests.slow.gates.test_gates import checked
from tests.support.commands import gate_states, held, hold
from tests.support.programs import eventually, pid_in
from tests.support.project import finish


@pytest.fixture(autouse=True)
def one_slot(isolated, monkeypatch):
    monkeypatch.setenv("OS_SDLC_GATE_SLOTS", "1")


def queue_up(project, command):
    gate = project.spawn("gate", "--", "sh", "-c", command)
    assert any("waiting for a slot" in line for line in gate.stderr)
    return gate


def fall_silent():
    """Make every waiter's last sign of life an old one."""
    for entry in os.scandir(slots.gates_folder()):
        os.utime(entry, (0, 0))


def test_a_hundred_gates_on_one_slot_are_all_recorded_and_run_one_at_a_time(project):
    project.start()
    hold(project)
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    alone = "mkdir alone && echo >> ran && rmdir alone"
    gates = [project.spawn("gate", "--", "sh", "-c", alone, **quiet) for _ in range(100)]
    eventually(lambda: project.sql("SELECT count(*) FROM gates") == [(101,)], timeout=240)
    assert gate_states(project) == ["running"] + ["queued"] * 100
    project.write("gate.go", "")
    assert [gate.wait(240) for gate in gates] == [0] * 100
    assert (project.root / "ran").read_text() == "\n" * 100
    assert project.sql("SELECT count(*) FROM gates WHERE exit_status = 0") == [(101,)]


def test_a_suspended_waiter_is_passed_over_and_goes_on_in_its_old_place(project):
    project.start()
    hold(project)
    suspended = queue_up(project, "echo suspended >> order")
    second = queue_up(project, f"{held('second')}; echo second >> order")
    third = queue_up(project, "echo third >> order")
    suspended.send_signal(signal.SIGSTOP)
    project.write("gate.go", "")
    pid_in(project.root / "second.pid")
    suspended.send_signal(signal.SIGCONT)
    assert "second.pid" in suspended.stderr.readline()  # it says who is ahead of it now
    project.write("second.go", "")
    assert [finish(gate).status for gate in (suspended, second, third)] == [0, 0, 0]
    assert (project.root / "order").read_text().split() == ["second", "suspended", "third"]


def test_a_killed_waiter_is_passed_over(project):
    hold(project)
    killed, behind = queue_up(project, "true"), queue_up(project, "true")
    killed.kill()
    project.write("gate.go", "")
    assert finish(behind).status == 0


def test_a_waiter_that_stops_in_mid_look_blocks_nobody_and_takes_no_second_slot(monkeypatch):
    stopped, other = Ticket("stopped"), Ticket("other")
    take = stopped._take_free_slot

    def take_after_a_long_stop():
        fall_silent()
        assert other.try_for_slot()
        take()

    monkeypatch.setattr(stopped, "_take_free_slot", take_after_a_long_stop)
    assert not stopped.try_for_slot()
    other.release()


def test_waiters_that_all_slept_keep_their_order():
    running, first, second = tickets = [Ticket(name) for name in ("running", "first", "second")]
    assert [each.try_for_slot() for each in tickets] == [True, False, False]
    running.release()
    fall_silent()
    second._looked_at -= 3600
    assert (second.try_for_slot(), first.try_for_slot()) == (False, True)
    first.release()


def test_a_gate_with_fewer_slots_counts_every_gate_that_runs(monkeypatch):
    strict = Ticket("strict")
    monkeypatch.setenv("OS_SDLC_GATE_SLOTS", "2")
    first, second = Ticket("first"), Ticket("second")
    assert (first.try_for_slot(), second.try_for_slot()) == (True, True)
    first.release()
    assert (strict.try_for_slot(), strict.ahead(5)) == (False, ["second"])
    second.release()


def test_a_gate_that_finds_the_ledger_locked_is_recorded_while_it_waits(project, monkeypatch):
    project.start()
    hold(project)
    monkeypatch.setenv("OS_SDLC_LOCK_TIMEOUT", "0")
    with exclusively(f"{project.ledger().location.address}-lock", 5):
        gate = project.spawn("gate", "--", "true")
        looks = set()

        def looked_again():
            waiting = (each for each in os.scandir(slots.gates_folder()) if "waiting" in each.name)
            looks.update(each.stat().st_mtime_ns for each in waiting)
            return len(looks) > 2

        eventually(looked_again)
    monkeypatch.delenv("OS_SDLC_LOCK_TIMEOUT")
    eventually(lambda: gate_states(project) == ["running", "queued"])
    project.write("gate.go", "")
    assert finish(gate).status == 0


@pytest.mark.parametrize(
    "line", [("gate", "--", "true"), ("gate", "--dispatch", 1), ("run", "--agent-command", "true")]
)
def test_a_gates_owner_is_never_looked_up_under_the_ledgers_lock(project, monkeypatch, line):
    def lsof(pid):
        with closing(sqlite3.connect(".os-sdlc/ledger.db", timeout=0)) as other:
            other.execute("BEGIN IMMEDIATE")
        return "n/claude/tasks/b7.output\n"

    project.begin(checked("true"))
    monkeypatch.setenv("CLAUDECODE", "1")
    monkeypatch.setattr(claude_host, "_stdout_of", lsof)
    assert project.run(*line).status == 0
    assert line[0] == "run" or project.sql("SELECT task_id FROM gates") == [("b7",)]


@pytest.mark.parametrize("obstacle", ["logs", "logs/gate-1.log/file"])
@pytest.mark.parametrize(("status", "verdict"), [(0, "pass"), (3, "fail")])
def test_a_log_that_cannot_be_opened_changes_no_verdict(project, obstacle, status, verdict):
    project.begin(checked(f"echo $((6 * 7)); exit {status}"))
    project.write(f".os-sdlc/{obstacle}", "")
    project.run("gate", "--dispatch", 1)
    assert (project.ending(1), "\n42\n" in project.dispatch(1)["content"]) == (verdict, True)
    assert project.run("gate", "--", "sh", "-c", f"exit {status}").status == status


def test_a_log_folder_that_is_deleted_while_a_gate_waits_is_made_again(project):
    project.start()
    hold(project)
    gate = queue_up(project, "echo kept")
    shutil.rmtree(project.root / ".os-sdlc/logs")
    project.write("gate.go", "")
    assert finish(gate).status == 0
    assert (project.root / ".os-sdlc/logs/gate-2.log").read_text() == "kept\n"


def test_a_check_keeps_its_status_when_its_end_cannot_be_recorded(project):
    project.start()
    result = project.call("gate", "--", "sh", "-c", "echo junk > .os-sdlc/ledger.db; exit 7")
    assert (result.status, "out of date" in result.err) == (7, True)
