"""Learning from transcripts what no hook told."""

import os
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from os_sdlc.hosts.claude import transcripts as claude
from os_sdlc.hosts.codex import transcripts as codex
from os_sdlc.ledger.bindings import Binding
from tests.support import transcripts as t
from tests.support.session import Session

UNSETTLED = "stopped_without_settlement"
WAITING = t.assistant("Waiting.\nverdict: done")
THREAD = "01234567-89ab-7cde-8123-456789abcdef"


@pytest.fixture
def transcript(project, tmp_path):
    path = t.append(tmp_path / "agent.jsonl", t.prompt(project.begin()))
    project.ok("subagent-start", 1, "--transcript", path)
    return path


def after_two_looks(project, id=1):
    project.rows()
    project.advance(seconds=5)
    return project.ending(id)


def test_an_ended_turn_settles_only_once_the_file_is_quiet(project, each_database, transcript):
    t.append(transcript, t.assistant("Bye."))
    assert project.ending(1) == "running"
    project.advance(seconds=5)
    t.append(transcript, {"type": "attachment"})
    assert project.ending(1) == "running"
    project.advance(seconds=5)
    dispatch = project.dispatch(1)
    assert (dispatch["reason"], dispatch["late_content"], dispatch["settled_by"]) == (
        UNSETTLED,
        "Bye.",
        "reconciler",
    )


@pytest.mark.parametrize(
    ("record", "detail", "cause"),
    [
        (t.assistant("API Error: 529", isApiErrorMessage=True), "529", "api_error"),
        (t.assistant("Later.", isApiErrorMessage=True, error="rate_limit"), "Later", "usage_limit"),
        (t.assistant("You've hit your usage limit."), "subagent-stop", None),
        (t.user("[Request interrupted by user]"), "interrupted", None),
    ],
)
def test_a_file_untouched_for_a_minute_needs_one_look(project, transcript, record, detail, cause):
    t.append(transcript, record)
    project.advance(seconds=61)
    failed = project.dispatch(1)
    assert (detail in failed["detail"], failed["cause"]) == (True, cause)


def test_a_turn_limit_shows_in_the_file_beside_the_transcript(project, transcript):
    details = transcript.with_suffix(".meta.json")
    details.write_text('{"finished": true}')
    os.utime(details, (0, 0))  # as when a finished agent has been woken again
    t.append(transcript, t.call(), t.result("ok"))
    assert after_two_looks(project) == "running"
    os.utime(details, (0, transcript.stat().st_mtime + 1))
    assert after_two_looks(project) == UNSETTLED


@pytest.mark.parametrize(
    "records",
    [
        [],
        [t.call()],
        [t.backgrounded("b1"), WAITING],
        [t.result("Command was manually backgrounded by user with ID: b1"), WAITING],
        [
            t.result("Monitor started (task b1, expires)"),
            t.user("<task-id>b1</task-id><event>x"),
            WAITING,
        ],
    ],
    ids=["thinking", "in a tool", "on its own background work", "after Ctrl+B", "on a monitor"],
)
def test_a_busy_agent_is_left_until_its_deadline(project, transcript, records):
    t.append(transcript, *records)
    project.advance(minutes=19)
    assert after_two_looks(project) == "running"
    project.advance(minutes=2)
    assert project.ending(1) == "deadline_exceeded"
    assert project.dispatch(1)["late_content"] == ("Waiting." if WAITING in records else None)


def test_a_turn_that_ended_before_the_dispatch_began_settles_nothing(project, transcript):
    t.append(
        transcript, t.assistant("Old.\nverdict: done"), at=datetime.now(UTC) - timedelta(hours=1)
    )
    project.advance(minutes=2)
    assert after_two_looks(project) == "running"


def test_a_verdict_before_the_deadline_counts_however_late_anyone_looks(project, transcript):
    t.append(transcript, t.assistant("Did it.\nverdict: done"))
    project.advance(days=2)
    assert (project.ending(1), project.dispatch(1)["content"]) == ("done", "Did it.")


def test_the_reaper_waits_for_the_quiet_rule(project, transcript):
    t.append(transcript, t.assistant("Did it.\nverdict: done"))
    project.advance(minutes=21)
    os.utime(transcript, (0, (datetime.now(UTC) + project.ahead).timestamp()))
    assert project.ending(1) == "running"
    assert after_two_looks(project) == "done"


def test_a_verdict_after_the_deadline_is_only_kept(project, transcript):
    t.append(
        transcript,
        t.assistant("Late.\nverdict: done"),
        at=datetime.now(UTC) + timedelta(minutes=25),
    )
    project.advance(minutes=30)
    dispatch = project.dispatch(1)
    assert (dispatch["reason"], dispatch["late_content"], dispatch["late_verdict"]) == (
        "deadline_exceeded",
        "Late.",
        "done",
    )


def test_a_stranded_permission_prompt_is_cleared_on_the_second_look(project, session):
    session.launch(project.begin(), "a1")
    session.write("a1", t.call())
    session.fire("PermissionRequest", agent_id="a1")
    assert [project.rows()[0]["activity"] for _ in range(3)] == ["needs_response"] * 3
    session.write("a1", t.result("ok"))
    assert [project.rows()[0]["activity"] for _ in range(2)] == ["needs_response", "working"]


def test_status_shows_when_the_agent_was_last_heard(project, transcript):
    project.advance(minutes=10)
    os.utime(transcript, (0, (datetime.now(UTC) + timedelta(minutes=6, seconds=30)).timestamp()))
    assert "running, heard 3m ago" in project.run("status").out


def claims(session, agent, answer):
    session.write(agent, t.prompt(1), t.call(command="os-sdlc subagent-start 1"), t.result(answer))


def test_with_no_hooks_the_agent_that_got_the_claim_is_found(project, session, monkeypatch):
    monkeypatch.setenv("CLAUDE_CODE_SESSION_ID", session.id)
    brief = project.ok("subagent-start", project.begin())["brief"]
    claims(session, "refused", "error: dispatch 1 already has a worker")
    session.write("refused", t.assistant("Stopping."))
    session.write(None, t.call(command="os-sdlc brief 1"), t.result(brief), t.assistant("Waiting."))
    assert after_two_looks(project) == "running"
    claims(session, "worker", brief)
    project.advance(seconds=9)
    assert after_two_looks(project) == "running"
    session.write("worker", t.assistant("Bye."))
    assert after_two_looks(project) == UNSETTLED


def test_a_transcript_that_clear_moved_is_found_again(project, session):
    session.launch(project.begin(), "a1")
    os.utime(session.write("a1", t.call()), (0, 0))
    Session(project, "after-clear").write("a1", t.assistant("Bye."))
    project.advance(seconds=61)
    assert project.ending(1) == UNSETTLED


@pytest.mark.parametrize("folder", ["sessions/2026/12/25", "archived_sessions"])
def test_a_rollout_is_found_by_thread_id_and_misses_back_off(project, monkeypatch, folder):
    searches = []
    find = codex.find
    monkeypatch.setattr(codex, "find", lambda *given: searches.append(given) or find(*given))
    monkeypatch.setenv("CODEX_THREAD_ID", THREAD)
    project.ok("subagent-start", project.begin())
    for _ in range(60):
        project.advance(seconds=1)
        project.rows()
    assert 4 < len(searches) < 9
    rollout = Path.home() / ".codex" / folder / f"rollout-2026-12-25T10-00-00-{THREAD}.jsonl"
    t.append(rollout, t.event("task_started"))
    project.advance(seconds=61)
    project.rows()
    searches.clear()
    t.append(rollout, t.event("task_complete", last_agent_message="Did it.\nverdict: done"))
    assert (project.ending(1), searches) == ("done", [])


def test_an_id_is_never_a_pattern(tmp_path):
    t.append(tmp_path / f"sessions/1/2/3/rollout-x-{THREAD}.jsonl")
    t.append(tmp_path / "projects/p/s/subagents/agent-a1.jsonl")
    assert codex.find(Binding(1, agent_id=THREAD), str(tmp_path), 0)
    assert codex.find(Binding(1, agent_id="*"), str(tmp_path), 0) is None
    assert claude.find(Binding(1, agent_id="*"), str(tmp_path), 0) is None


@pytest.mark.parametrize("key", ["idle_minutes", "deadline_minutes"])
def test_an_agents_command_fails_no_agent_whose_transcript_it_did_not_read(project, tmp_path, key):
    for id in range(1, 19):
        map = f"nodes: {{a: {{{key}: {5 if id == 17 else 600}, edges: {{done: complete}}}}}}"
        path = t.append(tmp_path / f"{id}.jsonl", t.prompt(project.begin(map)))
        project.ok("subagent-start", id, "--transcript", path)
    t.append(tmp_path / "17.jsonl", t.assistant("Did it.\nverdict: done"))
    project.advance(minutes=6)
    project.ok("subagent-start", project.begin())
    assert project.ending(17) == "done"
    assert project.error("subagent-stop", 10**20, "--content", "x")["code"] == "unknown_dispatch"
