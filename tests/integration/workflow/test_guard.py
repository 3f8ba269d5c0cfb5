"""The stop guard."""

import json

import pytest

from tests.support import transcripts as t
from tests.support.commands import gate_states, hold
from tests.support.programs import eventually
from tests.support.session import shell_task

GATE = [shell_task("b1", "os-sdlc gate -- make test")]


@pytest.fixture
def owner(project, session):
    """Dispatch 1's agent a1 started the task b1; dispatch 2's agent a2 was only told of it."""
    session.launch(project.begin(), "a1")
    session.launch(project.begin(), "a2")
    session.write("a1", t.backgrounded("b1"))
    session.write("a2", t.backgrounded("b12"), t.notified("b1"))
    return session


def test_the_owner_is_refused_and_stays_pending_while_another_passes(project, owner):
    events = project.history()["events"]
    refusal = owner.stop("a1", "Fine.\nverdict: done", GATE)
    assert refusal["decision"] == "block"
    assert (
        "`os-sdlc gate -- make test`: block on it with `os-sdlc gate --wait`" in refusal["reason"]
    )
    assert (project.ending(1), project.history()["events"]) == ("running", events)
    assert owner.stop("a2", tasks=GATE) is None


@pytest.mark.parametrize(
    ("command", "refused"),
    [
        ("/opt/bin/os-sdlc gate --dispatch 3", True),
        ("uv run os-sdlc-runner gate -- x", True),
        ("cd x&&FOO=1 python3 -m os_sdlc --db y gate -- x | tee log", True),
        ("bash -lc 'timeout 9 os-sdlc gate -- x'", True),
        ("true\n(os-sdlc \\\n gate -- sh -c 'cut off by the host", True),
        ("# let's run it\nuvx os-sdlc@latest gate -- x", True),
        ("npm run dev", False),
        ("npm run dev # os-sdlc gate", False),
        ("os-sdlc gate --help; npm run dev", False),
        ("echo os-sdlc gate; sleep 9", False),
        ("watch grep 'os-sdlc gate' log", False),
        ("os-sdlc next-step --wait", False),
        ("os-sdlc gateway", False),
        ("cat <<EOF\nos-sdlc gate -- x\nEOF", False),
    ],
)
def test_a_gate_is_known_by_any_spelling_and_nothing_else_is(owner, command, refused):
    assert bool(owner.stop("a1", tasks=[shell_task("b1", command)])) == refused


def test_with_no_transcript_every_running_gate_counts(owner):
    assert owner.stop("stranger", tasks=GATE)["decision"] == "block"
    assert owner.stop("stranger", tasks=[{**GATE[0], "status": "completed"}]) is None


def test_the_main_agent_is_judged_by_its_own_transcript(owner):
    owner.write(None, t.user("Go."))
    assert owner.stop(None, tasks=GATE) is None
    owner.write(None, t.result("It was moved to the background (ID: b1)."))
    assert owner.stop(None, tasks=GATE)["decision"] == "block"


def test_with_no_ledger_every_stop_passes(session):
    assert session.stop("a1", tasks=GATE) is None


def test_a_payload_without_background_tasks_is_handled_and_then_complained_of(project, owner):
    result = project.run("hook", "claude", stdin=owner.payload("SubagentStop", agent_id="a1"))
    assert (result.status, result.out, project.ending(1)) == (1, "", "stopped_without_settlement")
    assert "upgrade Claude Code" in result.err


def test_a_refusal_that_the_host_overrides_is_never_a_pass(project, owner):
    owner.stop("a1", "Fine.\nverdict: done", GATE)
    owner.notify("a1", result="Fine.\nverdict: done")
    assert (project.ending(1), project.dispatch(1)["late_content"]) == (
        "stopped_without_settlement",
        "Fine.",
    )


def test_a_gate_inside_a_recipe_counts_until_it_dies(project, owner, tmp_path):
    (tmp_path / "tasks").mkdir()
    with (tmp_path / "tasks/b1.output").open("w") as output:
        gate, _ = hold(project, env={"CLAUDECODE": "1"}, stdout=output, start_new_session=True)
    assert (
        "os-sdlc gate --wait 1" in owner.stop("a1", tasks=[shell_task("b1", "make test")])["reason"]
    )
    gate.kill()
    eventually(lambda: not gate_states(project))
    assert owner.stop("a1", "It died.\nverdict: again", GATE) is None
    assert project.ending(1) == "again"


def test_codex_is_refused_eight_times_at_most_and_never_passes(project, monkeypatch):
    def stop(thread):
        payload = {"hook_event_name": "SubagentStop", "session_id": "s", "agent_id": thread}
        payload["last_assistant_message"] = "Fine.\nverdict: done"
        return project.run("hook", "codex", stdin=json.dumps(payload)).out

    monkeypatch.setenv("CODEX_THREAD_ID", "mine")
    project.ok("subagent-start", project.begin())
    hold(project)
    assert stop("anothers") == ""
    assert [bool(stop("mine")) for _ in range(9)] == [True] * 8 + [False]
    assert "its gate was still running" in project.dispatch(1)["detail"]
