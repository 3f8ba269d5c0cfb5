"""Reading transcripts."""

import json
import os
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from os_sdlc.hosts.transcripts import probe
from tests.support import transcripts as t

THINKING = t.assistant({"type": "thinking", "thinking": "Hm."})
BOOKKEEPING = [{"type": "attachment"}, {"type": "brand-new"}, t.user("x", queueTranscriptOnly=True)]
AUTO_MODE = t.user("When done, call SubagentHandback.", isMeta=True)
NUDGE = t.user("[handback-send-enforce] Go on.", isMeta=True)
STARTED, DONE = t.event("task_started"), t.event("task_complete", last_agent_message="Doné.")


def probed(*records):
    Path("t.jsonl").write_text(t.lines(*records))
    return probe("t.jsonl")


@pytest.mark.parametrize(
    ("records", "state"),
    [
        ([t.user("Go.")], "in_progress"),
        ([t.call()], "in_progress"),
        ([t.call(), t.result("[Request interrupted by user]")], "in_progress"),
        ([THINKING], "in_progress"),
        ([t.assistant("Long", "max_tokens")], "in_progress"),
        ([t.assistant("Streaming", None)], "in_progress"),
        ([t.assistant("Done."), t.user("More.")], "in_progress"),
        ([t.assistant("Done."), t.user("Stop hook feedback: no")], "in_progress"),
        ([AUTO_MODE, t.assistant("Done.")], "in_progress"),
        ([AUTO_MODE, *[t.assistant("Done."), NUDGE] * 3, t.assistant("Done.")], "complete"),
        ([t.assistant("Done."), t.user("<command-name>/cost</command-name>")], "complete"),
        ([t.call("SubagentHandback"), t.result("ok", toolEndsTurn=True)], "complete"),
        ([t.assistant("API Error", "stop_sequence", isApiErrorMessage=True)], "failed"),
        (
            [t.call(), t.user([{"type": "text", "text": "[Request interrupted by user]"}])],
            "aborted",
        ),
        ([{"type": "assistant", "message": {"stop_reason": "refusal", "content": []}}], "complete"),
        ([], "unknown"),
    ],
)
def test_claude_code(records, state):
    assert probed(*records, *BOOKKEEPING).state == state


@pytest.mark.parametrize(
    ("records", "state"),
    [
        ([STARTED], "in_progress"),
        ([STARTED, DONE], "complete"),
        ([t.event("turn_started"), t.event("turn_complete")], "complete"),
        ([DONE, STARTED], "in_progress"),
        (
            [DONE, {"type": "response_item", "payload": {"type": "message", "role": "user"}}],
            "in_progress",
        ),
        ([t.event("task_complete", error={"message": "429"})], "failed"),
        ([t.event("turn_aborted")], "aborted"),
        ([t.header(subagent_history_start_ordinal=5), {**DONE, "ordinal": 4}], "in_progress"),
        ([t.header(subagent_history_start_ordinal=5), {**DONE, "ordinal": 5}], "complete"),
    ],
)
def test_codex(records, state):
    turn = probed(*records, t.event("token_count"))
    assert (turn.host, turn.state) == ("codex", state)


def test_the_final_message_is_all_of_its_blocks():
    turn = probed(
        t.assistant("Earlier.", id="m0"), THINKING, t.assistant("One."), t.assistant("Two.")
    )
    assert turn.message == "One.\nTwo."


def test_a_refusal_that_the_host_overrode_is_an_ending():
    Path("t.meta.json").write_text('{"finished": true}')
    turn = probed(t.assistant("Bye."), t.user("Stop hook feedback: no"))
    assert (turn.state, turn.message) == ("complete", "Bye.")


def test_records_of_megabytes_are_finished_but_the_search_is_bounded():
    huge = "x" * (3 << 20)
    assert probed(t.event("task_complete", last_agent_message=huge)).message == huge
    assert probed(t.assistant("Done."), {"type": "attachment", "text": huge}).state == "complete"
    assert probed(t.assistant("Done."), *BOOKKEEPING * 5000).state == "unknown"


def test_whatever_is_no_transcript_is_unknown(project):
    os.mkfifo("fifo")
    with open("sparse", "wb") as file:
        file.truncate(1 << 36)
    ended = t.lines(t.assistant("Done.")).encode()
    for name, data in {
        "empty": b"",
        "binary": bytes(range(256)) * 99,
        "torn": ended + b'{"ty',
        "list": ended + b"[]\n",
        "deep": b"[" * 10**5,
    }.items():
        project.write(name, data)
    for path in (
        "missing",
        ".",
        "fifo",
        "/dev/zero",
        "sparse",
        "empty",
        "binary",
        "torn",
        "list",
        "deep",
    ):
        assert project.ok("probe", path) == {"host": None, "turn": "unknown", "at": None}


STEPS = {
    "claude": [
        ([t.user("Gó.")], False),
        ([t.call(), t.result("end_turn")], False),
        ([THINKING], False),
        ([t.assistant("Doné.")], True),
    ],
    "codex": [([STARTED], False), ([t.event("turn_aborted")], False), ([DONE], True)],
}


@settings(max_examples=40)
@given(
    st.sampled_from(list(STEPS)).flatmap(
        lambda host: st.lists(st.sampled_from(STEPS[host]), max_size=4)
    )
)
def test_cut_at_any_byte_it_reads_complete_only_where_a_turn_had_ended(steps):
    data, endings = b"", set()
    for records, ends in steps:
        for line in t.lines(*records, BOOKKEEPING[0]).splitlines(keepends=True):
            data += line.encode()
            endings |= {len(data) - 1, len(data)} if ends else set()
    Path("cut.jsonl").write_bytes(data)
    complete = set()
    for size in reversed(range(len(data) + 1)):
        os.truncate("cut.jsonl", size)
        complete |= {size} if probe("cut.jsonl").state == "complete" else set()
    assert complete == endings


JSON = st.recursive(
    st.none()
    | st.integers()
    | st.sampled_from(["user", "assistant", "text", "event_msg", "end_turn"]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(
            st.sampled_from(["type", "message", "content", "payload", "timestamp", "text"]), inner
        )
    ),
)


@settings(max_examples=300)
@given(st.lists(JSON, max_size=3))
def test_records_of_any_shape_never_crash_it_or_read_complete(records):
    Path("odd.jsonl").write_text("".join(json.dumps(each) + "\n" for each in records))
    assert probe("odd.jsonl").state in ("unknown", "in_progress")
