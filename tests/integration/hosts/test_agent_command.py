"""An --agent-command that is typed in the main checkout, and runs in a worktree."""

import pytest

from tests.support.maps import SIMPLE

SCRIPT = "#!/bin/sh\ntouch ran\necho Did it.\necho 'verdict: done'\n"


@pytest.mark.parametrize(
    "command",
    [
        "./my\\ agent.sh",
        "'./my agent.sh' --fast | cat",
        'MOOD=good "./my agent.sh"',
        "sh -e 'my agent.sh'",
        "timeout 60 env A=b './my agent.sh'",
    ],
)
def test_an_uncommitted_script_runs_in_the_worktree(project, command):
    project.write("my agent.sh", SCRIPT).chmod(0o755)
    project.start(SIMPLE, "--worktree")
    project.ok("run", "--agent-command", command)
    assert list(project.root.rglob("ran")) == [project.root / ".os-sdlc/worktrees/1/ran"]


def test_a_file_that_the_command_writes_is_the_worktrees(project):
    notes = project.write("notes", "Mine.")
    project.start(SIMPLE, "--worktree")
    project.ok("run", "--agent-command", "tee notes; echo 'verdict: done'")
    assert notes.read_text() == "Mine."


@pytest.mark.parametrize("command", ["./missing.sh", "A=b bin/agent --fast", "./agent.sh"])
def test_a_program_that_cant_run_spends_no_dispatch(project, command):
    project.write("agent.sh", SCRIPT)
    project.start(SIMPLE, "--worktree")
    assert project.error("run", "--agent-command", command)["code"] == "bad_agent_command"
    assert project.history()["dispatches"] == []


@pytest.mark.parametrize(
    "start", ["f() { :; }; f", "if true; then :; fi", "{ :; }", "A=b", "2>&1 true", ": $HOME"]
)
def test_shell_syntax_is_not_taken_for_a_missing_program(project, start):
    project.start()
    project.ok("run", "--agent-command", f"{start}; echo Did it.; echo 'verdict: done'")
    assert project.ending(1) == "done"
