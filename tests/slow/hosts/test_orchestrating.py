"""A whole map on each real host, with only what `setup` installed."""

import json

import pytest

from tests.slow.hosts.model import Call, Say
from tests.slow.hosts.parts import casting, diligent, launch, orchestrating, shell
from tests.slow.hosts.stage import edit_hooks

pytestmark = pytest.mark.host

MAP = """
nodes:
  plan: {agent: planner, edges: {done: check}}
  check: {run: 'true', edges: {pass: review}}
  review:
    parallel: {a: {agent: reviewer}, b: {agent: reviewer}}
    edges: {pass: complete}
"""


def doubled(hooks):
    # Respelt, because Claude Code runs identical commands once.
    respelt = json.loads(json.dumps(hooks).replace(" hook ", "  hook "))
    return {event: groups + respelt[event] for event, groups in hooks.items()}


def assert_completed_cleanly(project):
    history = project.history()
    assert history["implementation_state"] == "complete"
    assert [each["verdict"] for each in history["dispatches"]] == ["done", "pass", "pass", "pass"]
    assert [each["late_content"] for each in history["dispatches"]] == [None] * 4


@pytest.mark.parametrize(
    ("host", "background"), [("claude", False), ("claude", True), ("codex", True)]
)
def test_the_relay_alone_carries_a_map_to_its_end(project, stage, host, background):
    project.ok("setup", host)
    project.start(MAP)
    stage.session(host, casting(orchestrating(background=background), diligent))
    assert_completed_cleanly(project)
    findings = stage.run(None, "os-sdlc", "doctor", "--json").json["findings"]
    [firing] = [each for each in findings if each["check"] == f"{host} hooks firing"]
    assert "SubagentStop" in firing["message"].partition("not yet")[0]


@pytest.mark.parametrize("host", ["claude", "codex"])
@pytest.mark.parametrize("hooks", [doubled, lambda hooks: {}], ids=["twice", "never"])
def test_the_map_completes_whether_hooks_fire_twice_or_never(project, stage, host, hooks):
    project.ok("setup", host)
    edit_hooks(project, host, hooks)
    project.start(MAP)
    stage.session(host, casting(orchestrating(background=True, relayed=hooks is doubled), diligent))
    assert_completed_cleanly(project)


@pytest.mark.parametrize(
    ("host", "typed"), [("claude", "/os-sdlc Add export"), ("codex", "$os-sdlc Add export")]
)
def test_the_skill_reaches_the_model_with_the_task(project, stage, host, typed):
    prompts = []

    def listener(host, prompt):
        prompts.append(prompt)
        yield Say("Heard.")

    project.ok("setup", host)
    stage.session(host, listener, typed)
    assert "You route the work; subagents do it." in prompts[0]
    assert "Add export" in prompts[0]


@pytest.mark.parametrize("host", ["claude", "codex"])
def test_a_second_launch_and_settling_anothers_dispatch_are_denied(project, stage, host):
    def orchestrator(host, prompt):
        yield launch(host, 1, background=True)
        second = launch(host, 1, background=True)
        assert "already" in (yield second)
        yield shell(host, "os-sdlc next-step 1 --wait")

    def meddler(host, id, prompt):
        assert "Your dispatch is 1" in (
            yield shell(host, "os-sdlc subagent-stop 2 --verdict done --content x")
        )
        yield Say("Did mine.\nverdict: done")

    project.ok("setup", host)
    project.begin()
    project.begin()
    stage.session(host, casting(orchestrator, meddler))
    assert [project.ending(id) for id in (1, 2)] == ["done", "running"]


def test_claude_codes_rules_allow_a_handoff_by_file_and_nothing_more(project, stage):
    def orchestrator(host, prompt):
        yield launch(host, 1)

    def agent(host, id, prompt):
        yield shell(host, "os-sdlc subagent-start 1")
        for command in (
            "gate -- touch escaped",
            "start Another",
            "cancel 2",
            "run 2 --agent-command true",
        ):
            assert "approval" in (yield shell(host, f"os-sdlc {command}"))
        file = f"{project.root}/.os-sdlc/handoffs/1.md"
        yield Call("Write", {"file_path": file, "content": '{"found": 1}'})
        yield shell(host, f"os-sdlc subagent-stop 1 --verdict done --file {file}")

    project.ok("setup", "claude")
    project.begin()
    stage.session("claude", casting(orchestrator, agent))
    assert project.dispatch(1)["content"] == '{"found": 1}'


def test_doctor_shows_whether_codex_trusts_the_hooks(project, stage):
    def trust():
        findings = stage.run(None, "os-sdlc", "doctor", "--json").json["findings"]
        return next(each["message"] for each in findings if each["check"] == "codex trust")

    project.ok("setup", "codex")
    assert "skips 10 of 10" in trust()
    ask = "import json, os_sdlc.hosts.codex.setup as t; print(json.dumps(t.loaded_hooks()))"
    for hook in stage.run(None, "python", "-c", ask).json:
        entry = f'[hooks.state."{hook["key"]}"]\ntrusted_hash = "{hook["currentHash"]}"\n'
        stage.add_to_codex_config(entry)  # as its /hooks screen does
    assert trust() == "all 10 hooks are trusted"
    edit_hooks(
        project,
        "codex",
        lambda hooks: {
            **hooks,
            "Stop": [{"hooks": [{**hooks["Stop"][0]["hooks"][0], "timeout": 9}]}],
        },
    )
    assert "skips 1 of 10" in trust()
