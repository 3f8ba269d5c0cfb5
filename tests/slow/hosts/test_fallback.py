"""A queue that goes from the real Claude Code to the real Codex, and back."""

import time

import pytest

from tests.slow.hosts.model import Say
from tests.slow.hosts.parts import casting
from tests.slow.hosts.refusals import PlanLimit
from tests.support.programs import eventually
from tests.support.project import finish

pytestmark = pytest.mark.host

WORK = "nodes: {work: {agent: programmer, model: haiku, effort: low, edges: {done: complete}}}"
REVIEW = "nodes: {review: {agent: reviewer, edges: {done: complete}}}"
READ_ONLY = "---\nname: reviewer\ndescription: x\ntools: Read\n---\nReview."


def test_the_rest_completes_on_codex_and_work_goes_back_after_the_reset(project, stage):
    asked, rest_is_done = {}, []

    def steps():
        return project.sql(
            """SELECT implementation_id, host, model, state FROM dispatches
            WHERE worker = 'agent' ORDER BY implementation_id"""
        )

    def agent(host, id, brief):
        asked[host] = asked.get(host) or stage.model.requests[-1]
        # However slow the machine is, the limit lasts until Codex has done the rest.
        while host == "claude" and not rest_is_done:
            yield PlanLimit(int(time.time()) + 6)
        yield Say("Did it.\nverdict: done")

    stage.use_a_plan()
    project.write(".claude/agents/reviewer.md", READ_ONLY)
    for map in (WORK, WORK, REVIEW, WORK):
        project.start(map, "--worktree")
    project.start(WORK, "--worktree", "--after", 1)
    flags = ("--wait-for-limit", "--fallback", "codex")
    runner = stage.spawn(casting(None, agent), "os-sdlc", "run", *flags)
    for done in (1, 2):
        eventually(lambda done=done: [each[3] for each in steps()].count("complete") >= done)
    rest_is_done.append(True)
    result = finish(runner, timeout=180)
    assert (result.status, stage.model.errors) == (0, []), result

    assert [each[1] for each in steps()] == ["claude", "codex", "claude", "codex", "claude"]
    models = {host: request["model"] for host, request in asked.items()}
    assert {each[1:3] for each in steps() if each[0] != 3} == set(models.items())
    assert ("claude-haiku" in models["claude"], "haiku" in models["codex"]) == (True, False)
    for words in ("started on codex, in place of claude", "review will not go to codex", "go back"):
        assert words in result.out
    [map] = project.ok("stats", "--by", "model")["maps"]
    split = {each["host"]: each["visits"] for each in map["nodes"] if each["node"] == "work"}
    assert split == {"claude": 2, "codex": 2}
