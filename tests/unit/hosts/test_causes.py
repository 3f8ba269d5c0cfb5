"""The cause of a failure comes from the host's fields or words, and never from the agent's."""

from datetime import UTC, datetime

import pytest

from os_sdlc.hosts import transcripts
from os_sdlc.hosts.claude.launch import ClaudeSession
from os_sdlc.hosts.claude.transcripts import cause_of
from os_sdlc.hosts.codex.launch import CodexSession
from os_sdlc.hosts.command import ShellCommand
from os_sdlc.hosts.registry import host_named
from os_sdlc.hosts.session import Report
from tests.unit.hosts.test_host_output import item, printed, read, result, says

SECONDS = 2_000_000_000
RESET = datetime.fromtimestamp(SECONDS, UTC)
THREAD = "0199aaaa-bbbb-4ccc-8ddd-eeeeffff0000"

NONE = (None, False, None)
UNTIL_RESET, WAITABLE = ("usage_limit", True, RESET), ("usage_limit", True, None)
FINAL, BUDGET = ("usage_limit", False, None), ("budget", False, None)
LOGGED_OUT, API_ERROR = ("logged_out", False, None), ("api_error", False, None)

WORDINGS = {
    "You've hit your 5-hour limit · resets 5:40pm (UTC)": WAITABLE,
    "You\u2019ve hit your usage limit. Try again at 10:39 AM.": WAITABLE,
    "Weekly limit reached, back on Monday": WAITABLE,
    "API Error: Request rejected (429)": WAITABLE,
    "exceeded retry limit, last status: 429 Too Many Requests": WAITABLE,
    "rate_limit_error": WAITABLE,
    "Account is out of extra usage, back at 4am": FINAL,
    "You're out of usage credits": FINAL,
    "Credit balance is too low": FINAL,
    "Your workspace is out of credits. Add credits to continue.": FINAL,
    "This workspace is out of credits.": FINAL,
    "You hit your spend cap for this workspace.": FINAL,
    "You've hit your monthly spend limit": FINAL,
    "Your API project has reached its spend limit.": FINAL,
    "API Error: 400 You have reached your specified API usage limits.": FINAL,
    "Quota exceeded. Check your plan and billing details.": FINAL,
    "You exceeded your current quota.": FINAL,
    "budget reached": BUDGET,
    "Not logged in · Please run /login": LOGGED_OUT,
    "unexpected status 401 Unauthorized: The token has expired.": LOGGED_OUT,
    "OAuth token has expired. Please obtain a new token.": LOGGED_OUT,
    "OAuth token revoked": LOGGED_OUT,
    "Your access token could not be refreshed.": LOGGED_OUT,
    "Your refresh token was already used.": LOGGED_OUT,
    "Your session has expired.": LOGGED_OUT,
    "Login expired": LOGGED_OUT,
    "Authentication failed.": LOGGED_OUT,
    "Authentication required": LOGGED_OUT,
    "Failed to authenticate.": LOGGED_OUT,
    "Unauthorized": LOGGED_OUT,
    "Incorrect API key provided": LOGGED_OUT,
    "API key not valid. Please pass a valid API key.": LOGGED_OUT,
    "invalid x-api-key": LOGGED_OUT,
    "Bad credentials": LOGGED_OUT,
    "invalid_grant": LOGGED_OUT,
    "token_expired": LOGGED_OUT,
    "Please run `codex login`.": LOGGED_OUT,
    "SyntaxError: invalid token": NONE,
    "FAILED tests/test_token_expired.py": NONE,
    "Selected model is at capacity. Please try a different model.": API_ERROR,
    "We\u2019re currently experiencing high demand, which may cause temporary errors.": API_ERROR,
    "API Error: 529 Overloaded.": API_ERROR,
    "FAILED tests/test_quota.py::test_x": NONE,
    "quota.py:429: AssertionError": NONE,
}


def diagnosis(report):
    return report.cause, report.can_be_waited_out, report.resets_at


def ending(host, events, status=1, stderr=""):
    session = {"claude": ClaudeSession, "codex": CodexSession}[host]("A brief.")
    return host_named(host).explain_exit(read(session, printed(events)), status, stderr)


def turn_failed(message):
    return {"type": "turn.failed", "error": {"message": message}}


@pytest.mark.parametrize(("words", "expected"), WORDINGS.items())
def test_a_hosts_own_words_give_the_cause(words, expected):
    reports = [
        ending("claude", [result(words, is_error=True)]),
        ending("codex", [turn_failed(words)]),
        ending("claude", [], stderr=f"Starting.\n{words}\n"),
        ending("codex", [], stderr=words),
        ShellCommand("true").explain_exit(Report(error=words), 1, ""),  # as a plug-in's session
    ]
    assert [diagnosis(each) for each in reports] == [expected] * 5


@pytest.mark.parametrize("words", WORDINGS)
@pytest.mark.parametrize("status", [0, 1, 75])
def test_an_agents_words_give_none(words, status):
    reports = [
        ending("claude", [says(words), result(words)], status),
        ending("claude", [says(words), result(words, is_error=True)], status),
        ending("codex", [item(words)], status, stderr=words),
        ending("codex", [item(words), turn_failed("Broke")], status),
    ]
    assert [diagnosis(each) for each in reports] == [NONE] * 4


def limits(status, **more):
    return {"type": "rate_limit_event", "rate_limit_info": {"status": status, **more}}


def refused(error, status=None, api_error=None, text="No.", **details):
    ended = result(text, is_error=True, api_error_status=status, api_error=api_error)
    return [says(text, error=error, api_error_params=details), ended]


def capped(**fields):
    return {"type": "result", "is_error": True, "errors": ["Enough."], **fields}


REJECTED, HEALTHY = limits("rejected", resetsAt=SECONDS), limits("allowed", resetsAt=SECONDS)
PLAN = ("rate_limit", 429, "usage_limit_reached")


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        ([REJECTED, *refused(*PLAN, limit_kind="session")], UNTIL_RESET),
        (refused(*PLAN, rate_limit_info=REJECTED["rate_limit_info"]), UNTIL_RESET),
        ([REJECTED, *refused(*PLAN, text="Out of extra usage, resets at 4am")], UNTIL_RESET),
        ([REJECTED, *refused(*PLAN, limit_kind="out_of_credits")], FINAL),
        ([limits("rejected", rateLimitType="overage", resetsAt=SECONDS), *refused(*PLAN)], FINAL),
        ([limits("rejected", resetsAt="soon"), *refused(*PLAN)], WAITABLE),
        ([limits("rejected", resetsAt=1e99), *refused(*PLAN)], WAITABLE),
        ([HEALTHY, *refused("rate_limit")], WAITABLE),
        (refused(None, 429)[1:], WAITABLE),
        (refused(None, None, "usage_limit_reached")[1:], WAITABLE),
        (refused("billing_error"), FINAL),
        (refused("authentication_failed"), LOGGED_OUT),
        (refused(None, 401)[1:], LOGGED_OUT),
        ([REJECTED, *refused("server_error", 529, text="A rate limit, perhaps")], API_ERROR),
        (refused("unknown", 400), API_ERROR),
        (refused("unknown", 403, text="Your token has been revoked."), LOGGED_OUT),
        (refused("unknown", 403, text="Unauthorized to use this model."), API_ERROR),
        (refused("unknown", 400, text="You have reached your specified API usage limits."), FINAL),
        ([capped(subtype="error_max_budget_usd")], BUDGET),
        ([capped(terminal_reason="budget_exhausted")], BUDGET),
        ([capped(subtype="error_max_turns", terminal_reason="max_turns")], NONE),
        ([HEALTHY, says("Done."), result("Done.")], NONE),
        ([REJECTED, says("On credits."), result("On credits.")], NONE),
        ([REJECTED, *refused(*PLAN), says("Woken."), result("Woken.")], NONE),
        ([says("No.", error="rate_limit", parent_tool_use_id="x"), capped()], NONE),
    ],
)
def test_claude_codes_fields_give_the_cause(events, expected):
    assert diagnosis(ending("claude", events)) == expected


def event(kind, **fields):
    return {"type": "event_msg", "payload": {"type": kind, **fields}}


def closed(code, message="No."):
    return event("task_complete", error={"message": message, "codex_error_info": code})


def windows(*pairs):
    full = ({"used_percent": used, "resets_at": SECONDS + later} for used, later in pairs)
    limits = dict(zip(("primary", "secondary"), full, strict=False))
    return event("token_count", rate_limits={"secondary": None, **limits})


USED_UP = closed("usage_limit_exceeded")


@pytest.mark.parametrize(
    ("rollout", "expected"),
    [
        ([windows((100.0, 0)), USED_UP], UNTIL_RESET),
        ([windows((100, -60), (100, 0)), USED_UP], UNTIL_RESET),
        ([windows((100, 0), (99, 60)), USED_UP], UNTIL_RESET),
        ([windows((100, -60)), windows((100, 0)), USED_UP], UNTIL_RESET),
        ([windows((40, 0)), USED_UP], WAITABLE),
        ([windows((100, 0)), USED_UP, event("task_started"), USED_UP], WAITABLE),
        ([closed("rate_limit_exceeded")], WAITABLE),
        ([closed({"response_too_many_failed_attempts": {"http_status_code": 429}})], WAITABLE),
        ([windows((100, 0)), closed("project_spend_limit_exceeded")], FINAL),
        ([closed("api_key_spend_limit_exceeded")], FINAL),
        ([closed("organization_spend_limit_exceeded")], FINAL),
        ([closed("session_budget_exceeded")], BUDGET),
        ([closed("unauthorized")], LOGGED_OUT),
        ([closed({"http_connection_failed": {"http_status_code": 401}})], LOGGED_OUT),
        ([closed({"response_stream_disconnected": {"http_status_code": None}})], API_ERROR),
        ([closed("server_overloaded")], API_ERROR),
        ([closed("other")], NONE),
        ([closed(["unheard of"])], NONE),
        ([closed("usage_limit_exceeded", "An earlier turn's error.")], NONE),
    ],
)
def test_codexs_rollout_gives_the_cause(tmp_path, monkeypatch, rollout, expected):
    monkeypatch.setenv("CODEX_HOME", str(tmp_path))
    path = tmp_path / f"sessions/2030/01/01/rollout-x-{THREAD}.jsonl"
    path.parent.mkdir(parents=True)
    path.write_bytes(printed(rollout))
    events = [{"type": "thread.started", "thread_id": THREAD}, turn_failed("No.")]
    assert diagnosis(ending("codex", events)) == expected


@pytest.mark.parametrize(
    ("status", "stdout", "stderr", "expected"),
    [
        (75, "", "", WAITABLE),
        (75, f"Busy.\nresets_at: {SECONDS}\n\n", "Later.", UNTIL_RESET),
        (75, "Busy.", f"Later.\r\nresets_at: {SECONDS}.5\r\n", UNTIL_RESET),
        (75, f"resets_at: {SECONDS}\nBusy.", "", WAITABLE),
        (75, "resets_at: tomorrow", "resets_at: 999999999999", WAITABLE),
        (1, f"resets_at: {SECONDS}", "", NONE),
        (1, "", "curl: the server said 429\nGiving up.", FINAL),
        (1, "Working.\nQuota exceeded.\nBye.", "", FINAL),
        (1, "You've hit your limit · resets 4am", "", FINAL),
        (1, "You exceeded your current quota.", "", FINAL),
        (1, "Error: rate limit exceeded", "", FINAL),
        (1, "API Error: Request rejected (429)", "", FINAL),
        (1, "The test expected 429 and got 200.", "", NONE),
        (1, "Error: expected 429", "", NONE),
        (1, "I fixed the rate limit.", "", NONE),
        (1, "", "Starting.\nError: your token has expired.", LOGGED_OUT),
        (1, "Not logged in · Please run /login", "", LOGGED_OUT),
        (1, "The page now says that the login expired.", "", NONE),
        (0, "", "Not logged in", NONE),
        (1, "quota.py:429: AssertionError", "FAILED tests/test_quota.py: 401", NONE),
        (0, "Rate limit added.", "429", NONE),
    ],
)
def test_an_agent_commands_exit_gives_the_cause(status, stdout, stderr, expected):
    assert diagnosis(ShellCommand("true").explain_exit(Report(stdout), status, stderr)) == expected


@pytest.mark.parametrize(
    ("report", "status", "stderr", "error"),
    [
        (Report("Done."), 0, "A warning.", None),
        (Report(), 3, "", "exit 3"),
        (Report("One.\nTwo.\n"), 1, "\n", "exit 1: Two."),
        (Report("One."), 75, f"Busy.\nresets_at: {SECONDS}", "exit 75: Busy."),
        (Report(error="Broke"), 1, "Bye.", "Broke"),
    ],
)
def test_an_exit_with_no_error_gets_its_last_line(report, status, stderr, error):
    assert ShellCommand("true").explain_exit(report, status, stderr).error == error


@pytest.mark.parametrize(
    ("error", "text", "cause"),
    [
        ("rate_limit", "", "usage_limit"),
        ("billing_error", "", "usage_limit"),
        ("unknown", "You have reached your specified API usage limits.", "usage_limit"),
        ("authentication_failed", "", "logged_out"),
        ("server_error", "", "api_error"),
        (None, "", "api_error"),
    ],
)
def test_claude_codes_hooks_and_transcripts_give_the_cause(tmp_path, error, text, cause):
    (path := tmp_path / "t").write_bytes(printed([says(text, isApiErrorMessage=True, error=error)]))
    assert cause_of(error or "", text) == transcripts.probe(str(path)).cause == cause


@pytest.mark.parametrize(("named", "kept"), [(THREAD, THREAD), ("--yolo", None), (7, None)])
def test_the_session_is_known_from_the_first_event(named, kept):
    init = {"type": "system", "subtype": "init", "session_id": named}
    assert read(ClaudeSession(""), printed([init])).session_id == kept
    started = {"type": "thread.started", "thread_id": named}
    assert read(CodexSession(""), printed([started])).session_id == kept


@pytest.mark.parametrize(
    ("cause", "resets_at", "expected"),
    [
        ("usage_limit", datetime.fromtimestamp(SECONDS), UNTIL_RESET),
        ("usage_limit", "soon", WAITABLE),
        ("tired", RESET, NONE),
    ],
)
def test_a_plug_ins_own_cause_is_kept_if_it_is_one(cause, resets_at, expected):
    report = Report(error="No.", cause=cause, can_be_waited_out=True, resets_at=resets_at)
    assert diagnosis(ShellCommand("true").explain_exit(report, 1, "")) == expected
