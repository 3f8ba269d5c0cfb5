"""The ACP client, against an agent of our own that can misbehave."""

import json
import shlex
import sys
import tracemalloc
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from os_sdlc.hosts.acp import protocol
from os_sdlc.hosts.acp.agents import Copilot
from os_sdlc.hosts.acp.follower import Diary, Follower
from os_sdlc.hosts.acp.opencode_launcher import asking
from os_sdlc.hosts.acp.policy import Policy
from os_sdlc.hosts.acp.protocol import Profile
from os_sdlc.hosts.acp.session import OPENING_SECONDS, AcpSession, Wishes
from os_sdlc.hosts.permissions import Grants
from os_sdlc.text import MIB
from tests.support import acp_agent
from tests.support.programs import is_running, pid_in
from tests.support.project import finish

DONE = r"say('Did it.\nverd'); say('ict: done')"
UNSETTLED = "stopped_without_settlement"


def command(script):
    return shlex.join([sys.executable, "-S", acp_agent.__file__, script])


def run(project, script, *flags, keys="", after=""):
    project.start(f"nodes: {{work: {{edges: {{done: complete}}, {keys}}}}}")
    project.call("run", "--acp-command", command(script) + after, *flags)
    return project.dispatch(1)


@pytest.mark.parametrize(
    "noise",
    [
        "print('Loaded 3 plug-ins\\n[1, 2]\\n{}')",
        "print('half a line, {\"a\": ', end='')",
        r"sys.stdout.buffer.write(b'\xff\x00\n')",
        "print('x' * 100_000_000, end='')",
        "print('y' * 2_000_000, file=sys.stderr)",
        "print('{\"a\":' * 100_000)",
        "send(id=[1], result=2); send(method=5, params=[]); update('tool_call', rawInput=7)",
        "assert ask('fs/write_text_file', path='x')['error']['code'] == -32601",
    ],
)
def test_noise_loses_no_message(project, noise):
    dispatch = run(project, f"{noise}; {DONE}")
    assert (dispatch["verdict"], dispatch["content"], dispatch["host"]) == (
        "done",
        "Did it.",
        "acp",
    )


@pytest.mark.parametrize(
    ("script", "detail", "cause"),
    [
        ("print('{\"jsonrpc\": ', end=''); sys.exit()", "exited before its turn", None),
        ("answer['result']['stopReason'] = 'max_turn_requests'", "max_turn_requests", None),
        ("answer['error'] = {'code': -32000, 'message': 'Who?'}", "Who?", "logged_out"),
        ("send(id=None, error={'code': 401, 'message': 'What?'})", "What?", "logged_out"),
        ("answer['error'] = {'code': -32603, 'message': 'ENOSPC: full'}", "ENOSPC", None),
        ("answer['error'] = {'code': 429, 'message': 'Later.'}", "Later.", "usage_limit"),
    ],
)
def test_a_turn_that_breaks_keeps_its_verdict_line_but_does_not_pass(
    project, script, detail, cause
):
    dispatch = run(project, f"{DONE}; {script}")
    assert (dispatch["reason"], dispatch["cause"]) == (UNSETTLED, cause)
    assert (detail in dispatch["detail"], dispatch["late_verdict"]) == (True, "done")


def test_what_an_agent_says_of_limits_gives_no_cause(project):
    assert run(project, "say('Error: 429, usage limit')")["cause"] is None


def test_a_verdict_line_that_more_work_followed_does_not_count(project):
    dispatch = run(project, f"{DONE}; may_run('make test')", "--allow", "make test")
    assert (dispatch["reason"], dispatch["late_verdict"]) == (UNSETTLED, "done")


@pytest.mark.parametrize(("status", "verdict"), [("pending", "error"), ("completed", "done")])
def test_a_call_that_ends_after_the_verdict_is_more_work(project, status, verdict):
    before = f"update('tool_call', toolCallId='a', status='{status}')"
    after = "update('tool_call_update', toolCallId='a', status='failed')"
    assert run(project, f"{before}; {DONE}; {after}")["verdict"] == verdict


@pytest.mark.parametrize(
    ("chunks", "error"),
    [
        (["Let me look.", "Error: 429"], "Error: 429"),
        (["Error: 429", "Info: bye"], "Error: 429"),
        (["I saw ", "Error: 429", ", and mended it."], ""),
    ],
)
def test_a_hosts_error_counts_only_as_the_last_word(chunks, error):
    follower = Follower(Copilot.profile, Diary(lambda *_: None))
    for text in chunks:
        follower.take({"sessionUpdate": "agent_message_chunk", "content": {"text": text}})
    assert follower.last_error == error


def test_a_call_that_never_asked_is_seen_to_run():
    follower = Follower(Profile(), Diary(lambda *_: None))
    follower.take({"sessionUpdate": "tool_call", "toolCallId": "a", "status": "in_progress"})
    assert [follower.others_are_running({"toolCallId": id}) for id in "ab"] == [False, True]


def test_after_a_refusal_it_is_prompted_again_five_times(project):
    dispatch = run(project, "may_run('rm x'); open('prompts', 'w').write(repr(len(prompts)))")
    assert (project.root / "prompts").read_text() == "6"
    assert "`rm x` was refused" in dispatch["detail"]


def test_it_is_reminded_once(project):
    script = f"if 'is not settled' in prompts[-1]: {DONE}"
    assert run(project, script, keys="remind: true")["verdict"] == "done"


def test_it_cant_pass_on_a_running_gate(project):
    gate = ["os-sdlc", "gate", "--", "sh", "-c", "echo $$ > pid; echo; exec sleep 99"]
    start = f"import subprocess as s; s.Popen({gate}, stdin=-3, stdout=-1).stdout.readline()"
    dispatch = run(
        project, f"if len(prompts) == 1: {start}\nelse: assert '--wait' in prompts[-1]\n{DONE}"
    )
    assert (dispatch["reason"], dispatch["late_verdict"]) == (UNSETTLED, "done")
    assert "its gate was still running" in dispatch["detail"]
    assert not is_running(pid_in(project.root / "pid"))


def test_one_that_does_not_exit_is_ended(project):
    dispatch = run(project, "say('Half.')", after="; echo $$ > pid; exec sleep 999")
    assert (dispatch["reason"], dispatch["late_content"]) == (UNSETTLED, "Half.")
    assert not is_running(pid_in(project.root / "pid"))


def test_one_that_never_answers_fails_at_its_deadline(project):
    project.start()
    runner = project.spawn("run", "--acp-command", "echo $$ > pid; exec sleep 999")
    agent = pid_in(project.root / "pid")
    project.expire(1)
    finish(runner)
    assert (project.ending(1), is_running(agent)) == ("deadline_exceeded", False)


def test_a_cancel_is_asked_for_before_any_signal(project):
    project.start()
    script = "import os; open('pid', 'w').write(str(os.getpid())); line = input(); "
    runner = project.spawn("run", "--acp-command", command(script + "say(line)"))
    pid_in(project.root / "pid")
    project.ok("cancel", 1)
    finish(runner)
    assert "session/cancel" in project.dispatch(1)["late_content"]


MODES = [{"value": "auto"}, {"value": "default"}]


@pytest.mark.parametrize("choices", [MODES, [{"group": "all", "options": MODES}]])
def test_a_mode_that_is_only_a_config_option_is_set(project, monkeypatch, choices):
    option = {"id": "approval", "category": "mode", "currentValue": "auto", "options": choices}
    monkeypatch.setenv("CONFIG_OPTIONS", json.dumps([option]))
    dispatch = run(project, r"say(config[0]['currentValue'] + '\nverdict: done')")
    assert (dispatch["verdict"], dispatch["content"]) == ("done", "default")


def test_a_model_that_it_lacks_fails_before_any_prompt(project):
    assert "it has no model big" in run(project, DONE, keys="model: big")["detail"]


@pytest.mark.parametrize(
    ("keys", "flags", "code"),
    [
        ("host: acp", (), "host_missing"),
        ("host: gemini", (), "host_missing"),
        ("agent: mine", ("--acp-command", "true"), "unknown_agent"),
        ("", ("--acp-command", "./nowhere"), "bad_agent_command"),
    ],
)
def test_what_cant_start_is_refused_before_a_dispatch_is_spent(project, keys, flags, code):
    project.start(f"nodes: {{work: {{edges: {{done: complete}}, {keys}}}}}")
    assert project.error("run", *flags)["code"] == code
    assert project.history()["dispatches"] == []


def session():
    nowhere = SimpleNamespace(write=len, close=int, log=len)
    made = AcpSession("Go.", Wishes("."), Profile(), Policy(".", "h", "l", (), True, Grants()))
    made.supervisor = nowhere
    made.start(nowhere)
    return made


def test_it_gives_up_on_a_program_that_opens_no_session():
    silent = session()
    silent.tick(OPENING_SECONDS + 1)
    assert (silent.report().finished, "speak ACP" in silent.report().error) == (True, True)


@pytest.mark.parametrize(
    "update",
    [
        None,
        '"sessionUpdate": "agent_message_chunk", "content": {"text": "TEXT"}',
        '"sessionUpdate": "tool_call", "toolCallId": "ID", "title": "TEXT"',
    ],
)
def test_memory_is_bounded_whatever_comes(update):
    flooded = session()
    flooded.feed(b'{"jsonrpc": "2.0", "id": 1, "result": {"protocolVersion": 1}}\n')
    flooded.feed(b'{"jsonrpc": "2.0", "id": 2, "result": {"sessionId": "s"}}\n')
    head = '{"jsonrpc": "2.0", "method": "session/update", "params": {"sessionId": "s", "update": {'
    line = (f"{head}{update}}}}}}}\n" if update else "TEXT").replace("TEXT", "x" * MIB)
    tracemalloc.start()
    for id in range(200):
        flooded.feed(line.replace("ID", str(id)).encode())
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 80 * MIB
    assert bool(flooded.report().message) == ("chunk" in line)


@pytest.mark.parametrize(
    ("error", "cause", "wait"),
    [
        (
            {"code": 429, "message": "Quota exceeded. Please retry after 3600s."},
            "usage_limit",
            3600,
        ),
        ({"code": 429, "message": "Your quota will reset after 1h2m3s."}, "usage_limit", 3723),
        ({"code": -32603, "data": {"details": "401 invalid api key"}}, "logged_out", None),
        ({"code": -32603, "message": "Overloaded; retry in 5s"}, "api_error", None),
        ({"code": -32603, "data": {"errorKind": "rate_limit"}}, "usage_limit", None),
    ],
)
def test_an_errors_cause_and_reset(error, cause, wait):
    now = datetime(2026, 1, 1, tzinfo=UTC)
    found = protocol.diagnosis_of(error, now)
    assert (found.cause, found.resets_at) == (cause, wait and now + timedelta(seconds=wait))


def test_opencode_is_made_to_ask_and_keeps_each_denial_last():
    theirs = {"*": "deny", "bash": {"git *": "allow", "git push *": "deny"}}
    added = {tool: list(rules.items()) for tool, rules in asking(theirs).items()}
    assert added == {
        "bash**": [("*", "deny"), ("git *", "ask"), ("git push *", "deny")],
        "edit**": [("*", "deny")],
        "read**": [
            ("*.env", "deny"),
            ("*.env.*", "deny"),
            ("*.env.example", "allow"),
            ("*", "deny"),
        ],
    }
