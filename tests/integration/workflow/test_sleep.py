"""Sleep is not charged."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from threading import Barrier

import pytest

from os_sdlc.errors import LedgerReadOnly
from os_sdlc.gates.supervision import Watch
from os_sdlc.ledger import dispatches
from os_sdlc.ledger.connection import Ledger
from os_sdlc.model import Source
from os_sdlc.system import clock
from os_sdlc.workflow.engine import claims
from os_sdlc.workflow.handoffs import spool
from os_sdlc.workflow.handoffs.submit import Submission
from os_sdlc.workflow.scheduling import scheduler
from os_sdlc.workflow.sweep.sweep import swept
from tests.support.clocks import WallClock
from tests.support.commands import held
from tests.support.programs import eventually, unshare
from tests.support.project import finish

NIGHT = timedelta(hours=8)


def sleeps(project, id=1):
    return [each["detail"] for each in project.history(id)["events"] if each["kind"] == "slept"]


def deadline(project, id=1):
    return project.sql("SELECT deadline_at FROM dispatches WHERE id = :id", id=id)[0][0]


def assert_minutes_left(project, minutes, id=1):
    project.advance(minutes=minutes, seconds=-20)
    assert project.ending(id) == "running"
    project.advance(seconds=40)
    assert project.ending(id) == "deadline_exceeded"


def test_an_agent_that_hangs_after_a_night_is_reaped_in_its_remaining_time(project, machine):
    before = deadline(project, project.begin())
    project.advance(minutes=15)
    machine.sleep(hours=8)
    assert sleeps(project) == ["for 8h00m, which is added to its deadline"]
    assert deadline(project) == before + NIGHT
    assert_minutes_left(project, 5)


def test_the_first_command_after_a_night_may_be_the_handoff(project, machine):
    project.begin()
    machine.sleep(hours=8)
    assert project.stop(1)["accepted"]


def test_what_was_overdue_before_the_sleep_is_overdue_after_it(project, machine):
    project.begin()
    project.advance(minutes=21)
    machine.sleep(hours=8)
    assert not project.stop(1)["accepted"]


@pytest.mark.parametrize(("seconds", "events"), [(5, 0), (6, 1)])
def test_a_small_correction_of_the_clock_is_no_sleep(project, machine, seconds, events):
    project.begin()
    machine.sleep(seconds=seconds - 0.01)
    assert len(sleeps(project)) == events


def test_no_more_is_allowed_than_the_ledgers_time_has_moved(project, machine):
    project.begin()
    project.advance(minutes=10)
    machine.lead += NIGHT.total_seconds()
    assert sleeps(project) == ["for 10m, which is added to its deadline"]


def test_processes_that_wake_together_move_it_once(project, machine, monkeypatch):
    before = deadline(project, project.begin())
    machine.sleep(hours=8)
    all_have_read, transaction = Barrier(6, timeout=10), Ledger.transaction

    def together(ledger):
        all_have_read.wait()
        return transaction(ledger)

    def wake(_):
        with project.ledger() as ledger:
            swept(ledger)

    with monkeypatch.context() as patch, ThreadPoolExecutor(6) as pool:
        patch.setattr(Ledger, "transaction", together)
        list(pool.map(wake, range(6)))
    assert (len(sleeps(project)), deadline(project)) == (1, before + NIGHT)


def hand_out(tx, now):
    scheduler.hand_out(tx, [1], Source.AGENT, now)


def claim(tx, now):
    claims.claim(tx, dispatches.lock(tx, 1), [], Source.AGENT, now)


@pytest.mark.parametrize("another_wakes_first", [False, True])
@pytest.mark.parametrize("write", [hand_out, claim])
def test_a_process_may_sleep_between_its_sweep_and_its_commit(
    project, machine, write, another_wakes_first
):
    project.begin() if write is claim else project.start()
    with project.ledger() as ledger:
        now = swept(ledger)
        machine.sleep(hours=8)
        if another_wakes_first:
            project.rows()
        with ledger.transaction() as tx:
            write(tx, now)
    assert_minutes_left(project, 20)


def test_a_process_may_sleep_between_taking_now_and_reading_the_clock(
    project, machine, monkeypatch
):
    project.begin()
    read = clock.read

    def asleep_first():
        monkeypatch.setattr(clock, "read", read)
        machine.sleep(hours=8)
        return read()

    monkeypatch.setattr(clock, "read", asleep_first)
    project.rows()
    assert_minutes_left(project, 20)


@pytest.mark.parametrize("sweeps", [True, False])
def test_what_is_handed_out_after_the_sleep_gains_nothing(project, machine, sweeps):
    project.start()
    machine.sleep(hours=8)
    with project.ledger() as ledger:
        now = swept(ledger) if sweeps else ledger.now()
        with ledger.transaction() as tx:
            hand_out(tx, now)
    assert sleeps(project) == []
    assert_minutes_left(project, 20)


def test_time_spent_switched_off_is_charged(project, machine):
    project.begin()
    machine.sleep(hours=8)
    machine.boot = "second"
    assert project.ending(1) == "deadline_exceeded"
    id = project.begin()
    machine.sleep(hours=8)
    assert_minutes_left(project, 20, id)


def test_a_clock_that_is_set_back_shortens_nothing_and_hides_no_later_sleep(project, machine):
    project.begin()
    machine.sleep(hours=8)
    project.rows()
    moved = deadline(project)
    machine.sleep(hours=-8)
    assert_minutes_left(project, 20, project.begin())
    assert deadline(project) == moved
    id = project.begin()
    machine.sleep(hours=2)
    assert_minutes_left(project, 20, id)


@pytest.mark.parametrize("order", [("first", "container"), ("container", "first")])
def test_a_container_with_a_boot_of_its_own_reports_the_same_sleep_once(project, machine, order):
    before = deadline(project, project.begin())

    def look_from_both():
        for boot in order:
            uptime = 5000 * (boot == "container")
            machine.boot, machine.lead = boot, machine.lead + uptime
            project.rows()
            machine.lead -= uptime

    look_from_both()
    project.advance(minutes=10)
    machine.sleep(hours=8)
    look_from_both()
    assert deadline(project) == before + NIGHT
    assert project.sql("SELECT count(*) FROM clocks WHERE woke_at IS NOT NULL") == [(1,)]


def test_containers_that_come_and_go_do_not_grow_the_ledger(project, machine):
    project.start()
    for machine.boot in map(str, range(40)):
        project.rows()
    assert project.sql("SELECT count(*) FROM clocks") == [(33,)]


def test_a_time_namespace_reads_the_same_as_the_machine():
    script = "from os_sdlc.system import clock; print(*clock.read(), sep='\\n')"
    command = [*unshare("T"), "--monotonic", "86400", "--fork", sys.executable, "-c", script]
    boot, lead = subprocess.check_output(command, text=True).splitlines()
    assert (boot, float(lead)) == (clock.read().boot, pytest.approx(clock.read()[1], abs=1))


def test_a_machine_with_no_proc_still_names_its_boot(monkeypatch):
    monkeypatch.setattr(clock, "_kernel_file", lambda path: "")
    assert clock.read().boot == clock.read().boot != ""


def test_a_wait_for_a_limit_is_left_to_the_wall_clock(project, machine):
    before = deadline(project, project.begin())
    project.sql("UPDATE dispatches SET activity = 'queued', resumes_at = created_at")
    machine.sleep(hours=8)
    assert (sleeps(project), deadline(project)) == ([], before)


def test_a_question_keeps_the_time_that_it_had_left(project, machine):
    project.begin("nodes: {a: {ask: Well, deadline_minutes: 30, edges: {go: complete}}}")
    project.begin("nodes: {a: {ask: Well, edges: {go: complete}}}")
    machine.sleep(hours=8)
    assert_minutes_left(project, 30)
    assert sleeps(project, 2) == []


def test_a_launch_that_was_under_way_keeps_its_reservation(project, machine, session):
    session.agent_tool("PreToolUse", project.begin())
    machine.sleep(hours=8)
    assert project.steps()[0]["action"] == "await_completion"


@pytest.mark.parametrize(("was_late", "ending"), [(False, "done"), (True, "deadline_exceeded")])
def test_a_saved_handoff_is_as_late_as_it_was_when_saved(project, tmp_path, was_late, ending):
    project.begin()
    if was_late:
        project.expire(1)
    with project.ledger() as ledger:
        spool.save(ledger.location, Submission(1, "done", "Did it.", {}), None)
    project.call("status", env=WallClock(tmp_path, 8).environment)
    assert project.sql("SELECT coalesce(reason, verdict) FROM dispatches WHERE id = 1") == [
        (ending,)
    ]


@pytest.mark.parametrize("settled", [False, True])
def test_a_supervisor_does_not_stop_its_process_on_waking(project, machine, monkeypatch, settled):
    monkeypatch.setattr("os_sdlc.gates.supervision.TICK_SECONDS", 0)
    project.begin()
    with project.ledger() as ledger:
        with ledger.reading() as tx:
            watch = Watch(ledger, dispatches.get(tx, 1), sweeps=False)
        if settled:
            project.stop(1)
        machine.sleep(hours=8)
        assert (watch.ended(), watch.past_deadline) == (settled, False)
        project.advance(minutes=21)
        assert (watch.ended(), watch.past_deadline) == (True, True)


def test_a_ledger_that_cant_be_written_is_shown_and_nothing_is_reaped(
    project, machine, monkeypatch
):
    def refuse(ledger):
        raise LedgerReadOnly("ledger_read_only", "it is read-only", "make it writable")

    project.begin()
    with monkeypatch.context() as patch:
        patch.setattr(Ledger, "transaction", refuse)
        machine.boot = "a sandbox's"
        assert project.run("status")[::2] == (0, "")
        machine.boot = "first"
        machine.sleep(hours=8)
        assert "read-only" in project.run("status").err
    assert_minutes_left(project, 20)


def test_the_usual_sweep_writes_nothing(project, machine, monkeypatch, each_database):
    monkeypatch.setenv("OS_SDLC_NOTIFY", "true")
    project.ok(
        "subagent-start", project.begin("nodes: {a: {idle_minutes: 1, edges: {ok: complete}}}")
    )
    machine.sleep(minutes=5)
    project.rows()
    project.advance(minutes=2)
    monkeypatch.setattr(Ledger, "transaction", lambda ledger: pytest.fail("it wrote"))
    assert project.history()["dispatches"][0]["state"] == "running"


def test_on_postgres_the_servers_clock_alone_decides(
    project, machine, postgres_server, monkeypatch
):
    monkeypatch.setenv("OS_SDLC_DB", postgres_server.new_database())
    project.begin()
    machine.sleep(hours=8)
    assert (project.ending(1), sleeps(project)) == ("deadline_exceeded", [])


def test_a_real_runners_agent_and_check_and_the_check_in_line_outlast_a_night(project, tmp_path):
    project.start("nodes: {a: {idle_minutes: 5, edges: {done: complete}}}")
    for name in ("check", "queued"):
        project.start(f"nodes: {{a: {{run: '{held(name)}', edges: {{pass: complete}}}}}}")
    wall = WallClock(tmp_path, -8)
    agent = f"{held('agent')}; echo Did it.; echo verdict: done"
    environment = {**wall.environment, "OS_SDLC_GATE_SLOTS": "1"}
    runner = project.spawn(
        "run", "--jobs", 3, "--share-directory", "--agent-command", agent, env=environment
    )
    activities = "SELECT activity FROM dispatches ORDER BY activity"
    eventually(lambda: project.sql(activities) == [("queued",), ("working",), ("working",)])
    wall.set(0)
    eventually(lambda: project.sql("SELECT count(*) FROM events WHERE kind = 'slept'") == [(2,)])
    for name in ("agent", "check", "queued"):
        project.write(f"{name}.go", "")
    result = finish(runner)
    assert result.status == 0, result.out + result.err
    assert project.sql("SELECT state FROM dispatches") == [("complete",)] * 3
