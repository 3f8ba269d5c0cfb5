"""Each way that a real host's subagent can end, or only seem to."""

import json
import re

import pytest

from os_sdlc.hosts.claude import transcripts
from tests.slow.hosts.model import Call, Fail, Say
from tests.slow.hosts.parts import casting, launch, settle, shell, wait
from tests.slow.hosts.stage import edit_hooks
from tests.support.maps import SIMPLE
from tests.support.programs import eventually
from tests.support.project import finish

pytestmark = pytest.mark.host

RESCUED = """
nodes:
  work: {agent: programmer, edges: {done: complete, error: rescue}}
  rescue: {edges: {done: complete}}
"""
# It runs until the test lets it go.
HELD = "sh hold.sh"


@pytest.fixture(autouse=True)
def hold(project):
    project.write("hold.sh", "touch held; while [ ! -e go ]; do sleep 0.1; done; echo finished")
    allowed = ["Bash(sh hold.sh)", "Bash(os-sdlc gate:*)", "Bash(make test)"]
    project.write(".claude/settings.local.json", json.dumps({"permissions": {"allow": allowed}}))


def state_of(project, id=1):
    """Read with no sweep, and with nothing that another thread could disturb."""
    return project.sql("SELECT coalesce(reason, state) FROM dispatches WHERE id = :id", id=id)[0][0]


def forgets(host, id, prompt):
    yield shell(host, f"os-sdlc subagent-start {id}")
    yield Say("I think that went well.")


def breaks(host, id, prompt):
    while True:
        yield Fail(429)


def dawdles(host, id, prompt):
    while True:
        yield shell(host, "os-sdlc status")


def hangs(host, id, prompt):
    yield shell(host, HELD)


@pytest.mark.parametrize(
    ("host", "agent", "background", "cause"),
    [
        *[("claude", forgets, each, "subagent-stop") for each in (False, True)],
        *[("claude", breaks, each, "429") for each in (False, True)],
        *[("claude", dawdles, each, "turn limit") for each in (False, True)],
        ("claude", hangs, True, "killed"),
        ("codex", forgets, True, "subagent-stop"),
        ("codex", breaks, True, "429"),
        ("codex", hangs, True, "interrupted"),
    ],
)
def test_an_unsettled_end_fails_its_own_dispatch_and_is_relayed(
    project, stage, host, agent, background, cause
):
    told, waited_for = [], []

    def in_its_turn(host, id, prompt):
        # Codex's `wait_agent` doesn't return for an end that the parent has already heard of.
        eventually(lambda: waited_for or host == "claude" or agent is hangs)
        yield from agent(host, id, prompt)

    def orchestrator(host, prompt):
        heard = yield launch(
            host, 1, "hasty" if agent is dawdles else "programmer", background=background
        )
        if agent is hangs:
            eventually((project.root / "held").exists)
            if host == "claude":
                heard = yield Call("TaskStop", {"task_id": re.search(r"agentId: (\w+)", heard)[1]})
            else:
                heard = yield Call("interrupt_agent", {"target": "dispatch_1"})
        elif background and "os-sdlc: " not in heard:
            waited_for.append(1)
            heard = yield wait(host)
        told.append(heard)

    project.write(
        ".claude/agents/hasty.md", "---\nname: hasty\ndescription: x\nmaxTurns: 2\n---\nx"
    )
    project.ok("setup", host)
    project.begin(RESCUED)
    project.ok("subagent-start", project.begin(RESCUED))
    stage.session(host, casting(orchestrator, in_its_turn))
    failed = project.dispatch(1)
    assert (failed["reason"], failed["settled_by"]) == ("stopped_without_settlement", "hook")
    assert cause in failed["detail"]
    assert failed["late_content"] == ("I think that went well." if agent is forgets else None)
    assert project.ending(2) == "running"
    assert "[os-sdlc dispatch 3]" in told[0]


def launches_and_waits(project, background=True):
    def orchestrator(host, prompt):
        yield launch(host, 1, background=background)
        while state_of(project) == "pending":
            yield wait(host)

    return orchestrator


def releases_it_once_paused(project, file):
    def orchestrator(host, prompt):
        heard = yield launch(host, 1, background=True)
        while "waiting on its own background work" not in heard:
            heard = yield wait(host)
        assert state_of(project) == "pending"
        project.write(file, "")

    return orchestrator


def test_an_agent_paused_on_its_own_background_work_stays_pending(project, stage):
    def agent(host, id, prompt):
        brief = yield shell(host, "os-sdlc subagent-start 1")
        yield shell(host, HELD, background=True)
        yield Say("It runs; I will be woken.")
        yield from settle(host, id, brief)

    project.ok("setup", "claude")
    project.begin()
    stage.session("claude", casting(releases_it_once_paused(project, "go"), agent))
    assert project.ending(1) == "done"


def test_a_compacted_agent_stays_pending(project, stage):
    def agent(host, id, prompt):
        brief = yield shell(host, "os-sdlc subagent-start 1")
        yield shell(host, "os-sdlc status")
        heard = yield shell(host, "os-sdlc status")._replace(input_tokens=990_000)
        assert any("A summary." in json.dumps(each) for each in stage.model.requests), heard
        assert state_of(project) == "pending"
        yield from settle(host, id, brief)

    project.ok("setup", "claude")
    project.begin()
    stage.session("claude", casting(launches_and_waits(project), agent))
    assert project.ending(1) == "done"


@pytest.mark.parametrize("host", ["claude", "codex"])
def test_a_forgetful_agent_is_reminded_once(project, stage, host):
    def agent(host, id, prompt):
        assert "os-sdlc subagent-stop 1" in (yield Say("Bye."))
        yield Say("Bye again.")
        raise AssertionError("it was reminded twice")

    project.ok("setup", host)
    project.begin("defaults: {remind: true}" + SIMPLE)
    stage.session(host, casting(launches_and_waits(project), agent))
    assert (project.ending(1), project.dispatch(1)["late_content"]) == (
        "stopped_without_settlement",
        "Bye again.",
    )


@pytest.mark.parametrize("host", ["claude", "codex"])
@pytest.mark.parametrize("check", [f"os-sdlc gate -- {HELD}", "make test"])
def test_an_agent_cant_stop_on_its_own_running_gate(project, stage, host, check):
    def agent(host, id, prompt):
        brief = yield shell(host, "os-sdlc subagent-start 1")
        yield shell(host, check, background=True)
        eventually((project.root / "held").exists)
        refusal = yield Say("It is surely fine.\nverdict: done")
        assert state_of(project) == "pending"
        project.write("go", "")
        assert "Gate 1 passed" in (
            yield shell(host, re.search(r"with `(os-sdlc gate --wait 1)`", refusal)[1])
        )
        yield from settle(host, id, brief)

    project.write("Makefile", f"test:\n\tos-sdlc gate -- {HELD} | cat > log 2>&1\n")
    project.ok("setup", host)
    project.begin()
    stage.session(host, casting(launches_and_waits(project, background=host == "codex"), agent))
    assert (project.ending(1), project.dispatch(1)["settled_by"]) == ("done", "agent")


@pytest.mark.parametrize("host", ["claude", "codex"])
def test_with_no_hooks_the_reconciler_tells_an_ended_agent_from_a_busy_one(project, stage, host):
    def orchestrator(host, prompt):
        for id in (1, 2, 3, 4):
            yield launch(host, id, background=True)
        eventually(lambda: (project.root / "go").exists(), timeout=120)
        while any(state_of(project, id) == "pending" for id in (1, 2)):
            yield wait(host)

    def agent(host, id, prompt):
        brief = yield shell(host, f"os-sdlc subagent-start {id}")
        if id == 1:  # it thinks
            eventually((project.root / "go").exists, timeout=120)
        elif id == 2:  # it is in a long tool call
            yield shell(host, HELD)
            eventually((project.root / "go").exists, timeout=120)
        elif id == 3:  # it waits on its own gate
            yield shell(host, f"os-sdlc gate -- {HELD}", background=True)
            eventually(lambda: project.sql("SELECT id FROM gates"))
            paused.append(id)
            yield Say("I will wait for it.")
        else:
            eventually(lambda: paused)
            yield Say("I forgot.")
        yield from settle(host, id, brief)

    paused = []
    project.ok("setup", host)
    edit_hooks(project, host, lambda hooks: {})
    for _ in range(4):
        project.begin(RESCUED)
    command = {
        "claude": ["claude", "-p", "Go.", "--permission-mode", "default"],
        "codex": ["codex", "exec", "-s", "workspace-write", "Go."],
    }
    session = stage.spawn(casting(orchestrator, agent), *command[host])
    eventually(lambda: project.dispatch(4)["activity"] != "not_started", timeout=90)
    assert project.steps(4, "--wait")[0]["node"] == "rescue"
    assert (project.dispatch(4)["settled_by"], project.dispatch(4)["late_content"]) == (
        "reconciler",
        "I forgot.",
    )
    assert [project.ending(id) for id in (1, 2, 3)] == ["running"] * 3
    project.write("go", "")
    finish(session)
    assert stage.model.errors == []


def test_an_agent_that_waits_on_a_monitor_stays_pending_through_its_events(project, stage):
    def agent(host, id, prompt):
        brief = yield shell(host, "os-sdlc subagent-start 1")
        yield Call("ToolSearch", {"query": "select:Monitor"})
        started = yield Call(
            "Monitor", {"command": "sh events.sh", "description": "x", "timeout_ms": 60_000}
        )
        assert "Monitor started" in started, started
        assert "an event" in (yield Say("I will wait."))
        assert transcripts.will_be_woken(project.sql("SELECT transcript FROM bindings")[0][0])
        project.write("go", "")
        yield from settle(host, id, brief)

    project.write(
        "events.sh",
        f"until [ -e speak ]; do sleep 0.1; done; echo an event; {HELD} > /dev/null",
    )
    project.ok("setup", "claude")
    project.begin()
    stage.session(
        "claude",
        casting(releases_it_once_paused(project, "speak"), agent),
        "Go.",
        "--allowedTools",
        "Monitor",
        "Bash",
    )
    assert project.ending(1) == "done"
