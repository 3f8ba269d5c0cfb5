"""subagent-start and subagent-stop."""

import os
import subprocess
import sys
from datetime import datetime

import pytest

from os_sdlc.system import inputs

pytestmark = pytest.mark.usefixtures("each_database")

ONE_EDGE = "nodes: {work: {edges: {done: complete}}}"
AWKWARD = '`rm -rf` "it\'s" $(date) \\n 🚀\r\n\ttabs :named %s %(x)s ' * 5000


def test_a_verdict_routes_and_the_reply_holds_the_next_step(project):
    reply = project.stop(project.begin(), "again")
    assert reply["accepted"] is True
    assert (reply["state"], reply["verdict"], reply["reason"]) == ("complete", "again", None)
    [step] = reply["next"]
    assert (step["action"], step["dispatch_id"], step["node"]) == ("dispatch", 2, "work")
    assert step["instruction"] == "Start a programmer subagent with this prompt."
    assert step["prompt"] == (
        "[os-sdlc dispatch 2]\nRun `os-sdlc subagent-start 2` and follow the brief that it prints."
    )
    assert project.steps() == [step]


def test_the_text_reply_says_to_relay_and_not_to_act(project):
    out = project.run("subagent-stop", project.begin(), "--verdict", "again", stdin="Half.").out
    assert "end your turn" in out
    assert "Do not carry it out" in out
    assert "[os-sdlc dispatch 2]" in out


@pytest.mark.parametrize("verdict", ["done", "error", "nonsense"])
def test_blank_content_fails_whatever_the_verdict_and_takes_the_error_edge(project, verdict):
    reply = project.stop(project.begin(), verdict, " \n\t")
    assert (reply["state"], reply["verdict"]) == ("failed", "error")
    assert reply["reason"] == "stopped_without_settlement"
    assert reply["detail"] == "agent stopped without running subagent-stop"
    assert [(step["action"], step["node"]) for step in reply["next"]] == [("await_human", "triage")]


def test_a_failure_with_no_error_edge_fails_the_task(project):
    reply = project.ok("subagent-stop", project.begin(ONE_EDGE))
    assert [step["action"] for step in reply["next"]] == ["failed"]
    assert project.history()["implementation_state"] == "failed"


def test_the_verdict_error_with_content_is_an_agent_error(project):
    project.stop(project.begin(), "ERROR", "The database is down.")
    dispatch = project.dispatch(1)
    assert (dispatch["reason"], dispatch["content"]) == ("agent_error", "The database is down.")


def test_verdicts_ignore_case_and_space_and_a_lone_one_may_be_left_out(project):
    assert project.stop(project.begin(), "  DoNe ")["verdict"] == "done"
    assert (
        project.ok("subagent-stop", project.begin(ONE_EDGE), stdin="Did it.")["verdict"] == "done"
    )


def test_a_misspelt_or_missing_verdict_settles_nothing_and_loses_nothing(project):
    id = project.begin()
    error = project.error("subagent-stop", id, "--verdict", "dnoe", "--content", "First.")
    assert error["code"] == "unknown_verdict"
    assert project.dispatch(id)["late_verdict"] == "dnoe"
    prose = "Not approved: done is what this is not."
    assert project.error("subagent-stop", id, "--content", prose)["code"] == "missing_verdict"
    assert (project.ending(id), project.dispatch(id)["late_content"]) == ("running", prose)
    assert [each["content"] for each in project.history()["events"] if each["content"]] == [
        "First.",
        prose,
    ]


def test_a_replay_changes_nothing(project):
    first = project.stop(project.begin(), "again")
    events = project.history()["events"]
    assert project.stop(1, "again") == {**first, "accepted": False}
    assert project.history()["events"] == events
    assert project.dispatch(1)["late_content"] is None


def test_a_late_settlement_is_kept_and_leaves_the_next_visit_alone(project):
    project.begin("nodes: {work: {edges: {done: complete, error: work}}}")
    project.advance(minutes=21)
    [step] = project.steps()
    assert (step["dispatch_id"], step["stop_first"]) == (2, [1])
    assert "First stop the agent of dispatch 1" in step["instruction"]
    assert "kept" in project.run("subagent-stop", 1, "--content", "Slow work.").out
    late = project.dispatch(1)
    assert (late["reason"], late["late_content"], late["late_verdict"]) == (
        "deadline_exceeded",
        "Slow work.",
        "done",
    )
    assert project.steps() == [step]


def test_a_late_settlement_fails_even_if_nobody_looked_earlier(project):
    id = project.begin()
    project.advance(minutes=21)
    reply = project.stop(id)
    assert (reply["accepted"], reply["reason"]) == (False, "deadline_exceeded")


@pytest.mark.parametrize("way", ["file", "stdin", "dash"])
def test_a_large_awkward_handoff_is_stored_unchanged(project, way):
    path = project.write("handoff.md", AWKWARD.encode())
    flags = {"file": ["--file", path], "stdin": [], "dash": ["--file", "-"]}[way]
    project.ok("subagent-stop", project.begin(), "--verdict", "done", *flags, stdin=AWKWARD)
    assert project.dispatch(1)["content"] == project.run("handoff", 1).out == AWKWARD


def test_a_nul_and_stray_bytes_are_stored_as_visible_text(project):
    project.ok("subagent-stop", project.begin(), "--verdict", "done", stdin=b"a\0b\xffc")
    assert project.dispatch(1)["content"] == "a␀b\\xffc"


@pytest.mark.parametrize(
    ("data", "code"),
    [
        (None, "unreadable_file"),
        ("hi".encode("utf-16"), "unreadable_file"),
        (b"x" * (8 << 20) + b"x", "too_large"),
    ],
    ids=["missing", "utf-16", "too large"],
)
def test_a_file_that_cant_be_taken_leaves_the_dispatch_pending(project, data, code):
    if data:
        project.write("h.md", data)
    assert (
        project.error("subagent-stop", project.begin(), "--verdict", "done", "--file", "h.md")[
            "code"
        ]
        == code
    )
    assert project.ending(1) == "running"


def test_a_file_with_only_a_byte_order_mark_is_blank(project):
    path = project.write("h.md", b"\xef\xbb\xbf\r\n")
    reply = project.ok("subagent-stop", project.begin(), "--verdict", "done", "--file", path)
    assert reply["reason"] == "stopped_without_settlement"


@pytest.mark.parametrize("said", [b"", b"Half of it"])
def test_a_silent_pipe_settles_nothing_and_what_it_said_is_kept(project, monkeypatch, said):
    id = project.begin()
    monkeypatch.setattr(inputs, "SILENCE_SECONDS", 0)
    reader, writer = os.pipe()
    os.write(writer, said)
    with open(reader, "rb") as silent, open(writer, "wb"):
        error = project.error("subagent-stop", id, "--verdict", "done", stdin=silent)
    assert (error["code"], project.ending(id)) == ("silent_stdin", "running")
    assert project.dispatch(id)["late_content"] == (said.decode() or None)


def test_file_dash_waits_for_its_pipe(project, monkeypatch):
    id = project.begin()
    monkeypatch.setattr(inputs, "SILENCE_SECONDS", 0)
    with subprocess.Popen(
        [sys.executable, "-c", "print('At last.', end='')"], stdout=subprocess.PIPE
    ) as slow:
        project.ok("subagent-stop", id, "--verdict", "done", "--file", "-", stdin=slow.stdout)
    assert project.dispatch(id)["content"] == "At last."


@pytest.mark.parametrize("node", ["ask: Well?", "run: 'true'"])
def test_an_agent_cant_settle_or_claim_a_question_or_a_command(project, node):
    id = project.begin(f"nodes:\n  x:\n    {node}\n    edges: {{pass: complete}}")
    assert (
        project.error("subagent-stop", id, "--verdict", "pass", "--content", "Fine.")["code"]
        == "wrong_kind"
    )
    assert project.error("subagent-stop", id)["code"] == "wrong_kind"
    assert project.error("subagent-start", id)["code"] == "wrong_kind"
    assert project.ending(id) == "running"


def test_the_first_claim_restarts_the_deadline_and_a_second_is_refused(project):
    id = project.begin()
    handed_out = datetime.fromisoformat(project.dispatch(id)["deadline_at"])
    project.advance(minutes=15)
    assert "# Dispatch 1: work" in project.ok("subagent-start", id)["brief"]
    claimed = project.dispatch(id)
    assert (datetime.fromisoformat(claimed["deadline_at"]) - handed_out).total_seconds() >= 900
    assert claimed["activity"] == "working"
    assert project.steps()[0]["action"] == "await_completion"
    error = project.error("subagent-start", id)
    assert error["code"] == "already_claimed"
    assert "os-sdlc brief 1" in error["remedy"]


def test_the_same_identity_may_claim_again_but_gains_no_time(project, monkeypatch):
    first = project.ok("subagent-start", project.begin(), "--agent-id", "a1")
    project.advance(minutes=5)
    assert project.ok("subagent-start", 1, "--agent-id", "a1") == first
    assert project.error("subagent-start", 1, "--agent-id", "a2")["code"] == "already_claimed"
    monkeypatch.setitem(os.environ, "CODEX_THREAD_ID", "t1")
    id = project.begin()
    assert project.ok("subagent-start", id) == project.ok("subagent-start", id)


def test_a_settled_dispatch_cant_be_claimed(project):
    project.stop(project.begin())
    assert project.error("subagent-start", 1)["remedy"].startswith("stop")


def test_brief_claims_nothing(project):
    assert "Add CSV export" in project.ok("brief", project.begin())["brief"]
    assert project.dispatch(1)["activity"] == "not_started"


@pytest.mark.parametrize("id", [99, 10**30])
def test_an_unknown_id_names_the_ledger(project, each_database, id):
    project.begin()
    name = "ledger.db" if each_database == "sqlite" else "postgresql://team@127.0.0.1"
    for command in ("subagent-stop", "brief", "cancel", "next-step", "implementation-status"):
        error = project.error(command, id)
        assert name in error["message"]
        assert project.paste(error["remedy"].partition(": ")[2]).status == 0
