"""Reading a host's output, however it is cut into pieces."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from os_sdlc.hosts.claude.launch import ClaudeSession
from os_sdlc.hosts.codex.launch import CodexSession
from os_sdlc.hosts.session import PlainSession
from os_sdlc.text import MAX_TEXT_BYTES

DONE = "Ça y est.\nverdict: done"
TOOL = {"type": "assistant", "message": {"content": [{"type": "tool_use"}]}}
TASK = {"type": "system", "subtype": "task_started", "task_id": "t"}
TASK_OVER = {**TASK, "subtype": "task_notification"}
COMMAND = {"type": "item.started", "item": {"type": "command_execution"}}
FAILED = {"type": "turn.failed", "error": {"message": "Broke"}}


def says(text, **more):
    return {"type": "assistant", "message": {"content": [{"type": "text", "text": text}]}, **more}


def result(text, **more):
    return {"type": "result", "result": text, **more}


def item(text):
    return {"type": "item.completed", "item": {"type": "agent_message", "text": text}}


def printed(events):
    return "\n".join(json.dumps(each, ensure_ascii=False) for each in events).encode()


def read(session, *pieces):
    for piece in pieces:
        session.feed(piece)
        session.report()
    return session.report()


BROKE = [says("Broke", error="unknown"), result("Broke", is_error=True)]


@pytest.mark.parametrize(
    ("session", "events", "message", "conclusive", "finished", "error"),
    [
        (ClaudeSession, [says(DONE), result(DONE)], DONE, True, True, None),
        (ClaudeSession, [says(DONE)], DONE, False, False, None),
        (ClaudeSession, [result(DONE), result("")], DONE, True, True, None),
        (ClaudeSession, [result("Waiting."), result(DONE)], DONE, True, True, None),
        (ClaudeSession, [says(DONE), *BROKE], DONE, False, True, "Broke"),
        (ClaudeSession, [result(DONE), *BROKE], DONE, True, True, "Broke"),
        (ClaudeSession, [result(DONE), TOOL], DONE, False, False, None),
        (ClaudeSession, [TASK, result(DONE)], DONE, True, False, None),
        (ClaudeSession, [TASK, TASK_OVER, result(DONE)], DONE, True, True, None),
        (ClaudeSession, [says(DONE), says("No."), result(DONE)], "No.", False, True, None),
        (ClaudeSession, [says("A"), says(DONE, parent_tool_use_id="x")], "A", False, False, None),
        (CodexSession, [item("Looking."), item(DONE), FAILED], DONE, True, True, "Broke"),
        (CodexSession, [item(DONE), COMMAND, FAILED], DONE, False, True, "Broke"),
        (CodexSession, [item(DONE), item(""), {"type": "turn.completed"}], DONE, True, True, None),
    ],
)
@given(cut=st.integers(0, 400))
def test_the_last_words_are_found(session, events, message, conclusive, finished, error, cut):
    output = b"not JSON\n[]\n" + printed(events)
    report = read(session("A brief."), output[:cut], output[cut:])
    assert (report.message, report.error) == (message, error)
    assert (report.conclusive, report.finished) == (conclusive, finished)


def test_a_handoff_is_remembered_after_any_number_of_remarks():
    remarks = [says(f"Remark {n}.") for n in range(50)]
    report = read(ClaudeSession("A brief."), printed([says(DONE), *remarks]))
    assert (report.earlier, report.message) == ((DONE,), "Remark 49.")


def test_tokens_are_those_of_every_model_and_unknown_once_more_is_spent():
    models = {
        "big": {"inputTokens": 1, "cacheReadInputTokens": 10, "outputTokens": 2},
        "small": {"inputTokens": 100, "cacheCreationInputTokens": 1000, "outputTokens": 20},
    }
    counted = result(DONE, total_cost_usd=0.5, modelUsage=models, usage={"input_tokens": 1})
    cut_short = result("", total_cost_usd=0, modelUsage={}, usage={"input_tokens": 0})
    assert read(ClaudeSession("A brief."), printed([counted])).usage == (0.5, 1111, 22)
    assert read(ClaudeSession("A brief."), printed([counted, TOOL])).usage == (None, None, None)
    assert read(ClaudeSession("A brief."), printed([TOOL, cut_short])).usage == (None, None, None)


def test_plain_output_is_whole_up_to_the_limit_and_then_loses_its_middle():
    whole = b"A" + b"." * (MAX_TEXT_BYTES - 2) + b"Z"
    assert read(PlainSession("A brief."), whole[:5], whole[5:]).message == whole.decode()
    cut = read(PlainSession("A brief."), whole, b"!").message
    assert (cut[0], cut[-2:], "left out" in cut, len(cut) < MAX_TEXT_BYTES) == (
        "A",
        "Z!",
        True,
        True,
    )
