"""Commands take `_` for `-`, wherever a command is recognised."""

from os_sdlc.cli.declaring import SECTIONS
from os_sdlc.hosts.claude.transcripts import find
from os_sdlc.ledger.bindings import Binding
from os_sdlc.system.shell import invocations
from tests.support.session import denial


def test_every_command_with_a_dash(project):
    names = [name for section in SECTIONS.values() for name in section if "-" in name]
    assert names
    assert {project.run(name.replace("-", "_"), "--help").status for name in names} == {0}


def test_a_whole_step_with_and_without_click(project):
    project.start()
    assert project.ok("next_step", "--limit", 1)["steps"] == project.ok("next_step")["steps"]
    project.ok("subagent_start", 1)
    project.ok("subagent_stop", 1, "--verdict", "done", "--content", "next_step")
    assert project.ok("implementation_status", 1)["dispatches"][0]["content"] == "next_step"


def test_hook_mode(project, session):
    session.launch(project.begin(), "a1")
    payload = session.payload("SubagentStop", agent_id="a1", last_assistant_message="Bye.")
    assert project.run("subagent_stop", stdin=payload).status == 0
    assert project.ending(1) == "stopped_without_settlement"
    assert project.run("subagent_start", stdin="not JSON").status == 1  # 2 would block the host


def test_hooks_bind_and_guard_by_either_spelling(project, session):
    mine, other = project.begin(), project.begin()
    assert session.bash("a1", f"os-sdlc subagent_start {mine}") is None
    refusal = session.bash("a1", f"cd x && os-sdlc --db l subagent_stop {other} --verdict done")
    assert f"Your dispatch is {mine}" in denial(refusal)
    assert invocations("os-sdlc next_step --db my_db") == [["next-step", "--db", "my_db"]]


def test_a_transcript_is_found_by_either_spelling(session):
    path = session.transcript("a1")
    path.parent.mkdir(parents=True)
    path.write_text('{"command": "os-sdlc subagent_start 7"}\n{"text": "# Dispatch 7: work"}\n')
    assert find(Binding(7, session_id=session.id), str(session.folder.parents[1]), 0) == (
        str(path),
        "a1",
    )
