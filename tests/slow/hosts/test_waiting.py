"""Limits and budgets under the runner, with the real hosts."""

import json
import re
import time
from datetime import datetime

import pytest

from tests.slow.hosts.model import Say
from tests.slow.hosts.parts import casting, shell
from tests.slow.hosts.refusals import Overloaded, PlanLimit
from tests.slow.hosts.stage import HOSTS as PRIVATE_COPIES
from tests.support.nights import Night

pytestmark = pytest.mark.host

HOSTS = pytest.mark.parametrize("host", ["claude", "codex"])
NOTE = "Use the csv module, not pandas."
# A resumed session of Claude Code forgets its agent's tools, and one of Codex its sandbox.
WITH_FEW_TOOLS = "---\nname: programmer\ndescription: x\ntools: Bash, Read\n---\nWork."
SESSION = "0199aaaa-bbbb-4ccc-8ddd-eeeeffff0000"
THEN_THE_HOOK = """#!/bin/sh
"{host}" "$@"; status=$?
[ "$OS_SDLC_DISPATCH" ] && os-sdlc hook claude < failure.json > hook.out
exit $status
"""


def one_step_on(host):
    return f"nodes: {{work: {{host: {host}, agent: programmer, edges: {{done: complete}}}}}}"


def tools_in(request):
    return sorted(tool["name"] for tool in request["tools"])


@pytest.mark.parametrize(("limited", "other"), [("claude", "codex"), ("codex", "claude")])
def test_six_tasks_outlast_a_limit_in_the_middle_of_a_step(project, stage, limited, other):
    outside, around_the_wait = project.root.parent / "outside", []

    def agent(host, id, brief):
        if id == 1:
            yield shell(host, "git status")
            around_the_wait.append(stage.model.requests[-1])
            assert "A usage limit interrupted you" in (yield PlanLimit(int(time.time()) + 8))
            around_the_wait.append(stage.model.requests[-1])
            if host == "codex":
                yield shell(host, f"touch inside; touch {outside}")
        yield Say("Did it.\nverdict: done")

    stage.use_a_plan()
    project.write(".claude/agents/programmer.md", WITH_FEW_TOOLS)
    for host in (limited, limited, other) * 2:
        project.start(one_step_on(host))
    flags = ("--wait-for-limit", "--share-directory")  # or the one that waits keeps the checkout
    result = stage.run(casting(None, agent), "os-sdlc", "run", *flags)
    assert result.status == 0, result
    assert project.sql("SELECT DISTINCT state FROM dispatches") == [("complete",)]
    story = project.sql(
        "SELECT implementation_id, kind FROM events"
        " WHERE kind IN ('claimed', 'queued', 'working') ORDER BY id"
    )
    assert story[:3] == [(1, "claimed"), (1, "queued"), (3, "claimed")]
    assert story.index((1, "working")) < story.index((2, "claimed"))
    assert "waits for a usage limit, until" in result.out
    before, after = around_the_wait
    if limited == "claude":
        assert tools_in(before) == tools_in(after)
        assert "Edit" not in tools_in(after)
    else:
        assert ((project.root / "inside").exists(), outside.exists()) == (True, False)
    # A host's totals run on across a resume, so adding them up would count the start twice.
    resumed, of_one_reply = project.dispatch(1), project.history(2)["dispatches"][0]
    replies = 2 if limited == "claude" else 3
    assert resumed["output_tokens"] == replies * of_one_reply["output_tokens"]
    if limited == "claude":
        assert resumed["cost_usd"] == pytest.approx(replies * of_one_reply["cost_usd"])


@HOSTS
def test_a_runner_that_dies_in_the_wait_leaves_a_failure_with_its_cause(project, stage, host):
    reset = int(time.time()) + 3600

    def agent(host, id, brief):
        yield PlanLimit(reset)

    stage.use_a_plan()
    project.start(one_step_on(host))
    runner = stage.spawn(casting(None, agent), "os-sdlc", "run", "--wait-for-limit")
    Night(project).waits()
    [row] = project.run("status", "--json").json["implementations"]
    assert datetime.fromisoformat(row["resumes_at"]).timestamp() == reset
    assert re.search(r"usage limit, resumes in (59m|1h)", project.run("status").out)
    until = f"until {datetime.fromtimestamp(reset):%a %H:%M}"
    assert until in project.run("implementation-status", 1).out
    runner.kill()
    runner.communicate()
    dispatch = project.dispatch(1)
    assert (dispatch["state"], dispatch["cause"]) == ("failed", "usage_limit")
    assert dispatch["session_id"] in dispatch["open_command"]


def test_the_hook_for_a_failed_turn_leaves_the_ending_to_the_runner(project, stage):
    def agent(host, id, brief):
        yield PlanLimit(int(time.time()) + 3600)

    # A headless host exits before this hook has done anything, so it is fired on its behalf.
    failure = {"hook_event_name": "StopFailure", "session_id": SESSION, "error": "rate_limit"}
    project.write("failure.json", json.dumps({**failure, "cwd": str(project.root)}))
    project.write("bin/claude", THEN_THE_HOOK.format(host=PRIVATE_COPIES / "claude"))
    (project.root / "bin/claude").chmod(0o755)
    stage.environment["PATH"] = f"{project.root / 'bin'}:{stage.environment['PATH']}"
    stage.use_a_plan()
    project.start(one_step_on("claude"))
    command = ["os-sdlc", "run", "--wait-for-limit", "--", "--session-id", SESSION]
    stage.spawn(casting(None, agent), *command)
    Night(project).waits()
    assert project.sql("SELECT agent_id FROM bindings") == [(SESSION,)]
    assert (project.root / ".os-sdlc/hooks/claude.StopFailure").exists()
    assert project.dispatch(1)["activity"] == "queued"


@pytest.mark.parametrize("arguments", [[], ["--no-session-persistence"]], ids=["same", "new"])
def test_notes_reach_the_session_that_goes_on(project, stage, arguments):
    heard, limited = [], []

    def agent(host, id, brief):
        if not limited:
            limited.append(id)
            yield PlanLimit(int(time.time()) + 6)
        assert project.call("tell", 1, NOTE, "--json").json["running"] == [1]
        heard.append((yield shell(host, "git status")))
        yield Say("Did it.\nverdict: done")

    stage.use_a_plan()
    project.start(one_step_on("claude"))
    command = ["os-sdlc", "run", "--wait-for-limit", "--", *arguments]
    assert stage.run(casting(None, agent), *command).status == 0
    assert NOTE in heard[0]


def test_a_budget_stops_an_agent_and_the_run(project, stage):
    def agent(host, id, brief):
        while True:
            yield shell(host, "git status")

    for _ in range(3):
        project.start(one_step_on("claude"))
    result = stage.run(casting(None, agent), "os-sdlc", "run", "--max-cost", 0.0001, "--json")
    assert (result.status, project.dispatch(1)["cause"]) == (1, "budget")
    assert "was reached" in result.json["stopped"]
    assert project.sql("SELECT count(*) FROM dispatches") == [(1,)]


def test_an_overloaded_api_does_not_drain_the_queue(project, stage):
    def agent(host, id, brief):
        while True:
            yield Overloaded()

    for _ in range(5):
        project.start(one_step_on("codex"))
    result = stage.run(casting(None, agent), "os-sdlc", "run", "--json")
    assert (result.status, result.json["resume"]) == (1, "os-sdlc resume 1 2 3")
    assert project.sql("SELECT cause FROM dispatches") == [("api_error",)] * 3
