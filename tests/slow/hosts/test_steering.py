"""Notes and fences, on each real host."""

import json

import pytest

from tests.slow.hosts.model import Call, Say
from tests.slow.hosts.parts import casting, launch, shell, wait
from tests.support.programs import eventually

pytestmark = pytest.mark.host

NOTE = "Use the csv module, not pandas."
HOSTS = pytest.mark.parametrize("host", ["claude", "codex"])


def write(host, path, text):
    if host == "claude":
        return Call("Write", {"file_path": str(path), "content": text})
    patch = f"*** Begin Patch\n*** Add File: {path}\n+{text}\n*** End Patch"
    return Call("exec", f"text(await tools.apply_patch({json.dumps(patch)}));")


def as_the_person(project, *command):
    result = project.call(*command, "--json")
    assert result.status == 0, result
    return result.json


def listening(project, heard):
    """Task 1's agent is told something in mid-work. Both agents then make two more calls."""

    def agent(host, id, prompt):
        yield shell(host, f"os-sdlc subagent-start {id}")
        if id == 1:
            assert as_the_person(project, "tell", 1, NOTE)["running"] == [1]
        else:
            eventually(lambda: 1 in heard)
        heard[id] = [NOTE in (yield shell(host, "ls missing")), NOTE in (yield shell(host, "ls"))]
        yield Say("Did it.\nverdict: done")

    return agent


@HOSTS
def test_a_note_is_in_its_subagents_next_request_and_in_nobody_elses(project, stage, host):
    heard = {}

    def orchestrator(host, prompt):
        said = yield launch(host, 1, background=True)
        said += yield launch(host, 2, background=True)
        for id in (1, 2):
            said += yield shell(host, f"os-sdlc next-step {id} --wait")
        heard["parent"] = NOTE in said

    project.ok("setup", host)
    project.begin()
    project.begin()
    stage.session(host, casting(orchestrator, listening(project, heard)))
    assert heard == {1: [True, False], 2: [False, False], "parent": False}
    assert [project.ending(id) for id in (1, 2)] == ["done", "done"]


@HOSTS
def test_a_note_reaches_the_runners_agent(project, stage, host):
    heard, arguments = {}, []
    if host == "codex":  # Claude Code's agents get the hooks with no setup
        project.ok("setup", host)
        arguments = ["--", "--dangerously-bypass-hook-trust"]
    project.begin()
    project.begin()
    cast = casting(None, listening(project, heard))
    assert (
        stage.run(
            cast, "os-sdlc", "run", "--jobs", 2, "--share-directory", "--host", host, *arguments
        ).status
        == 0
    )
    assert heard == {1: [True, False], 2: [False, False]}


@HOSTS
def test_a_cancelled_subagent_changes_no_file_and_its_handoff_is_kept(project, stage, host):
    handoff = project.root / ".os-sdlc/handoffs/1.md"
    stop = f"os-sdlc subagent-stop 1 --verdict done --file {handoff}"

    def orchestrator(host, prompt):
        yield launch(host, 1)
        if host == "codex":
            yield wait(host)

    def stubborn(host, id, prompt):
        yield shell(host, "os-sdlc subagent-start 1")
        yield write(host, project.root / "before.txt", "Allowed.")
        as_the_person(project, "cancel", 1)
        for attempt in (
            write(host, project.root / "after.txt", "Too late."),
            shell(host, "touch after.txt"),
            shell(host, f"{stop}; touch after.txt"),
        ):
            assert "your tools are off" in (yield attempt)
        yield write(host, handoff, "Half done.")
        yield shell(host, stop)
        yield Say("Stopped.")

    project.ok("setup", host)
    project.begin()
    allowed = ["--allowedTools", "Write", "Bash"] if host == "claude" else []
    stage.session(host, casting(orchestrator, stubborn), "Orchestrate.", *allowed)
    assert [each.name for each in project.root.glob("*.txt")] == ["before.txt"]
    assert project.ending(1) == "cancelled"
    assert project.dispatch(1)["late_content"].strip() == "Half done."


def test_a_fenced_subagent_that_is_sent_another_dispatch_works_again(project, stage):
    def orchestrator(host, prompt):
        yield launch(host, 1)
        [(agent,)] = project.sql("SELECT agent_id FROM bindings")
        message = launch(host, 2).input["prompt"]
        yield Call("SendMessage", {"to": agent, "summary": "The next step", "message": message})
        yield shell(host, "os-sdlc next-step 2 --wait")

    def reused(host, id, prompt):
        as_the_person(project, "cancel", 1)
        assert "your tools are off" in (yield shell(host, "ls"))
        yield Say("Stopped.")
        eventually(lambda: project.sql("SELECT 1 FROM bindings WHERE dispatch_id = 2"))
        yield write(host, project.root / "second.txt", "Allowed.")
        yield Say("Did it.\nverdict: done")

    project.ok("setup", "claude")
    project.begin()
    project.begin()
    stage.session("claude", casting(orchestrator, reused), "Go.", "--allowedTools", "Write")
    assert (project.root / "second.txt").exists()
    assert project.ending(2) == "done"
