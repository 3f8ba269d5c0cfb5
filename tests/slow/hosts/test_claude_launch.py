"""The runner's Claude Code agents keep the person's definitions and settings, and ours."""

import json
from pathlib import Path

import pytest

from tests.slow.hosts.model import Call, Say
from tests.slow.hosts.parts import casting, shell
from tests.slow.hosts.trying import REVIEW, refusal, tried, was_made

pytestmark = pytest.mark.host

ROLE = "You review changes that others wrote."
EDITS = ["--permission-mode", "acceptEdits"]
DENY = {"permissions": {"deny": ["Bash(touch:*)"]}}
GUARD = {"PreToolUse": [{"hooks": [{"type": "command", "command": "echo Guarded >&2; exit 2"}]}]}
SETTLE = "os-sdlc subagent-stop 1 --verdict done --content x"


def agent_file(fields="", description="x"):
    return f"---\nname: reviewer\ndescription: {description}\n{fields}\n---\nRhyme.\n"


@pytest.fixture
def hiding(project):
    """A worktree with agents of its own doesn't show the host the main checkout's."""
    project.write(".claude/agents/other.md", "---\nname: other\ndescription: x\n---\nOther.")
    project.commit()


@pytest.mark.parametrize(
    ("file", "text"),
    [
        (".claude/agents/team/strict.md", agent_file("tools: Read, Grep\nskills: one, two")),
        (".claude/agents/reviewer.md", agent_file("tools: Read", "Use when: asked")),
        (".claude/agents/a.md", "\ufeff" + agent_file("tools: Read").replace("\n", "\r\n")),
        ("~/.claude/agents/team/strict.md", agent_file("tools: Read")),
    ],
    ids=["lists as text", "loose YAML", "BOM and CRLF", "the user's"],
)
def test_the_persons_agent_is_found_by_name_and_keeps_its_tools(project, stage, hiding, file, text):
    project.write(Path(file).expanduser(), text)
    project.start(REVIEW, "--worktree")
    result = tried(stage, "claude", "touch made", arguments=EDITS)
    assert ("Rhyme." in result.prompt, ROLE in result.prompt) == (True, False)
    assert "Read" in [tool["name"] for tool in result.request["tools"]]
    assert not was_made(project, "made")
    assert "agent-links" not in project.git("status", "--porcelain", "-uall")


def test_an_agents_own_hooks_and_model_apply(project, stage, hiding):
    project.write(".claude/agents/a.md", agent_file(f"model: haiku\nhooks: {json.dumps(GUARD)}"))
    project.start(REVIEW, "--worktree")
    result = tried(stage, "claude", "touch made", arguments=EDITS)
    assert ("Guarded" in result.outputs[0], "haiku" in result.request["model"]) == (True, True)


@pytest.mark.parametrize(("mode", "made"), [("plan", False), ("dontAsk", False), ("default", True)])
def test_an_agents_strict_mode_outranks_the_runs(project, stage, mode, made):
    def agent(host, id, brief):
        yield Call("Write", {"file_path": str(project.root / "made"), "content": "x"})
        yield Say("Tried.\nverdict: done")

    project.write(".claude/agents/a.md", agent_file(f"permissionMode: {mode}"))
    project.start(REVIEW)
    assert stage.run(casting(None, agent), "os-sdlc", "run", "--", *EDITS).status == 0
    assert was_made(project, "made") == made


@pytest.mark.parametrize("set_up", [False, True])
def test_a_bundled_agent_keeps_the_hosts_system_prompt_and_the_persons(project, stage, set_up):
    def plain(host, prompt):
        yield Say("Heard.")

    if set_up:
        project.ok("setup", "claude")
    project.start(REVIEW)
    stage.session("claude", plain)
    hosts_own = stage.model.requests[-1]["system"][-1]["text"]
    stage.recast()
    result = tried(stage, "claude", arguments=["--append-system-prompt", "Be kind."])
    system = "".join(block["text"] for block in result.request["system"])
    assert len(hosts_own) > 2000
    assert [text in system for text in (hosts_own[:2000], ROLE, "Be kind.")] == [True] * 3


@pytest.mark.parametrize("spelling", [["--settings", "s.json"], [f"--settings={json.dumps(DENY)}"]])
def test_the_persons_settings_apply_beside_our_hooks_and_rules(project, stage, spelling):
    def agent(host, id, brief):
        assert "denied" in (yield shell(host, "touch made"))
        assert "subagent-stop" in (yield Say("Forgot to settle."))
        yield shell(host, SETTLE)

    project.write("s.json", "\ufeff" + json.dumps(DENY))
    project.start(REVIEW.replace("agent:", "remind: true, agent:"), "--worktree")
    allowed = ["--allowedTools", "Bash(make:*)"]
    result = stage.run(casting(None, agent), "os-sdlc", "run", "--", *spelling, *EDITS, *allowed)
    assert (result.status, project.dispatch(1)["settled_by"]) == (0, "agent")


@pytest.mark.parametrize("arguments", [[], ["--settings", "{}"]])
@pytest.mark.parametrize("settings", [DENY, {"hooks": GUARD}], ids=["a rule", "a hook"])
def test_uncommitted_restrictions_reach_a_worktree(project, stage, settings, arguments):
    project.write(".claude/settings.json", json.dumps(settings))
    project.start(REVIEW, "--worktree")
    [output] = tried(stage, "claude", "touch made", arguments=[*EDITS, *arguments]).outputs
    assert "denied" in output or "Guarded" in output
    assert not was_made(project, "made")


def test_the_persons_agents_option_defines_a_bundled_name(project, stage):
    project.start(REVIEW)
    agents = json.dumps({"reviewer": {"description": "x", "prompt": "Rhyme.", "tools": ["Read"]}})
    result = tried(stage, "claude", "touch made", arguments=["--agents", agents, *EDITS])
    assert ("Rhyme." in result.prompt, was_made(project, "made")) == (True, False)


def test_the_rules_approve_a_command_spelt_with_an_underscore(project, stage):
    project.start(REVIEW)
    approved, other = tried(stage, "claude", "os-sdlc subagent_start 1", "os-sdlc cancel 2").outputs
    assert ("approval" in approved, "approval" in other) == (False, True)


@pytest.mark.parametrize(
    ("agent", "text", "arguments", "code"),
    [
        ("poet", agent_file(), [], "unknown_agent"),
        ("reviewer", "---\nname: reviewer\ntools: Read\n---\n", [], "unknown_agent"),
        ("reviewer", agent_file(), ["--agent", "Plan"], "restriction_lost"),
        ("reviewer", agent_file(), ["--settings", "missing.json"], "bad_settings"),
        ("reviewer", agent_file(), ["--settings", '{"a": 1,}'], "bad_settings"),
    ],
    ids=["undefined", "not loaded", "replaced", "missing settings", "broken settings"],
)
def test_what_the_host_would_drop_is_refused(project, stage, agent, text, arguments, code):
    project.write(".claude/agents/a.md", text)
    project.start(REVIEW.replace("reviewer", agent))
    assert refusal(stage, "claude", *arguments)["code"] == code


def test_a_file_of_setups_never_stands_in_for_the_persons_agent(project, stage):
    project.ok("setup", "claude")
    project.write(Path.home() / ".claude/agents/mine.md", agent_file("tools: Read"))
    project.start(REVIEW)
    project.paste(refusal(stage, "claude")["remedy"])
    stage.recast()
    assert "Rhyme." in tried(stage, "claude").prompt
