"""A night's sleep in the middle of a step, and a step that only waits for a subagent."""

import os
import re
import time
from pathlib import Path
from threading import Event

import pytest

from tests.slow.hosts.model import Call, Say
from tests.slow.hosts.parts import casting, orchestrating, settle, shell, wait
from tests.support.clocks import WallClock
from tests.support.programs import eventually
from tests.support.project import finish

pytestmark = [pytest.mark.host, pytest.mark.parametrize("host", ["claude", "codex"])]

MAP = "nodes: {work: {agent: programmer, idle_minutes: 10, edges: {done: complete}}}"


@pytest.fixture
def wall(stage, tmp_path):
    wall = WallClock(tmp_path, -8)
    stage.environment |= wall.environment
    return wall


def assert_slept_and_completed(project):
    history = project.history()
    assert [each["verdict"] for each in history["dispatches"]] == ["done"]
    slept = [each["detail"] for each in history["events"] if each["kind"] == "slept"]
    assert slept == ["for 8h00m, which is added to its deadline"]


def test_the_runners_agent_outlasts_a_night(project, stage, wall, host):
    def sleeper(host, id, brief):
        wall.set(0)
        yield from settle(host, id, brief)
        yield Say("Finished.")

    project.start(MAP)
    result = stage.run(casting(None, sleeper), "os-sdlc", "run", "--host", host)
    assert result.status == 0, result
    assert_slept_and_completed(project)


def test_an_orchestrators_agent_outlasts_a_night(project, stage, wall, host):
    def sleeper(host, id, prompt):
        brief = yield shell(host, f"os-sdlc subagent-start {id}")
        wall.set(0)
        yield from settle(host, id, brief)
        yield Say("Finished.")

    project.ok("setup", host)
    project.start(MAP)
    stage.session(host, casting(orchestrating(background=True), sleeper))
    assert_slept_and_completed(project)


def subagents_transcripts():
    rollouts = Path.home().glob(".codex/sessions/*/*/*/*.jsonl")
    return [
        *Path.home().glob(".claude/projects/*/*/subagents/*.jsonl"),
        *(path for path in rollouts if "thread_spawn" in path.read_text().partition("\n")[0]),
    ]


def test_an_agent_lives_while_its_subagent_works_and_stalls_when_that_hangs(project, stage, host):
    working, over = Event(), Event()

    def helper(host, prompt):
        yield shell(host, "true")
        working.set()
        over.wait(60)

    def agent(host, id, brief):
        if host == "claude":
            yield Call(
                "Agent", {"description": "Help", "prompt": "Look.", "run_in_background": False}
            )
        else:
            yield Call(
                "spawn_agent", {"message": "Look.", "task_name": "help", "fork_turns": "none"}
            )
        while True:
            yield wait(host)

    project.start(MAP.replace("agent: programmer, idle_minutes: 10", "idle_minutes: 5"))
    runner = stage.spawn(casting(helper, agent), "os-sdlc", "run", "--host", host)
    try:
        assert working.wait(60)
        [transcript] = eventually(subagents_transcripts)
        eventually(lambda: re.search("tool_result|call_output", transcript.read_text()))
        project.advance(minutes=6)
        os.utime(transcript, (time.time() + 360,) * 2)
        assert project.ending(1) == "running"
        project.advance(minutes=6)
        assert project.ending(1) == "stalled"
        assert finish(runner).status == 1
    finally:
        over.set()
