"""What the runner's agent said reaches the ledger, whatever befalls the runner or the log."""

import json
import os
import signal
from pathlib import Path

import pytest

from os_sdlc.system.locks import is_held
from os_sdlc.text import MAX_TEXT_BYTES
from os_sdlc.workflow.sweep.deadlines import verdict_lock
from tests.support.commands import DONE, held
from tests.support.postgres import PASSWORD
from tests.support.programs import eventually, is_running, pid_in
from tests.support.project import finish

ONE_STEP = "nodes: {work: {edges: {done: complete}}}"
DELETE_FILES = (
    "until [ -e .os-sdlc/logs/dispatch-1.stderr.log ]; do sleep 0.01; done;"
    " rm -r .os-sdlc/logs .os-sdlc/state/locks"
)
WORDS = "Did it.\nverdict: done"
FINISHED = {
    "claude": [{"type": "result", "result": WORDS}],
    "codex": [
        {"type": "item.completed", "item": {"type": "agent_message", "text": WORDS}},
        {"type": "turn.completed"},
    ],
}


@pytest.fixture
def stand_in(project, tmp_path, monkeypatch):
    """A host that prints some events and then hangs, which a real one can't be made to do."""

    def install(host, events):
        (tmp_path / "events").write_text("".join(f"{json.dumps(each)}\n" for each in events))
        program = tmp_path / "bin" / host
        program.parent.mkdir()
        agent = f"cat {tmp_path}/events; {held('agent')}"
        program.write_text(f'#!/bin/sh\ncase "$*" in *json*) ;; *) exit ;; esac\n{agent}\n')
        program.chmod(0o755)
        monkeypatch.setenv("PATH", f"{program.parent}:{os.environ['PATH']}")

    return install


def await_verdict(project):
    [(lock,)] = project.sql("SELECT lock_path FROM dispatches WHERE id = 1")
    eventually(lambda: is_held(verdict_lock(lock)))


@pytest.mark.parametrize("log", ["deleted", "unwritable", "no folder"])
def test_a_handoff_needs_no_log(project, log):
    project.start(ONE_STEP)
    if log == "unwritable":
        (project.root / ".os-sdlc/logs/dispatch-1.log").mkdir(parents=True)
    if log == "no folder":
        project.write(".os-sdlc/logs", "a file in its place")
    project.ok("run", "--agent-command", f"{DONE}; rm -rf .os-sdlc/logs")
    assert project.dispatch(1)["content"] == "Did it."


def test_a_handoff_at_the_limit_is_whole(project):
    size = MAX_TEXT_BYTES - len("\nverdict: done")
    project.start(ONE_STEP)
    agent = f"head -c {size} /dev/zero | tr '\\0' x; printf '\\nverdict: done'"
    project.ok("run", "--agent-command", agent)
    assert project.sql("SELECT length(content) FROM dispatches") == [(size,)]


def test_words_outlive_a_killed_runner_and_its_log(project, each_database):
    project.start(ONE_STEP)
    dying = "trap \"echo 'verdict: done'; exit\" TERM"
    agent = f"{dying}; echo Did it.; {DELETE_FILES} && {held('agent')}"
    runner = project.spawn("run", "--agent-command", agent)
    pid_in(project.root / "agent.pid")
    runner.kill()
    eventually(lambda: project.ending(1) != "running")
    dispatch = project.dispatch(1)
    assert dispatch["detail"].endswith("its runner died")
    assert (dispatch["late_content"], dispatch["late_verdict"]) == ("Did it.", "done")


def runner_whose_agents_have_spoken(project, agents, *arguments):
    for _ in range(agents):
        project.start(ONE_STEP)
    agent = f"{DONE}; {held('agent$OS_SDLC_DISPATCH')}"
    runner = project.spawn(
        "run", "--jobs", agents, "--share-directory", "--agent-command", agent, *arguments
    )
    for id in range(1, agents + 1):
        pid_in(project.root / f"agent{id}.pid")
    return runner


def await_last_words(project, agents):
    ids = range(1, agents + 1)
    eventually(lambda: all(project.ending(id) != "running" for id in ids))
    kept = [each["content"] or each["late_content"] for each in map(project.dispatch, ids)]
    assert kept == ["Did it."] * agents


def test_words_outlive_a_runner_that_is_killed_in_an_outage(project, postgres_server, monkeypatch):
    url = postgres_server.new_database()
    monkeypatch.setenv("OS_SDLC_DB", url)
    name = url.rpartition("/")[2]
    runner = runner_whose_agents_have_spoken(project, 1)
    postgres_server.administer(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
    runner.kill()
    eventually(lambda: postgres_server.has_logged(f'"{name}" is not currently accepting'))
    postgres_server.administer(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")
    await_last_words(project, 1)


def test_a_killed_runners_agents_dont_use_up_the_servers_connections(
    project, postgres_server, monkeypatch
):
    url = postgres_server.new_database()
    monkeypatch.setenv("OS_SDLC_DB", url)
    # One would do, but the server takes a moment to count a connection as closed.
    role = f"frugal LOGIN PASSWORD '{PASSWORD}' CONNECTION LIMIT 5 IN ROLE team"
    postgres_server.administer(f"CREATE ROLE {role}")
    runner_whose_agents_have_spoken(project, 24, "--db", url.replace("team:", "frugal:")).kill()
    await_last_words(project, 24)
    assert not postgres_server.has_logged('too many connections for role "frugal"')


def test_a_host_that_is_killed_before_its_result_leaves_its_words(project, stand_in):
    stand_in("claude", [{"type": "assistant", "message": {"content": [{"text": WORDS}]}}])
    project.start(ONE_STEP)
    runner = project.spawn("run")
    os.kill(pid_in(project.root / "agent.pid"), signal.SIGKILL)
    assert (finish(runner).status, project.dispatch(1)["late_content"]) == (1, "Did it.")


@pytest.mark.parametrize(
    ("host", "then"),
    [("claude", "nothing"), ("claude", "kill -9"), ("codex", "Ctrl-C"), ("codex", "deadline")],
)
def test_a_host_that_finishes_and_hangs_is_ended_and_its_verdict_counts(
    project, stand_in, host, then
):
    stand_in(host, FINISHED[host])
    project.start(ONE_STEP)
    runner = project.spawn("run", "--host", host)
    agent = pid_in(project.root / "agent.pid")
    await_verdict(project)
    if then == "deadline":
        project.sql("UPDATE dispatches SET deadline_at = :now", now=now_in(project))
    elif then != "nothing":
        runner.send_signal(signal.SIGKILL if then == "kill -9" else signal.SIGINT)
    assert eventually(lambda: project.ending(1) != "running" and project.ending(1)) == "done"
    finish(runner)
    eventually(lambda: not is_running(agent))


def now_in(project):
    with project.ledger() as ledger:
        return ledger.now()


def suspended_runner(project, then):
    project.start(ONE_STEP)
    runner = project.spawn("run", "--agent-command", f"{held('agent')}; {then}")
    pid_in(project.root / "agent.pid")
    runner.send_signal(signal.SIGTSTP)
    os.waitpid(runner.pid, os.WUNTRACED)
    return runner


def test_a_suspended_runner_blocks_no_agent_and_a_verdict_in_time_counts(project):
    runner = suspended_runner(project, f"yes | head -c 1000000; {DONE}")
    project.write("agent.go", "")
    await_verdict(project)
    project.advance(days=1)
    assert eventually(lambda: project.ending(1) != "running" and project.ending(1)) == "done"
    runner.send_signal(signal.SIGCONT)
    assert finish(runner).status == 0


def test_a_verdict_after_the_deadline_is_only_kept_though_nobody_had_looked(project):
    runner = suspended_runner(project, DONE)
    project.expire(1)
    project.write("agent.go", "")
    await_verdict(project)
    runner.send_signal(signal.SIGCONT)
    finish(runner)
    assert (project.ending(1), project.dispatch(1)["late_verdict"]) == ("deadline_exceeded", "done")
    assert {each.name for each in Path(".os-sdlc/state/locks").iterdir()} == {"runners"}
