"""What the real hosts say when they are refused, and how their sessions go on afterwards."""

import json
from datetime import UTC, datetime
from pathlib import Path

import pytest

from os_sdlc.hosts import transcripts
from os_sdlc.hosts.launch import Launch
from os_sdlc.hosts.registry import host_named
from os_sdlc.ledger.location import locate
from os_sdlc.model import Cause, Node
from tests.slow.hosts import refusals
from tests.slow.hosts.model import Call, Say
from tests.slow.hosts.parts import launch, shell, wait
from tests.slow.hosts.trying import refusal, was_made

pytestmark = pytest.mark.host
each_host = pytest.mark.parametrize("host", ["claude", "codex"])

RESET = datetime(2040, 1, 1, tzinfo=UTC)
LIMIT = refusals.PlanLimit(int(RESET.timestamp()))
UNKNOWN = "0199aaaa-bbbb-4ccc-8ddd-eeeeffff0000"


@pytest.fixture
def play(project, stage, host, monkeypatch):
    """Run one process of an agent as the runner does, and return the host's report."""
    monkeypatch.setenv("PATH", stage.environment["PATH"])
    stage.use_a_plan()
    project.start()
    location = locate(None, str(project.root))

    def play(agent, *arguments, effort=None, **more):
        node = Node("review", "agent", {}, agent="reviewer", effort=effort)
        wanted = Launch(node, str(project.root), location, arguments, **more)
        player = host_named(host)
        session = player.session(wanted, "Go on.")
        result = stage.run(agent, "sh", "-c", 'echo "Go on." | "$@"', "-", *player.argv(wanted))
        session.feed(result.out.encode())
        return player.explain_exit(session.report(), result.status, result.err[-1000:])

    return play


def always(reply):
    def agent(host, prompt):
        while True:
            yield reply

    return agent


@each_host
@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (LIMIT, (Cause.USAGE_LIMIT, True, RESET)),
        (refusals.Fail(429), (Cause.USAGE_LIMIT, True, None)),
        (refusals.SpentCredits(), (Cause.USAGE_LIMIT, False, None)),
        (refusals.SpendCap(), (Cause.USAGE_LIMIT, False, None)),
        (refusals.LostLogin(), (Cause.LOGGED_OUT, False, None)),
        (refusals.Overloaded(), (Cause.API_ERROR, False, None)),
        (refusals.Fail(400), (Cause.API_ERROR, False, None)),
        (Say("You've hit your usage limit."), (None, False, None)),
    ],
    ids=["plan", "429", "credits", "cap", "login", "overload", "400", "prose"],
)
def test_a_refusal_gives_its_cause_in_the_report_and_the_transcript(play, reply, expected):
    report = play(always(reply))
    assert (report.cause, report.can_be_waited_out, report.resets_at) == expected, report
    [transcript] = Path.home().glob(f".c*/**/*{report.session_id}.jsonl")
    assert transcripts.probe(str(transcript)).cause == report.cause


def limited_then_editing(host, prompt):
    yield shell(host, "echo remembered")
    yield LIMIT
    yield shell(host, "touch made")
    yield Say("Tried.")


READ_ONLY = {
    ".claude/agents/a.md": "---\nname: reviewer\ndescription: x\ntools: Read\n---\nRhyme.",
    ".codex/agents/a.toml": 'name = "reviewer"\ndescription = "x"\nsandbox_mode = "read-only"\n'
    'developer_instructions = "Rhyme."',
}
MAY_EDIT = {"claude": ["--permission-mode", "acceptEdits"], "codex": []}
MAY_NOT_EDIT = {"claude": ["--disallowedTools", "Bash(touch:*)"], "codex": ["-s", "read-only"]}


@each_host
@pytest.mark.parametrize("restricted_by", [None, "its definition", "an argument"])
def test_a_resumed_session_may_do_what_it_could_and_no_more(
    project, stage, play, host, restricted_by
):
    if restricted_by == "its definition":
        for name, text in READ_ONLY.items():
            project.write(name, text)
    arguments = MAY_EDIT[host] + (MAY_NOT_EDIT[host] if restricted_by == "an argument" else [])
    first = play(limited_then_editing, *arguments)
    second = play(None, *arguments, session_id=first.session_id)
    assert (second.session_id, second.message, second.error) == (first.session_id, "Tried.", None)
    assert "echo remembered" in json.dumps(stage.model.requests[-1])
    assert was_made(project, "made") == (restricted_by is None)


@each_host
def test_usage_is_the_whole_sessions(play, host):
    first = play(limited_then_editing)
    second = play(None, session_id=first.session_id)
    assert (second.usage.input_tokens, second.usage.output_tokens) == (300, 60)
    if host_named(host).reports_cost:
        assert second.usage.cost_usd == pytest.approx(3 * first.usage.cost_usd)
    else:
        assert second.usage.cost_usd is None


@pytest.mark.parametrize("host", ["codex"])
def test_usage_stays_unknown_if_subagents_worked_before_the_resume(play):
    def agent(host, prompt):
        if "[os-sdlc dispatch" not in prompt:
            yield launch(host, 9, "default")
            yield wait(host)
            yield LIMIT
        yield Say("Over.")

    second = play(None, session_id=play(agent).session_id)
    assert (second.message, second.usage) == ("Over.", (None, None, None))


@each_host
def test_a_session_that_was_refused_at_once_still_has_its_brief(stage, play):
    def agent(host, prompt):
        yield LIMIT
        yield Say("Over.")

    assert play(None, session_id=play(agent).session_id).message == "Over."
    assert json.dumps(stage.model.requests[-1]).count("Go on.") == 2


@each_host
def test_an_unknown_session_is_named_and_nothing_runs(stage, play):
    report = play(None, session_id=UNKNOWN)
    assert (report.session_id, report.cause, stage.model.requests) == (None, None, [])
    assert UNKNOWN in report.error


@each_host
def test_a_session_that_is_not_saved_has_no_id(play, host):
    report = play(
        always(LIMIT), {"claude": "--no-session-persistence", "codex": "--ephemeral"}[host]
    )
    assert (report.session_id, report.can_be_waited_out) == (None, True)


@pytest.mark.parametrize("host", ["claude"])
def test_the_persons_own_way_to_begin_a_session_gives_way_to_a_resume(play):
    first = play(limited_then_editing, "--session-id", UNKNOWN)
    second = play(None, "--session-id", UNKNOWN, "--fork-session", session_id=first.session_id)
    assert (second.session_id, second.message) == (UNKNOWN, "Tried.")


@each_host
def test_effort_reaches_the_model_before_and_after_a_resume(stage, play, host):
    theirs = {"claude": ["--effort", "high"], "codex": ["-c", "model_reasoning_effort=high"]}[host]
    first = play(limited_then_editing, *theirs, effort="low")
    play(None, *theirs, effort="low", session_id=first.session_id)
    key = {"claude": "output_config", "codex": "reasoning"}[host]
    assert [request[key]["effort"] for request in stage.model.requests] == ["low"] * 4


@pytest.mark.parametrize("host", ["claude"])
@pytest.mark.parametrize(
    ("ours", "theirs", "cause"),
    [
        (0.0, [], Cause.BUDGET),
        (0.0001, ["--max-budget-usd", "50"], Cause.BUDGET),
        (50, ["--max-budget-usd=0.0001"], Cause.BUDGET),
        (50, [], None),
    ],
)
def test_the_lower_budget_ends_the_session(play, ours, theirs, cause):
    def agent(host, prompt):
        yield Call("Bash", {"command": "true"})
        yield Say("Over.")

    report = play(agent, *theirs, budget_usd=ours)
    assert (report.cause, report.message) == (cause, "" if cause else "Over.")
    assert report.usage.cost_usd > 0


def test_an_effort_that_claude_code_would_ignore_is_refused(project, stage):
    project.start("nodes: {review: {agent: reviewer, effort: hihg, edges: {done: complete}}}")
    error = refusal(stage, "claude")
    assert (error["code"], "low, medium, high" in error["remedy"]) == ("host_unsupported", True)
