"""The headless runner, with shell commands for agents. The real hosts are in tests/slow/hosts."""

import os
import pty
import shutil
import signal
from pathlib import Path

import pytest

from tests.support.commands import DONE, held
from tests.support.maps import SIMPLE
from tests.support.programs import BIN, eventually, is_running, pid_in
from tests.support.project import finish

TWO_STEPS = "nodes: {one: {edges: {done: two}}, two: {edges: {done: complete}}}"
HANGS_AT_TWO = f"""
    echo $OS_SDLC_NODE >> ran
    if [ $OS_SDLC_NODE = two ] && [ ! -e go ]; then
        trap '' TERM; sleep 999 & echo $! > child.pid; wait
    fi
    {DONE}
"""


def run(project, agent, *arguments):
    return project.run("run", "--agent-command", agent, *arguments)


@pytest.mark.parametrize(
    ("agent", "ending", "status"),
    [
        (DONE, "done", 0),
        (
            "os-sdlc subagent-start 1 && os-sdlc subagent-stop 1 --verdict done --content x",
            "done",
            0,
        ),
        (f"cat > /dev/null; cat; sleep 999 & {DONE}", "done", 0),
        (f"head -c 300000000 /dev/zero; echo; {DONE}", "done", 0),
        ("echo I did half", "stopped_without_settlement", 3),
        ("cat", "stopped_without_settlement", 3),
        ("exit 0", "stopped_without_settlement", 3),
        ("no-such-agent", "stopped_without_settlement", 3),
        ("kill -9 $$", "stopped_without_settlement", 3),
    ],
)
def test_how_an_agent_exits_decides_its_dispatch(project, each_database, agent, ending, status):
    project.start()
    assert (run(project, agent).status, project.ending(1)) == (status, ending)
    assert Path(project.dispatch(1)["log"]).stat().st_size < 8 << 20


def test_an_agent_gets_its_brief_on_stdin_and_the_task_stays_text(project):
    task = "--help; $(touch pwned) `touch pwned`"
    project.ok("start", "--map", project.write("m.yaml", SIMPLE), "--", task)
    result = run(project, 'cat > brief; echo "$OS_SDLC_TASK|$OS_SDLC_DB"; echo oops >&2; exit 5')
    assert task in (project.root / "brief").read_text()
    dispatch = project.dispatch(1)
    assert dispatch["late_content"] == f"{task}|{project.root}/.os-sdlc/ledger.db\n"
    assert dispatch["detail"].endswith("exit 5: oops")
    assert not (project.root / "pwned").exists()
    assert "os-sdlc answer 2 redo" in result.out


def test_a_failure_outranks_a_question_in_the_exit_status(project):
    project.start()
    project.start(TWO_STEPS)
    result = run(project, "true", "--json")
    assert result.status == 1
    assert [row["action"] for row in result.json["implementations"]] == ["await_human", "failed"]


def test_branches_start_together_even_with_one_job(project):
    project.start(f"""
        nodes:
          both:
            parallel: {{a: {{}}, b: {{run: 'touch b.go; {held("a")}'}}}}
            edges: {{pass: complete}}
    """)
    assert run(project, f"touch a.go; {held('b')}; printf 'ok\\nverdict: pass'").status == 0


def test_work_is_handed_out_only_when_a_job_is_free(project):
    for _ in range(3):
        project.start()
    runner = project.spawn(
        "run",
        "--jobs",
        2,
        "--share-directory",
        "--agent-command",
        f"{held('$OS_SDLC_IMPLEMENTATION')}; {DONE}",
    )
    for id in (1, 2):
        pid_in(project.root / f"{id}.pid")
    assert [row["state"] for row in project.rows()] == ["running", "running", "ready"]
    assert project.error("subagent-start", 1)["code"] == "already_claimed"
    for id in (1, 2, 3):
        project.write(f"{id}.go", "")
    assert finish(runner).status == 0


def test_two_runners_start_each_of_100_dispatches_once(project, each_database):
    for _ in range(50):
        project.start(TWO_STEPS)
    meet = "touch runner.$PPID; until [ $(ls runner.* | wc -l) = 2 ]; do sleep 0.05; done"
    agent = f"echo $OS_SDLC_DISPATCH >> started; {meet}; {DONE}"
    runners = [
        project.spawn("run", "--jobs", 3, "--share-directory", "--agent-command", agent)
        for _ in range(2)
    ]
    assert [finish(each).status for each in runners] == [0, 0]
    started = (project.root / "started").read_text().split()
    assert len(started) == len(set(started)) == 100


@pytest.mark.parametrize(
    ("how", "reason"),
    [
        ("deadline", "deadline_exceeded"),
        ("cancel", "cancelled"),
        (signal.SIGINT, "stopped_without_settlement"),
        (signal.SIGKILL, "stopped_without_settlement"),
    ],
)
def test_no_agent_outlives_its_end_and_no_settled_step_is_repeated(project, how, reason):
    project.start(TWO_STEPS)
    runner = project.spawn("run", "--agent-command", HANGS_AT_TWO)
    child = pid_in(project.root / "child.pid")
    if how == "deadline":
        project.expire(2)
    elif how == "cancel":
        project.ok("cancel", 1)
    else:
        runner.send_signal(how)
    assert finish(runner).status == {signal.SIGINT: 130, signal.SIGKILL: -9}.get(how, 1)
    eventually(lambda: not is_running(child) and project.ending(2) == reason)
    project.write("go", "")
    project.ok("resume", 1)
    assert run(project, HANGS_AT_TWO).status == 0
    assert (project.root / "ran").read_text().split() == ["one", "two", "two"]


def test_an_overdue_agent_is_dead_before_another_runner_enters_its_directory(project):
    project.start(
        TWO_STEPS.replace(
            "{done: complete}}", "{done: complete, error: check}}, check: {edges: {done: complete}}"
        )
    )
    first = project.spawn("run", "--agent-command", HANGS_AT_TWO)
    child = pid_in(project.root / "child.pid")
    first.send_signal(signal.SIGSTOP)
    project.expire(2)
    second = project.spawn("run", "--agent-command", f"ps -o stat= -p {child} > seen; {DONE}")
    eventually(lambda: project.sql("SELECT reason FROM dispatches WHERE id = 2") != [(None,)])
    first.kill()
    assert finish(second).status == 0
    assert (project.root / "seen").read_text().strip()[:1] in ("", "Z")


def test_a_quota_error_stops_launches_and_one_resume_restarts_what_it_failed(project):
    for _ in range(5):
        project.start("nodes: {r: {parallel: {a: {}, b: {}}, edges: {pass: complete, error: r}}}")
    result = run(project, "echo 'You have hit your usage limit' >&2; exit 1", "--json")
    assert (result.status, project.sql("SELECT count(*) FROM dispatches")) == (1, [(2,)])
    assert "usage limit" in result.json["stopped"]
    assert project.paste(result.json["resume"]).status == 0
    assert run(project, "printf 'I fixed the rate limit.\\nverdict: pass'").status == 0


def test_a_missing_host_is_named_before_any_dispatch_is_spent(project, monkeypatch):
    project.start(
        "nodes: {a: {run: 'true', edges: {pass: b}}, b: {host: codex, edges: {done: complete}}}"
    )
    monkeypatch.setenv("PATH", str(BIN))
    assert "`codex` is not on PATH" in project.error("run")["message"]
    assert project.rows()[0]["state"] == "ready"


def test_run_dispatch_runs_that_one_alone_and_prints_the_next_step(project):
    result = run(project, DONE, "--dispatch", project.begin(TWO_STEPS), "--json")
    assert (result.status, result.json["next"][0]["dispatch_id"]) == (0, 2)
    assert project.dispatch(2)["activity"] == "not_started"
    assert (
        project.error("run", "--dispatch", 1, "--agent-command", DONE)["code"] == "already_settled"
    )


def test_on_a_terminal_it_draws_what_runs(project):
    project.start()
    ours, theirs = pty.openpty()
    agent = f"{held('agent')}; {DONE}"
    runner = project.spawn("run", "--agent-command", agent, stdout=theirs, env={"TERM": "xterm"})
    os.close(theirs)
    screen = bytearray()
    eventually(lambda: screen.extend(os.read(ours, 9999)) or b"running, heard" in screen)
    project.write("agent.go", "")
    eventually(lambda: screen.extend(os.read(ours, 9999)) or b"This run: 1 complete" in screen)
    assert finish(runner).status == 0
    os.close(ours)


def test_a_later_task_whose_host_is_missing_does_not_end_the_others(project, tmp_path):
    claude = tmp_path / "bin/claude"  # a stand-in: the real one can't be held at a known moment
    claude.parent.mkdir()
    result = '{"type": "result", "result": "Did it.\\nverdict: done"}'
    claude.write_text(f"#!/bin/sh\n[ $1 = auth ] && exit\n{held('agent')}\nprintf %s '{result}'")
    claude.chmod(0o755)
    (tmp_path / "bin/sleep").symlink_to(shutil.which("sleep"))
    project.start()
    runner = project.spawn(
        "run", "--jobs", 2, "--share-directory", env={"PATH": str(claude.parent)}
    )
    pid_in(project.root / "agent.pid")
    project.start("nodes: {a: {host: codex, edges: {done: complete}}}")
    project.write("agent.go", "")
    status, out, _ = finish(runner)
    assert (status, project.ending(1), "`codex` is not on PATH" in out) == (1, "done", True)


def test_an_agent_command_can_write_the_handoff_file_that_its_brief_names(project):
    project.start("nodes: {work: {edges: {done: complete}}}")
    file = project.root / ".os-sdlc/handoffs/1.md"
    settle = f"os-sdlc subagent-stop 1 --verdict done --file {file}"
    project.ok("run", "--agent-command", f"grep -q {file} && echo Long. > {file} && {settle}")
    assert (project.dispatch(1)["content"], file.parent.stat().st_mode & 0o077) == ("Long.\n", 0)
