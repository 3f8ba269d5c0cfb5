"""Running gates, and the machine's slots."""

import json
import os
import signal
import subprocess
from pathlib import Path

import pytest

from os_sdlc.system.locks import is_held
from tests.support.commands import gate_states, held, hold
from tests.support.programs import eventually, is_running, pid_in
from tests.support.project import finish


def checked(command):
    return f"""
        nodes:
          check: {{run: {json.dumps(command)}, edges: {{pass: complete, fail: fix}}}}
          fix: {{edges: {{done: check}}}}
    """


@pytest.mark.parametrize(
    ("command", "ending"),
    [
        ("true", "pass"),
        ("exit 3", "fail"),
        ("kill -SEGV $$", "fail"),
        ("no-such-program", "command_error"),
        ("./.git", "command_error"),
        ("kill -9 $$", "command_error"),
        ("cat; printf '\\0\\377'", "pass"),
    ],
)
def test_the_exit_status_is_the_verdict(project, each_database, command, ending):
    project.begin(checked(command))
    assert project.steps()[0]["command"] == "os-sdlc gate --dispatch 1"
    first, replay = (project.run("gate", "--dispatch", 1, "--json") for _ in range(2))
    assert (project.ending(1), first.status) == (ending, int(ending != "pass"))
    assert (replay.status, replay.json) == (first.status, {**first.json, "accepted": False})


def test_a_hang_is_stopped_at_its_deadline_with_its_children_and_its_output_kept(project):
    project.begin(checked("trap '' TERM; echo so far; sleep 999 & echo $! > child.pid; wait"))
    gate = project.spawn("gate", "--dispatch", 1)
    child = pid_in(project.root / "child.pid")
    assert project.error("gate", "--dispatch", 1)["code"] == "already_claimed"
    project.expire(1)
    assert (finish(gate).status, project.ending(1)) == (1, "deadline_exceeded")
    assert "so far" in project.dispatch(1)["late_content"]
    eventually(lambda: not is_running(child))


def test_a_command_that_forks_ends_when_it_exits(project):
    project.ok("gate", "--dispatch", project.begin(checked("sleep 999 & echo $! > child.pid")))
    eventually(lambda: not is_running(pid_in(project.root / "child.pid")))


def test_a_flood_takes_bounded_memory_and_its_tail_reaches_the_next_brief(project):
    project.begin(
        checked("echo FIRST; head -c 1000000000 /dev/zero; printf '\\033[31mLAST'; exit 1")
    )
    limited = project.paste("ulimit -v 400000; os-sdlc gate --dispatch 1")
    log = Path(project.dispatch(1)["log"]).read_bytes()
    assert (limited.status, log[:5], log[-4:], len(log) < 8 << 20) == (1, b"FIRST", b"LAST", True)
    assert "␀LAST\n[Exit 1" in project.ok("brief", 2)["brief"]


def test_task_text_reaches_a_command_only_as_a_variable(project):
    task = "$(touch pwned) `touch pwned`; ${check} " + "é" * 40_000
    project.begin(checked('printf %s "$OS_SDLC_TASK" > task; env > env'), task=task)
    project.ok("gate", "--dispatch", 1)
    given = (project.root / "task").read_text()
    assert (task.startswith(given), len(given.encode()) // 10) == (True, 3276)
    assert not (project.root / "pwned").exists()
    variables = {"OS_SDLC_IMPLEMENTATION=1", "OS_SDLC_DISPATCH=1", "OS_SDLC_NODE=check"}
    assert variables <= set((project.root / "env").read_text().splitlines())


def test_it_runs_in_the_tasks_directory_and_records_what_it_tested(project, tmp_path):
    project.git("worktree", "add", tmp_path / "other")
    project.write("marker", "")
    project.begin(checked("test -e marker"))
    assert project.call("gate", "--dispatch", 1, cwd=tmp_path / "other").status == 0
    dispatch = project.dispatch(1)
    assert (dispatch["tested_commit"], dispatch["tested_dirty"]) == (
        project.git("rev-parse", "HEAD"),
        True,
    )


def test_a_directory_that_is_gone_is_a_command_error(project, tmp_path):
    (tmp_path / "gone").mkdir()
    project.begin(checked("true"), "--dir", tmp_path / "gone")
    (tmp_path / "gone").rmdir()
    assert project.run("gate", "--dispatch", 1, "--json").json["reason"] == "command_error"


@pytest.mark.parametrize("with_ledger", [True, False])
def test_a_plain_gate_streams_logs_and_exits_with_the_status(project, with_ledger):
    if with_ledger:
        project.start()
    result = project.run("gate", "--", "sh", "-c", "cat; echo err >&2; exit 3", stdin="in\n")
    announcement, err = result.err.splitlines()
    assert (result.status, result.out, err) == (3, "in\n", "err")
    assert sorted(Path(announcement.split()[-1]).read_text().split()) == ["err", "in"]
    assert project.run("gate", "--", "no-such-program").status == 127
    assert (project.root / ".os-sdlc").exists() == with_ledger


def test_signals_are_passed_on(project):
    gate = project.spawn("gate", "--", "sh", "-c", f"trap 'exit 7' TERM; {held('gate')}")
    pid_in(project.root / "gate.pid")
    gate.send_signal(signal.SIGTERM)
    assert finish(gate).status == 7


def test_wait_blocks_on_the_gates_of_this_checkout_and_reports_each(project, tmp_path):
    project.expire(project.begin())
    project.git("worktree", "add", tmp_path / "other")
    project.spawn("gate", "--", "sleep", 999, cwd=tmp_path / "other")
    eventually(lambda: gate_states(project))
    hold(project, "good")
    hold(project, "bad", "echo the reason; exit 4")
    assert "running for" in project.run("status").out
    project.expire(id := project.begin())
    waiter = project.spawn("gate", "--wait")
    eventually(
        lambda: project.sql("SELECT reason FROM dispatches WHERE id = :id", id=id) != [(None,)]
    )
    for name in ("good", "bad"):
        project.write(f"{name}.go", "")
    result = finish(waiter)
    assert result.status == 1
    assert all(
        each in result.out
        for each in ("Gate 2 passed", "Gate 3 failed with exit 4", "  the reason")
    )
    assert project.run("gate", "--wait", 2).status == 0
    assert "No gate is running" in project.run("gate", "--wait").out


def test_six_gates_on_two_slots_start_in_order_and_never_three_at_once(project, monkeypatch):
    monkeypatch.setenv("OS_SDLC_GATE_SLOTS", "2")
    project.start()
    gates = []
    for n in range(6):
        gates.append(
            project.spawn(
                "gate", "--", "sh", "-c", f"echo +{n} >> order; {held(n)}; echo -{n} >> order"
            )
        )
        eventually(lambda: len(gate_states(project)) == len(gates))
        if n < 2:
            pid_in(project.root / f"{n}.pid")
    assert gate_states(project) == ["running"] * 2 + ["queued"] * 4
    for n in range(6):
        project.write(f"{n}.go", "")
        pid_in(project.root / f"{min(n + 2, 5)}.pid")
        last = finish(gates[n])
    assert (project.root / "order").read_text().split() == [
        "+0",
        "+1",
        "-0",
        "+2",
        "-1",
        "+3",
        "-2",
        "+4",
        "-3",
        "+5",
        "-4",
        "-5",
    ]
    assert "waiting for a slot" in last.err
    assert "echo +0" in last.err


def test_queueing_is_not_charged_to_the_deadline(project, monkeypatch):
    monkeypatch.setenv("OS_SDLC_GATE_SLOTS", "1")
    project.begin(checked("true"))
    hold(project)
    queued = project.spawn("gate", "--dispatch", 1)
    eventually(lambda: project.dispatch(1)["activity"] == "queued")
    project.expire(1)
    assert project.ending(1) == "running"
    project.write("gate.go", "")
    assert (finish(queued).status, project.ending(1)) == (0, "pass")


def test_a_nested_gate_uses_its_parents_slot(project, monkeypatch):
    monkeypatch.setenv("OS_SDLC_GATE_SLOTS", "1")
    project.begin(checked("os-sdlc gate -- os-sdlc gate -- true"))
    assert project.call("gate", "--dispatch", 1).status == 0


def test_kill_9_ends_the_command_frees_the_slot_and_fails_the_dispatch(project, monkeypatch):
    monkeypatch.setenv("OS_SDLC_GATE_SLOTS", "1")
    gate = project.spawn(
        "gate", "--dispatch", project.begin(checked(f"trap '' TERM; {held('gate')}"))
    )
    command = pid_in(project.root / "gate.pid")
    waiting = project.spawn("gate", "--", "true", stdout=subprocess.DEVNULL)
    eventually(lambda: gate_states(project) == ["running", "queued"])
    gate.kill()
    assert finish(waiting).status == 0
    assert (is_running(command), project.ending(1), gate_states(project)) == (
        False,
        "command_error",
        [],
    )
    assert project.run("gate", "--wait", 1).status == 1


def test_a_slot_folder_that_is_not_private_is_refused(project, tmp_path):
    (folder := tmp_path / f"tmp/os-sdlc-{os.getuid()}").mkdir()
    folder.chmod(0o777)
    assert project.error("gate", "--", "true")["code"] == "unsafe_folder"


def test_a_dead_gate_is_a_command_error_however_late_anyone_looks(project):
    gate = project.spawn("gate", "--dispatch", project.begin(checked(held("gate"))))
    pid_in(project.root / "gate.pid")
    gate.kill()
    [(lock,)] = project.sql("SELECT lock_path FROM dispatches")
    eventually(lambda: not is_held(lock))
    project.advance(days=1)
    assert project.ending(1) == "command_error"
