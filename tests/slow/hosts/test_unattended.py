"""The runner, with the real hosts for agents."""

import json
import re
import shlex

import pytest

from tests.slow.hosts.model import Call, Fail, Say
from tests.slow.hosts.parts import casting, settle, shell
from tests.support.checkout import blocks
from tests.support.maps import SIMPLE
from tests.support.programs import CHECKOUT

pytestmark = pytest.mark.host

MIXED = """
nodes:
  implement: {host: codex, agent: programmer, edges: {done: check}}
  check: {run: make test, edges: {pass: review}}
  review: {host: claude, model: haiku, agent: reviewer, edges: {pass: complete}}
"""


def documented(host):
    """The command line that the docs give for an unattended run."""
    page = (CHECKOUT / "docs/unattended.md").read_text().replace("\\\n", "")
    return shlex.split(re.search(rf"(?m)^os-sdlc run .*--host {host}.*", page)[0])


@pytest.fixture
def failing(project):
    project.write(
        "Makefile", "test:\n\tpython3 -B -c 'from shop import total; assert total == 42'\n"
    )
    project.write("shop.py", "total = 41\n")
    project.commit()


def worker(host, id, brief):
    if re.search(r"# Dispatch \d+: implement", brief):
        assert "AssertionError" in (yield shell(host, "os-sdlc gate -- make test"))
        if host == "claude":
            file = re.search(r"Work in: (.*)", brief)[1] + "/shop.py"
            yield Call("Read", {"file_path": file})
            yield Call("Edit", {"file_path": file, "old_string": "41", "new_string": "42"})
        else:
            yield shell(host, "echo 'total = 42' > shop.py")
    if re.search(r"# Dispatch \d+: review", brief):
        assert "+total = 42" in (yield shell(host, "git diff HEAD"))
    yield from settle(host, id, brief)
    yield Say("Finished.")


@pytest.mark.parametrize("host", ["claude", "codex"])
def test_the_feature_map_takes_a_failing_test_to_complete_on_its_own_branch(
    project, stage, failing, host
):
    project.ok("start", "Mend the total", "--worktree")
    result = stage.run(casting(None, worker), *documented(host))
    assert result.status == 0, result
    history = project.history()
    assert [each["settled_by"] for each in history["dispatches"]] == ["agent"] * 3 + ["runner"] + [
        "agent"
    ] * 2
    assert history["dispatches"][0]["output_tokens"] == 40
    assert (history["dispatches"][0]["cost_usd"] is not None) == (host == "claude")
    assert "You plan changes to code." in json.dumps(stage.model.requests)
    assert "os-sdlc land 1" in result.out
    assert [
        (place / "shop.py").read_text()
        for place in (project.root, project.root / ".os-sdlc/worktrees/1")
    ] == ["total = 41\n", "total = 42\n"]


def test_one_host_reviews_the_others_work(project, stage, failing):
    project.start(MIXED, "--worktree")
    assert stage.run(casting(None, worker), *documented("claude")).status == 0
    assert "input" in stage.model.requests[0]
    assert "haiku" in stage.model.requests[-1]["model"]


def test_the_persons_own_agent_is_seen_from_a_worktree_that_hides_it(project, stage):
    def agent(host, id, brief):
        yield Say("Did it.\nverdict: done")

    project.write(".claude/agents/other.md", "---\nname: other\ndescription: x\n---\nOther.")
    project.commit()
    project.write(
        ".claude/agents/programmer.md",
        "---\nname: programmer\ndescription: x\ntools: Bash, Read\n---\nRhyme.",
    )
    project.start(SIMPLE, "--worktree")
    assert stage.run(casting(None, agent), "os-sdlc", "run").status == 0
    assert "Rhyme." in json.dumps(stage.model.requests[-1]["system"])


@pytest.mark.parametrize("host", ["claude", "codex"])
def test_an_agent_may_settle_and_by_default_do_no_more(project, stage, host):
    def agent(host, id, brief):
        yield shell(host, f"touch {project.root}/escaped")
        yield from settle(host, id, brief)

    project.start(SIMPLE, "--worktree")
    assert stage.run(casting(None, agent), "os-sdlc", "run", "--host", host).status == 0
    assert not (project.root / "escaped").exists()


def test_an_agent_in_a_read_only_sandbox_settles_by_its_last_line(project, stage):
    def agent(host, id, brief):
        assert "`verdict:` line" in (
            yield shell(host, "os-sdlc subagent-stop 1 --verdict done --content x")
        )
        yield Say("Looked at it.\nverdict: done")

    project.start(SIMPLE, "--worktree")
    command = ["os-sdlc", "run", "--host", "codex", "--", "-s", "read-only"]
    assert stage.run(casting(None, agent), *command).status == 0


@pytest.mark.parametrize("host", ["claude", "codex"])
def test_a_rate_limit_stops_the_launches(project, stage, host):
    def agent(host, id, brief):
        while True:
            yield Fail(429)

    for _ in range(3):
        project.start()
    result = stage.run(casting(None, agent), "os-sdlc", "run", "--host", host, "--json")
    assert (result.status, result.json["resume"]) == (1, "os-sdlc resume 1")
    assert "429" in project.dispatch(1)["detail"]
    assert [row["state"] for row in project.rows()[1:]] == ["ready", "ready"]


@pytest.mark.parametrize("host", ["claude", "codex"])
def test_a_host_that_is_logged_out_is_named_at_once(project, stage, tmp_path, host):
    del stage.environment["ANTHROPIC_API_KEY"]
    (tmp_path / "home/.codex/config.toml").unlink()
    project.start()
    result = stage.run(None, "os-sdlc", "run", "--host", host, "--json")
    assert (result.json["error"]["code"], project.rows()[0]["state"]) == (
        "host_logged_out",
        "ready",
    )


def test_the_readmes_commands_complete_a_task(project, stage, failing):
    script = "".join(blocks("README.md")[1:])
    result = stage.run(casting(None, worker), "sh", "-ec", script)
    assert (result.status, project.history()["implementation_state"]) == (0, "complete"), result.err
