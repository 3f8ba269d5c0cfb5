"""What the runner reads from the real hosts' output: tokens, and last words."""

from pathlib import Path

import pytest

from tests.slow.hosts.model import Call, Fail, Say
from tests.slow.hosts.parts import casting, shell, wait
from tests.support.programs import eventually

pytestmark = pytest.mark.host

DONE = "Did it.\nverdict: done"
UNRESTRICTED = {"claude": ["--allowedTools", "Bash"], "codex": ["-s", "danger-full-access"]}


def usage(project):
    dispatch = project.dispatch(1)
    return dispatch["input_tokens"], dispatch["output_tokens"], dispatch["cost_usd"]


def start_helper(host, *, background=False):
    if host == "claude":
        options = {"subagent_type": "general-purpose", "run_in_background": background}
        return Call("Agent", {"description": "Help", "prompt": "Help me.", **options})
    return Call("spawn_agent", {"message": "Help me.", "task_name": "help", "fork_turns": "none"})


def helper(host, prompt):
    yield Say("Helped.\nverdict: again", input_tokens=50_000)


def run(stage, agent, host, others=helper):
    return stage.run(casting(others, agent), *command(host))


def command(host):
    return ["os-sdlc", "run", "--host", host, "--", *UNRESTRICTED[host]]


@pytest.mark.parametrize(("host", "counted"), [("claude", (50_200, 60)), ("codex", (None, None))])
def test_a_subagents_tokens_are_counted_or_none_are_reported(project, stage, host, counted):
    def agent(host, id, brief):
        yield start_helper(host)
        if host == "codex":
            yield wait(host)
        yield Say(DONE)

    project.start("nodes: {work: {edges: {done: complete}}}")
    assert run(stage, agent, host).status == 0
    assert usage(project)[:2] == counted


def test_a_remark_in_a_later_turn_loses_neither_the_handoff_nor_its_tokens(project, stage):
    def agent(host, id, brief):
        yield start_helper(host, background=True)
        yield Say(DONE)
        yield Say("The helper has finished too.")

    def slow_helper(host, prompt):
        log = Path(project.root, ".os-sdlc/logs/dispatch-1.log")
        eventually(lambda: "Did it." in log.read_text())
        yield from helper(host, prompt)

    project.start("nodes: {work: {edges: {done: complete}}}")
    run(stage, agent, "claude", slow_helper)
    dispatch = project.dispatch(1)
    assert (dispatch["late_content"], dispatch["late_verdict"]) == ("Did it.", "done")
    assert usage(project)[:2] == (50_300, 80)


def test_an_api_error_keeps_what_was_spent_and_is_not_the_agents_word(project, stage):
    def agent(host, id, brief):
        yield shell(host, "true")
        while True:
            yield Fail(400)

    project.start()
    run(stage, agent, "claude")
    dispatch = project.dispatch(1)
    assert ("400" in dispatch["detail"], dispatch["late_content"]) == (True, None)
    assert usage(project)[:2] == (100, 20)
