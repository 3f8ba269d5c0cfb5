"""A person's settings for the real ACP hosts hold in a worktree, or nothing is started."""

import json
from pathlib import Path

import pytest

from tests.slow.hosts.model import Say
from tests.slow.hosts.parts import shell
from tests.slow.hosts.stage import KEY, OPENCODE_SETTINGS
from tests.slow.hosts.test_acp import one_step, run

pytestmark = pytest.mark.host
NO_SHELL = json.dumps({"tools": {"exclude": ["run_shell_command"]}})


def touching(*names):
    def agent(host, id, brief):
        for name in names:
            yield shell(host, f"touch {name}")
        yield Say("Did it.\nverdict: done")

    return agent


def changes(project, task=1):
    work = project.history(task)["directory"]
    return sorted(project.git("status", "--porcelain", cwd=work).replace("??", "").split())


def take_opencodes_settings():
    """The tests' own, out of the home folder. The host can reach nothing but their model."""
    path = Path.home() / OPENCODE_SETTINGS
    settings = json.loads(path.read_text())
    path.write_text("{}")
    return settings


def test_qwen_keeps_an_uncommitted_denial_and_model_and_is_not_granted_an_ask(project, stage):
    project.start(one_step(), "--worktree")
    path = Path.home() / ".qwen/settings.json"
    asks = {"permissions": {"ask": ["Bash(touch asked)"]}}
    path.write_text(json.dumps(json.loads(path.read_text()) | asks))
    hidden = {"permissions": {"deny": ["Bash(touch denied)"]}, "model": {"name": "two"}}
    project.write(".qwen/settings.json", f"// Mine.\n{json.dumps(hidden)}")

    result = run(stage, touching("denied", "asked", "allowed"), "qwen", "--allow", "touch *")
    assert (result.status, changes(project)) == (0, ["allowed"]), project.run("logs", 1).out
    assert stage.model.requests[-1]["model"] == "two"

    project.start(one_step("model: 'one(openai)'"), "--worktree")
    assert run(stage, touching(), "qwen").status == 0
    assert stage.model.requests[-1]["model"] == "one"


def test_opencode_keeps_uncommitted_rules_agents_and_models(project, stage):
    project.start(one_step("agent: mine"), "--worktree")
    rules = {"bash": {"touch denied": "deny", "touch asked": "ask", "touch secret": "deny"}}
    project.write("opencode.json", json.dumps(take_opencodes_settings() | {"permission": rules}))
    head = "description: Mine: careful\nmodel: scripted/two\npermission: {bash: {touch its: ask}}"
    project.write(".opencode/agents/mine.md", f"---\n{head}\n---\nBe careful.\n")

    def agent(host, id, brief):
        printed = yield shell(host, "printenv OPENCODE_CONFIG_CONTENT")
        assert ("scripted" in printed, KEY in printed) == (True, False)
        yield from touching("denied", "asked", "secret", "its", "allowed")(host, id, brief)

    result = run(stage, agent, "opencode", "--allow-all")
    assert (result.status, changes(project)) == (0, ["allowed"]), project.run("logs", 1).out
    assert stage.model.requests[-1]["model"] == "two"


@pytest.mark.parametrize(
    ("named", "is_prompted"), [(None, False), ("gone/local", False), ("opencode/big-pickle", True)]
)
def test_opencodes_hosted_model_is_prompted_only_if_it_was_named(
    project, stage, named, is_prompted
):
    scripted = take_opencodes_settings()["provider"]["scripted"]
    # The hosted model is at the scripted API too, so a prompt that got out would be seen.
    hosted = scripted | {"models": {"big-pickle": {"provider": {"npm": scripted["npm"]}}}}
    settings = {"provider": {"opencode": hosted | {"whitelist": ["big-pickle"]}}}
    project.write("opencode.json", json.dumps(settings | ({"model": named} if named else {})))
    project.start(one_step(), "--worktree")
    if not is_prompted:
        project.start(one_step(), "--worktree")

    result = run(stage, touching(), "opencode")
    assert (result.status == 0, bool(stage.model.requests)) == (is_prompted, is_prompted), result
    if not is_prompted:
        assert "opencode/big-pickle: nobody named it" in project.dispatch(1)["detail"]
        assert project.history(2)["dispatches"] == []


def test_gemini_starts_only_where_it_would_load_the_projects_exclusions(project, stage):
    project.write(".gemini/settings.json", NO_SHELL)
    project.commit()
    project.start(one_step(), "--worktree")
    refused = run(stage, touching("excluded"), "gemini", "--allow-all", "--json")
    assert ("restriction_lost" in refused.out, stage.model.requests) == (True, []), refused

    trust = json.dumps({str(project.root): "TRUST_FOLDER"})
    project.write(Path.home() / ".gemini/trustedFolders.json", trust)
    assert run(stage, touching("excluded"), "gemini", "--allow-all").status == 0
    assert changes(project) == []
    offered = json.dumps(stage.model.requests[-1]["tools"])
    assert ('"write_file"' in offered, '"run_shell_command"' in offered) == (True, False)

    project.write(".gemini/settings.json", "{}")  # the same agent, with nothing excluded
    project.commit()
    project.start(one_step(), "--worktree")
    assert run(stage, touching("excluded"), "gemini", "--allow-all").status == 0
    assert changes(project, 2) == ["excluded"]
