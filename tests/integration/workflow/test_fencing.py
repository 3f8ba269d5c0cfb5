"""A reaped or cancelled agent may only hand in what it has. Other agents' hooks stay cheap."""

import os
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from os_sdlc.ledger.location import KEPT_SECONDS
from os_sdlc.system.locks import Lock
from tests.support import transcripts
from tests.support.programs import EXECUTABLE
from tests.support.session import denial, shell_task

STOP = "os-sdlc subagent-stop 1 --verdict done"
FILE = ".os-sdlc/handoffs/1.md"
HANDS_IN = [
    f"{STOP} <<'END'\nIt's `half` done; $(really) > x\n END\nEND\n",
    f"{STOP} --file {FILE} 2>&1",
    f"{STOP} < {FILE}",
    f"{STOP} --content 'It'\\''s a; b\n&& c'",
    '/opt/bin/os-sdlc subagent_stop 1 --content "Say \\"half\\"."',
    f"cat > {FILE} <<'END'\n{{}}\nEND",
]
DOES_MORE = [
    *(f"{STOP} --content x{more}" for more in ("; touch y", " && touch y", "\ntouch y", " &")),
    *(f"{STOP} --content {more}" for more in ("$(touch y)", '"`touch y`"', "x > y", "x 2>&1y")),
    f"{STOP} <<END\n$(touch y)\nEND",
    f"{STOP} <<'END'\nDone.\nEND\ntouch y\nEND",
    f"{STOP} <<'END' | tee y\nDone.\nEND",
    f"{STOP} < <(touch y)",
    f"touch y | {STOP}",
    "cat > y <<'END'\nx\nEND",
    f"cat > {FILE}/../../../y",
    "os-sdlc subagent-stop 2 --content x",
    "os-sdlc subagent-start 2",
    "os-sdlc gate -- touch y",
    "",
]


@pytest.fixture
def cancelled(project, session):
    session.launch(project.begin(), "a1")
    project.ok("cancel", 1)


def markers(project):
    return sorted((project.root / ".os-sdlc/state/agents").glob("*"))


def test_only_the_cancelled_agent_is_fenced_and_its_handoff_is_kept(
    each_database, project, session
):
    session.launch(project.begin(), "a1")
    session.launch(project.begin(), "a2")
    assert session.before_tool("a1", file_path="export.py") is None
    project.ok("cancel", 1)
    output = session.before_tool("a1", file_path="export.py")
    assert "dispatch 1 has ended (cancelled)" in denial(output)
    assert f"{STOP} <<'" in denial(output)
    assert list(output) == ["hookSpecificOutput"]  # `continue: false` would void it on Codex
    assert [session.before_tool(each) for each in ("a2", "stranger", None)] == [None] * 3
    assert session.stop("a1", "Half done.\nverdict: done") is None
    assert project.dispatch(1)["late_content"] == "Half done."
    assert denial(session.before_tool("a1"))  # if it is woken again


def test_an_overdue_agent_is_fenced_though_nobody_has_swept(project, session):
    session.launch(project.begin(), "a1")
    project.advance(days=1)
    assert "(deadline_exceeded)" in denial(session.before_tool("a1"))


def test_an_agent_that_is_cancelled_before_its_first_call_is_fenced(project, session):
    assert session.agent_tool("PreToolUse", project.begin()) is None
    project.ok("cancel", 1)
    session.fire("SubagentStart", agent_id="a1")
    session.write("a1", transcripts.user("[os-sdlc dispatch 1]\nGo."))
    assert "(cancelled)" in denial(session.before_tool("a1"))


def test_a_fenced_agent_may_only_hand_in(project, session, cancelled):
    assert [each for each in HANDS_IN if session.bash("a1", each)] == []
    assert [each for each in DOES_MORE if not session.bash("a1", each)] == []
    for tool in ("Read", "Write", "Edit"):
        assert session.before_tool("a1", tool, file_path=f"{project.root}/{FILE}") is None
        assert denial(session.before_tool("a1", tool, file_path=".os-sdlc/handoffs/2.md"))
    assert session.before_tool("a1", "SubagentHandback") is None
    assert denial(session.before_tool("a1", "Agent", prompt="Edit it for me."))


@pytest.mark.parametrize(
    ("rest", "allowed"),
    [("+*** Add File: y", True), ("*** Add File: y\n+x", False), (" *** Move to: y", False)],
)
def test_a_fenced_agents_patch_may_touch_only_its_handoff(
    project, session, cancelled, rest, allowed
):
    patch = {"command": f"*** Begin Patch\n*** Update File: {FILE}\n{rest}\n*** End Patch"}
    payload = session.payload(
        "PreToolUse", agent_id="a1", tool_name="apply_patch", tool_input=patch
    )
    result = project.run("hook", "codex", stdin=payload)
    assert (result.status, not result.out) == (0, allowed)


def test_a_fenced_agent_is_not_made_to_wait_for_its_gate(project, session):
    session.launch(project.begin(), "a1")
    gate = [shell_task("b1", "os-sdlc gate -- make test")]
    assert session.stop("a1", tasks=gate)["decision"] == "block"
    project.ok("cancel", 1)
    assert session.stop("a1", tasks=gate) is None


def test_the_runners_agent_is_fenced_with_its_subagents_but_not_a_person_in_its_session(
    project, session, monkeypatch
):
    project.begin()
    with closing(Lock(project.root / ".os-sdlc/state")) as lock:
        project.sql("UPDATE dispatches SET lock_path = :path", path=lock.path)
        session.fire("UserPromptSubmit", prompt="[os-sdlc dispatch 1]\nGo.")
        project.ok("cancel", 1)
    assert markers(project) == []
    assert session.before_tool(None) is None
    monkeypatch.setenv("OS_SDLC_DISPATCH", "1")
    assert all("(cancelled)" in denial(session.before_tool(each)) for each in (None, "helper"))


def test_a_persons_own_session_is_never_fenced(project, session):
    session.bash(None, f"os-sdlc subagent-start {project.begin()}")
    assert markers(project)
    project.ok("cancel", 1)
    assert session.before_tool(None, file_path="export.py") is None
    assert markers(project) == []


@pytest.mark.parametrize(("first", "second"), [(1, 2), (2, 1)])
def test_an_agent_that_is_given_another_dispatch_works_again(project, session, first, second):
    project.begin()
    project.begin()
    session.write("a1", transcripts.user(f"[os-sdlc dispatch {first}]\nGo."))
    session.launch(first, "a1")
    project.ok("cancel", first)
    assert denial(session.before_tool("a1"))
    session.fire(
        "PostToolUse",
        tool_name="SendMessage",
        tool_input={"to": "a1", "message": f"[os-sdlc dispatch {second}]\nGo."},
        tool_response={"resumedAgentId": "a1"},
    )
    assert session.bash("a1", f"os-sdlc subagent-start {second}") is None
    assert session.before_tool("a1") is None
    session.stop("a1", "Did it.\nverdict: done")
    assert project.ending(second) == "done"
    assert session.before_tool("a1") is None


@pytest.mark.parametrize("each_database", ["postgres"], indirect=True)
def test_a_cancel_on_another_machine_fences_the_agent_here(
    each_database, project, session, tmp_path
):
    session.launch(project.begin(), "a1")
    elsewhere = {"cwd": tmp_path / "home", "env": {"OS_SDLC_MACHINE": "another"}}
    assert project.call("cancel", 1, **elsewhere).status == 0
    assert "(cancelled)" in denial(session.before_tool("a1"))


def test_markers_go_when_their_agents_end_or_have_long_been_silent(project, session, cancelled):
    [fenced] = markers(project)
    session.agent_tool("PreToolUse", project.begin())
    session.fire("SubagentStart", agent_id="stranger")  # it may be that launch's agent
    session.after_tool("stranger")
    session.launch(project.begin(), "a3")
    project.stop(3)
    assert markers(project) == [fenced]
    os.utime(fenced, (0, fenced.stat().st_mtime - KEPT_SECONDS - 1))
    session.launch(project.begin(), "a4")
    assert [each.name for each in markers(project)] == ["agent-a4"]


@pytest.mark.parametrize("host", ["claude", "codex"])
@pytest.mark.parametrize("event", ["PreToolUse", "PostToolUse"])
def test_another_agents_tool_call_opens_no_ledger_and_loads_little(project, session, host, event):
    session.launch(project.begin(), "a1")
    given = {"command": "ls .os-sdlc/worktrees"}
    with closing(sqlite3.connect(project.root / ".os-sdlc/ledger.db")) as locked:
        locked.execute("BEGIN EXCLUSIVE")
        done = subprocess.run(
            [sys.executable, "-X", "importtime", EXECUTABLE, "hook", host],
            input=session.payload(event, agent_id="a2", tool_name="Bash", tool_input=given),
            capture_output=True,
            text=True,
        )
    assert (done.returncode, done.stdout) == (0, "")
    loaded = {line.rpartition(" ")[2] for line in done.stderr.splitlines()}
    assert "os_sdlc.ledger.location" in loaded
    assert "sqlite3" not in loaded
    assert (project.root / f".os-sdlc/hooks/{host}.{event}").exists()  # for `doctor`
