"""Wait nodes, and commands that take no slot."""

import os
import signal
from datetime import UTC, datetime
from pathlib import Path

import pytest

from os_sdlc.ledger import dispatches
from os_sdlc.workflow.sweep import deadlines
from tests.support.clocks import WallClock
from tests.support.commands import held, hold
from tests.support.families import actions
from tests.support.programs import eventually, is_running, pid_in
from tests.support.project import finish

# It counts its looks, and ends as the file `answer` says.
LOOK = (
    "echo >> looks-$OS_SDLC_IMPLEMENTATION; echo look $(wc -l < looks-$OS_SDLC_IMPLEMENTATION); "
    "exit $(cat answer 2>/dev/null || echo 75)"
)


def waiting(command=LOOK, every=1, more=""):
    return f"""
    nodes:
      ci:
        wait: {command}
        every_seconds: {every}
        edges: {{pass: complete, fail: failed}}
        {more}
    """


def looks(project, id=1):
    path = project.root / f"looks-{id}"
    return len(path.read_text()) if path.exists() else 0


def answer(project, status):
    project.write("draft", str(status)).replace(project.root / "answer")


def looking(project, *command, **options):
    """A process that has looked once more, and logged what it saw."""
    before = looks(project)
    child = project.spawn(*command or ("gate", "--dispatch", 1), **options)
    eventually(lambda: looks(project) > before)
    log = Path(project.dispatch(1)["log"])
    eventually(lambda: f"look {before + 1}\n" in log.read_text())
    return child


def kinds_of_events(project):
    return [event["kind"] for event in project.history()["events"] if event["dispatch_id"]]


@pytest.mark.parametrize(
    ("command", "more", "ending"),
    [
        ("exit 0", "", "pass"),
        ("exit 1", "", "fail"),
        ("exit 75", "pending_exit: 8", "fail"),
        ("exit 126", "", "command_error"),
        ("no-such-program", "", "command_error"),
        ("test -e seen || { touch seen; exit 8; }", "pending_exit: 8", "pass"),
    ],
)
def test_the_first_exit_that_is_not_pending_decides(project, command, more, ending):
    project.run("gate", "--dispatch", project.begin(waiting(command, more=more)))
    assert project.ending(1) == ending


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("pending_exit: 0", "not a whole number from 1"),
        ("pending_exit: 127", "means that it could not start"),
        ("pending_exit: 256", "no command can exit with"),
        ("slot: false", "'slot' does not apply"),
    ],
)
def test_mistakes_in_a_wait_are_named(project, line, complaint):
    path = project.write("map.yaml", waiting(more=line))
    assert complaint in project.error("validate", path)["message"]


def test_the_defaults(project):
    path = project.write("map.yaml", "nodes: {ci: {wait: 'true', edges: {pass: complete}}}")
    [node] = project.ok("validate", path)["nodes"]
    assert node["options"] == {"pending_exit": 75, "every_seconds": 30}


def test_twenty_wait_while_another_runs_its_check_with_one_slot_and_one_job(project, monkeypatch):
    monkeypatch.setenv("OS_SDLC_GATE_SLOTS", "1")
    ids = [project.start(waiting(every=3)) for _ in range(10)]
    check = project.start(
        f"nodes: {{check: {{run: '{held('check')}', edges: {{pass: complete}}}}}}"
    )
    ids += [project.start(waiting(every=3)) for _ in range(10)]  # behind it in the queue
    runner = project.spawn("run", "--jobs", 1)
    checking = pid_in(project.root / "check.pid")
    before = {id: looks(project, id) for id in ids}
    eventually(lambda: all(looks(project, id) > before[id] for id in ids), 60)
    assert is_running(checking)
    project.write("check.go", "")
    eventually(lambda: project.history(check)["implementation_state"] == "complete")
    assert project.sql("SELECT count(*) FROM dispatches WHERE state = 'pending'") == [(20,)]
    answer(project, 0)
    assert finish(runner).status == 0


def test_a_wait_is_taken_up_while_every_job_is_busy_and_what_follows_needs_one(project):
    project.begin(
        waiting().replace("pass: complete", "pass: then")
        + "  then: {run: 'true', edges: {pass: complete}}"
    )
    gate = looking(project)
    project.start(f"nodes: {{check: {{run: '{held('check')}', edges: {{pass: complete}}}}}}")
    runner = project.spawn("run", "--jobs", 1)
    pid_in(project.root / "check.pid")
    gate.kill()
    eventually(lambda: "taken_up" in kinds_of_events(project))
    answer(project, 0)
    eventually(lambda: project.ending(1) == "pass")
    assert len(project.history()["dispatches"]) == 1
    project.write("check.go", "")
    assert finish(runner).status == 0


def test_a_wait_takes_no_room_under_a_limit(project):
    first, agent, other, last = (project.start(*map) for map in ([waiting()], [], [], [waiting()]))
    assert actions(project, "--limit", 1) == {
        first: "run_gate",
        agent: "dispatch",
        last: "run_gate",
    }
    project.ok("cancel", agent)
    assert actions(project, "--limit", 1)[other] == "dispatch"


def test_the_next_takes_it_up_under_the_same_deadline(project, each_database):
    project.begin(waiting())
    gate = looking(project)
    deadline = project.sql("SELECT deadline_at, started_at FROM dispatches")
    assert project.error("gate", "--dispatch", 1)["code"] == "already_claimed"
    assert project.ok("gate", "--wait")["gates"] == []  # an agent there must not block on it
    gate.kill()
    eventually(lambda: actions(project) == {1: "run_gate"})
    assert project.steps()[0]["instruction"].startswith("Nobody is looking")
    runner = looking(project, "run")
    assert project.sql("SELECT deadline_at, started_at FROM dispatches") == deadline
    answer(project, 0)
    assert finish(runner).status == 0
    assert kinds_of_events(project) == [
        "dispatched",
        "claimed",
        "unattended",
        "taken_up",
        "settled",
    ]
    said = [line for line in project.dispatch(1)["content"].splitlines() if line[:4] == "look"]
    assert said == [f"look {looks(project)}"]


def test_a_slow_reaper_does_not_free_a_wait_that_was_taken_up_meanwhile(project):
    project.begin(waiting())
    looking(project)
    with project.ledger() as ledger, ledger.transaction() as tx:
        as_it_was = dispatches.get(tx, 1)._replace(lock_path="of a gate that died")
        deadlines._reap_one(tx, as_it_was, True, datetime.now(UTC))
    assert actions(project) == {1: "await_completion"}


@pytest.mark.parametrize(
    ("command", "status", "words"),
    [
        (("run",), 130, "is left for the next run"),
        (("run", "--dispatch", 1), 1, "has not ended"),
        (("gate", "--dispatch", 1), 1, "Nobody is looking"),
    ],
)
def test_an_interrupted_wait_is_left_and_still_fails_at_its_deadline(
    project, command, status, words
):
    project.begin(waiting(every=600))
    looker = looking(project, *command)
    looker.send_signal(signal.SIGINT)
    ended = finish(looker)
    assert (ended.status, words in ended.out, "resume" in ended.out) == (status, True, False)
    assert (project.ending(1), project.ok("status")["gates"]) == ("running", [])
    project.advance(minutes=21)
    failed = project.dispatch(1)
    assert failed["reason"] == "deadline_exceeded"
    assert failed["detail"].startswith("nobody was looking")
    assert failed["content"].startswith("look 1\n")


def test_a_hanging_look_is_ended_at_the_deadline(project):
    command = f"if test -e seen; then {held('look')}; fi; touch seen; echo Two to go; exit 75"
    gate = project.spawn("gate", "--dispatch", project.begin(waiting(command)))
    look = pid_in(project.root / "look.pid")
    project.expire(1)
    assert "still pending at its deadline" in finish(gate).out
    assert not is_running(look)
    assert project.dispatch(1)["content"].startswith("Two to go\n")


def test_a_wait_goes_on_through_a_pause_can_be_extended_and_ends_with_cancel(project):
    project.begin(waiting())
    runner = looking(project, "run")
    project.ok("pause")
    project.ok("extend", 1, 30)
    project.advance(minutes=21)
    before = looks(project)
    eventually(lambda: looks(project) > before)
    assert project.ending(1) == "running"
    project.ok("cancel", 1)
    assert (finish(runner).status, project.ending(1)) == (1, "cancelled")


def test_it_looks_as_soon_as_the_machine_wakes_and_the_sleep_is_not_charged(project, tmp_path):
    clock = WallClock(tmp_path, -8)
    project.write("map.yaml", waiting(every=600))
    project.call("start", "Task", "--map", "map.yaml", env=clock.environment)
    runner = project.spawn("run", env=clock.environment)
    eventually(lambda: list(project.root.glob(".os-sdlc/logs/*")) and looks(project))
    eventually(lambda: "look 1" in (project.root / ".os-sdlc/logs/gate-1.log").read_text())
    answer(project, 0)
    clock.set(0)
    assert finish(runner).status == 0
    assert "slept" in kinds_of_events(project)


def test_the_log_has_earlier_looks_until_it_is_large(project):
    command = (
        "echo >> n; case $(wc -l < n) in 1) yes | head -c 2000000;; 2) echo two;; "
        "*) echo three; exit;; esac; exit 75"
    )
    project.ok("gate", "--dispatch", project.begin(waiting(command)))
    lines = Path(project.dispatch(1)["log"]).read_text().splitlines()
    assert [line.partition(" at ")[0] for line in lines] == [
        "os-sdlc: look",
        "two",
        "os-sdlc: look",
        "three",
    ]


def test_a_command_with_no_slot_runs_at_once_and_a_gate_inside_it_waits(project, monkeypatch):
    monkeypatch.setenv("OS_SDLC_GATE_SLOTS", "1")
    hold(project)
    light = "{run: touch ran; os-sdlc gate -- true, slot: false, edges: {pass: complete}}"
    gate = project.spawn("gate", "--dispatch", project.begin(f"nodes: {{open: {light}}}"))
    eventually(lambda: "queued" in [each["gate_state"] for each in project.ok("status")["gates"]])
    assert os.path.exists("ran")
    project.write("gate.go", "")
    assert finish(gate).status == 0
