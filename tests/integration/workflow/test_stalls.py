"""`idle_minutes`: an agent that shows no sign of life fails as `stalled`."""

import json
import os
import time
from datetime import UTC, datetime
from pathlib import Path

import pytest

from os_sdlc.system.logs import HEAD_BYTES
from tests.support import transcripts
from tests.support.commands import DONE, held, hold
from tests.support.programs import eventually, is_running, pid_in
from tests.support.project import finish

WATCHED = "nodes: {work: {idle_minutes: 5, deadline_minutes: 600, edges: {done: complete}}}"
IMPATIENT = WATCHED.replace("idle_minutes: 5", "idle_minutes: 0.025")  # a second and a half


@pytest.fixture
def working(project, session):
    """A subagent at work on dispatch 1."""
    session.launch(project.begin(WATCHED), "a1")
    session.write("a1", transcripts.prompt(1), transcripts.call())
    assert project.ending(1) == "running"


def touch(project, path):
    moment = time.time() + project.ahead.total_seconds()
    os.utime(path, (moment, moment))


def assert_stalls_in(project, minutes):
    project.advance(minutes=minutes, seconds=-30)
    assert project.ending(1) == "running"
    project.advance(seconds=60)
    assert project.ending(1) == "stalled"


def test_a_silent_subagent_stalls_and_what_it_hands_in_later_is_kept(
    each_database, project, working
):
    assert_stalls_in(project, 5)
    assert project.dispatch(1)["detail"] == "no sign of life for 5m"
    assert not project.stop(1)["accepted"]
    assert project.dispatch(1)["late_content"] == "Did it."


def test_it_is_off_unless_set(project, session):
    session.launch(project.begin(WATCHED.replace("idle_minutes: 5, ", "")), "a1")
    session.write("a1", transcripts.prompt(1), transcripts.call())
    project.advance(hours=9)
    assert project.ending(1) == "running"


def test_a_growing_transcript_is_a_sign_of_life(project, session, working):
    project.advance(minutes=4)
    touch(project, session.transcript("a1"))
    assert_stalls_in(project, 5)


@pytest.mark.parametrize(("parent", "minutes"), [("a1", 5), ("child", 5), ("stranger", 1)])
def test_only_its_own_subagents_show_that_it_lives(project, session, working, parent, minutes):
    for agent, its_parent in (("child", "a1"), ("busy", parent)):
        path = session.write(agent, transcripts.call())
        path.with_suffix(".meta.json").write_text(json.dumps({"parentAgentId": its_parent}))
    project.advance(minutes=4)
    touch(project, session.transcript("busy"))
    assert_stalls_in(project, minutes)


@pytest.mark.parametrize(("is_its_own", "minutes"), [(True, 5), (False, 1)])
def test_a_codex_subagent_of_the_next_day_counts(project, monkeypatch, is_its_own, minutes):
    own, child = (f"{digit * 8}-0000-0000-0000-{digit * 12}" for digit in "ab")

    def rollout(day, id, parent):
        path = Path.home() / f".codex/sessions/2030/01/{day}/rollout-x-{id}.jsonl"
        header = transcripts.header(id=id, parent_thread_id=parent)
        return transcripts.append(path, header, transcripts.event("task_started"))

    with monkeypatch.context() as patch:
        patch.setenv("CODEX_SESSION_ID", "root")
        patch.setenv("CODEX_THREAD_ID", own)
        project.ok("subagent-start", project.begin(WATCHED))
    rollout("01", own, "root")
    project.advance(minutes=4)
    touch(project, rollout("02", child, own if is_its_own else "root"))
    assert_stalls_in(project, minutes)


def test_an_agent_that_nobody_can_observe_never_stalls(project, session):
    project.ok("subagent-start", project.begin(WATCHED))
    session.launch(project.begin(WATCHED), "has-no-transcript")
    project.begin(WATCHED)
    project.advance(hours=9)
    assert [project.ending(id) for id in (1, 2, 3)] == ["running"] * 3


def test_another_machine_does_not_judge(project, session, postgres_server, monkeypatch):
    monkeypatch.setenv("OS_SDLC_DB", postgres_server.new_database())
    session.launch(project.begin(WATCHED), "a1")
    session.write("a1", transcripts.prompt(1), transcripts.call())
    project.advance(minutes=6)
    with monkeypatch.context() as patch:
        patch.setenv("OS_SDLC_MACHINE", "another")
        assert project.ending(1) == "running"
    assert project.ending(1) == "stalled"


def test_time_asleep_is_not_idle(each_database, machine, project, working):
    machine.sleep(hours=8)
    assert project.ending(1) == "running"
    assert_stalls_in(project, 5)


def test_time_at_a_permission_prompt_is_not_idle(project, session, working):
    session.fire("PermissionRequest", agent_id="a1", tool_name="Bash", tool_input={})
    project.advance(hours=1)
    assert project.dispatch(1)["activity"] == "needs_response"
    session.write("a1", transcripts.result("Allowed."), at=datetime.now(UTC) + project.ahead)
    eventually(lambda: project.dispatch(1)["activity"] == "working")
    assert_stalls_in(project, 5)


def test_time_in_a_queue_is_not_idle(project, working):
    project.sql("UPDATE dispatches SET activity = 'queued'")
    project.advance(hours=1)
    assert project.ending(1) == "running"
    now = datetime.now(UTC) + project.ahead
    project.sql("UPDATE dispatches SET activity = 'working', active_at = :now", now=now)
    assert_stalls_in(project, 5)


def test_a_gate_keeps_it_alive_and_so_does_one_that_has_just_ended(each_database, project, working):
    gate, _ = hold(project)
    project.advance(hours=1)
    assert project.ending(1) == "running"
    project.write("gate.go", "")
    finish(gate)
    project.sql("UPDATE gates SET ended_at = :now", now=datetime.now(UTC) + project.ahead)
    assert_stalls_in(project, 5)


def test_a_gate_that_is_known_to_be_anothers_does_not(project, working):
    thread = {"CODEX_SESSION_ID": "root", "CODEX_THREAD_ID": "another"}
    project.call("subagent-start", project.begin(), env=thread)
    hold(project, env=thread)
    assert_stalls_in(project, 5)
    project.write("gate.go", "")


def test_a_handoff_counts_though_the_transcript_lags(project, working):
    project.advance(minutes=6)
    assert project.stop(1)["accepted"]


def test_a_verdict_in_the_transcript_counts(project, session, working):
    session.write("a1", transcripts.assistant("Did it.\nverdict: done"))
    project.advance(minutes=6)
    assert project.ending(1) == "done"


def test_a_verdict_given_before_its_background_work_hung_is_kept(project, session, working):
    session.write("a1", transcripts.backgrounded("b1"), transcripts.assistant("Ok.\nverdict: done"))
    assert_stalls_in(project, 5)
    assert project.dispatch(1)["late_verdict"] == "done"


@pytest.mark.parametrize(
    ("spoil", "ending"),
    [
        (lambda log: None, "stalled"),
        (os.unlink, "done"),
        (lambda log: os.truncate(log, HEAD_BYTES), "done"),
    ],
    ids=["kept", "deleted", "full"],
)
def test_the_runner_stops_a_silent_agent_if_its_log_can_tell(project, spoil, ending):
    project.start(WATCHED)
    runner = project.spawn("run", "--agent-command", f"{held('agent')}; {DONE}")
    pid, logs = pid_in(project.root / "agent.pid"), project.root / ".os-sdlc/logs"
    eventually((logs / "dispatch-1.stderr.log").exists)
    spoil(logs / "dispatch-1.log")
    project.advance(minutes=6)
    if project.ending(1) == "running":
        project.write("agent.go", "")
    finish(runner)
    assert (project.ending(1), is_running(pid)) == (ending, False)


@pytest.mark.parametrize("log", ["dispatch-1.log", "dispatch-1.stderr.log"])
def test_output_on_either_stream_is_a_sign_of_life(project, log):
    project.start(WATCHED)
    runner = project.spawn("run", "--agent-command", held("agent"))
    eventually((project.root / ".os-sdlc/logs/dispatch-1.stderr.log").exists)
    project.advance(minutes=4)
    touch(project, project.root / ".os-sdlc/logs" / log)
    assert_stalls_in(project, 5)
    finish(runner)


def test_a_gate_of_the_runners_agent_counts_wherever_it_runs(project, tmp_path):
    project.start(WATCHED)
    agent = f"cd {tmp_path}; os-sdlc gate -- sh -c '{held('gate')}'; {DONE}"
    runner = project.spawn("run", "--agent-command", agent)
    pid_in(tmp_path / "gate.pid")
    project.advance(hours=1)
    assert project.ending(1) == "running"
    (tmp_path / "gate.go").touch()
    assert finish(runner).status == 0


@pytest.mark.parametrize(("says", "ending"), [("true", "stalled"), (DONE, "done")])
def test_the_runner_alone_ends_an_agent_that_hangs_and_keeps_its_verdict(project, says, ending):
    project.start(IMPATIENT)
    project.call("run", "--agent-command", f"{says}; {held('agent')}")
    assert project.ending(1) == ending
    assert not is_running(pid_in(project.root / "agent.pid"))
