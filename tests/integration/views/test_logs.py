"""`logs`: reading, following and printing. tests/slow/hosts has it beside the real hosts."""

import json
import os
import pty
import re
import signal
import subprocess
import tracemalloc
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from os_sdlc import Client
from os_sdlc.api.inspect import log_pages
from os_sdlc.errors import WrongUsage
from os_sdlc.hosts.claude.transcripts import ClaudeNarrator
from os_sdlc.hosts.codex.transcripts import CodexNarrator
from os_sdlc.ledger import bindings, events, tasks
from os_sdlc.model import Source
from os_sdlc.model.replies import Logs
from os_sdlc.system import files, logs
from os_sdlc.views.logs import page
from tests.integration.test_reply_types import mismatches
from tests.support.maps import LINE, REVIEW, SIMPLE
from tests.support.project import finish

CHECK = "nodes: {check: {run: %s, edges: {pass: complete, fail: failed}}}"


def line(**record):
    return json.dumps(record).encode() + b"\n"


def claude(*blocks, type="assistant", **more):
    return line(type=type, session_id="s", message={"content": list(blocks)}, **more)


def says(text, **more):
    return claude({"type": "text", "text": text}, **more)


def calls(id, name="Bash", **input):
    return claude({"type": "tool_use", "id": id, "name": name, "input": input})


def returns(id, content, is_error=False):
    block = {"type": "tool_result", "tool_use_id": id, "content": content, "is_error": is_error}
    return claude(block, type="user")


def codex(**item):
    return line(type="item.completed", item=item)


def append(path, *data):
    with path.open("ab") as file:
        file.write(b"".join(data))


def logged(project, id):
    """Start a dispatch with a log, and with no host named, as an earlier release's runner did."""
    project.ok("subagent-start", id)
    path = project.write(f".os-sdlc/logs/dispatch-{id}.log", b"")
    project.sql("UPDATE dispatches SET log_path = :path WHERE id = :id", path=str(path), id=id)
    return path


def bind(project, id, path, agent="a1"):
    project.ok("subagent-start", id)
    with project.ledger() as ledger, ledger.transaction() as tx:
        bindings.save(tx, bindings.Binding(id, "claude", None, "s", agent, transcript=str(path)))


def told(entries, *kinds):
    wanted = [each for each in entries if each["kind"] in kinds or not kinds]
    return [(each["kind"], each["text"]) for each in wanted if each["kind"] != "step"]


def now():
    return datetime.now(UTC).isoformat()


@pytest.fixture
def log(project):
    return logged(project, project.begin())


@pytest.fixture
def news(project):
    """Each call is one look by a follower that has kept nothing but its position."""
    position = None

    def look(*kinds):
        nonlocal position
        entries = []
        with closing(log_pages(Client().context, 1, after=position, following=True)) as read:
            for each in read:
                entries, position = entries + each["entries"], each["position"]
                if not each["more"]:
                    break
        return told(entries, *kinds)

    return look


def test_a_whole_task_in_json(each_database, project, log):
    append(log, says("Hello."), calls("a", command="make"), returns("a", "Exit code 2\nno", True))
    project.stop(1, "error")
    project.ok("answer", project.steps()[0]["dispatch_id"], "abandon", "--note", "Enough.")

    reply = project.ok("logs", 1)
    assert [each["kind"] for each in reply["entries"]] == [
        *("step", "said", "command", "result", "ended", "step", "note", "ended", "finished")
    ]
    result = reply["entries"][3]
    assert (result["call"], result["text"], result["exit_status"]) == ("make", "no", 2)
    assert reply == Client().logs(1)
    assert mismatches(Client().logs(1), Logs) == []
    followed = project.run("logs", 1, "-f", "--json").out.splitlines()
    assert list(map(json.loads, followed)) == reply["entries"]


def test_overlapping_calls_long_output_and_refusals_read_well(project, log):
    append(log, calls("a", command="seq 100"), calls("b", "Read", file_path=f"{project.root}/x"))
    append(log, returns("b", "the whole file"), returns("a", "\n".join(map(str, range(100)))))
    append(log, calls("c", "Edit", file_path=f"{project.root}/y"), returns("c", "Refused.", True))
    append(log, says("Found it.", parent_tool_use_id="d"))

    assert project.run("logs", 1).out.splitlines()[1:] == [
        *("  $ seq 100", "  tool Read x", "    from seq 100"),
        *(f"    │ {each}" for each in (0, 1, 2, 3, "… 88 more lines", *range(92, 100))),
        *("  edit y", "    │ Refused.", "    ✗ failed", "  ↳ Found it."),
    ]


def test_branches_can_be_told_apart(project):
    project.begin(REVIEW)
    append(logged(project, 1), says("One.\nTwo."))
    append(logged(project, 2), codex(type="agent_message", text="Three."))

    lines = project.run("logs", 1).out.splitlines()
    assert [each for each in lines if each and "──" not in each] == [
        *("[bugs]   One.", "[bugs]   Two.", "[security]   Three.")
    ]


def test_a_plain_agent_and_its_stderr(project):
    project.start()
    project.call("run", "--agent-command", r"printf 'caf\351\nverdict: done'; echo careful >&2")

    assert project.run("logs", 1).out.splitlines()[1:4] == [
        *("  caf\N{REPLACEMENT CHARACTER}", "  verdict: done", "  stderr │ careful")
    ]
    child = project.spawn("logs", 1, "--raw", text=False)
    raw = finish(child)
    assert raw.out == b"caf\xe9\nverdict: done\n"
    assert b"careful\n" in raw.err


@pytest.mark.parametrize(("verdict", "shown"), [("done", []), ("error", [("output", "WARNING")])])
def test_codexs_stderr_is_shown_only_for_a_failure(project, log, verdict, shown):
    append(log, line(type="thread.started"))
    append(log.with_suffix(".stderr.log"), b"WARNING\n")
    project.stop(1, verdict)
    assert told(project.ok("logs", 1)["entries"], "output") == shown


def test_half_a_line_waits_for_its_other_half(log, news):
    whole = says("Één.").replace(rb"\u00c9", "É".encode())
    half = whole.index(b"\xc3") + 1
    append(log, whole[:half])
    assert news() == []
    append(log, whole[half:], calls("a", command="make"))
    assert news() == [("said", "Één."), ("command", "make")]
    append(log, returns("a", "made"))
    assert news() == [("result", "made")]
    assert news() == []


def test_a_log_that_is_begun_anew_is_read_anew(log, news):
    append(log, b"first check\n")
    assert news() == [("said", "first check")]
    log.write_bytes(b"the second check\n")
    assert news() == [("said", "the second check")]


def test_a_full_log_its_gap_and_a_resumed_session(project, log, news):
    filler = line(type="system", session_id="s", padding="x" * 50_000)
    with logs.Log(str(log)) as written:
        written.add(says("First.") + filler * 160)
        assert [text[:16] for _, text in news()] == ["First.", "Its log is full."]
        written.add(says("Last.") + b'{"type": "cut off')
    with logs.Log(str(log), append=True) as written:
        written.add(says("Resumed."))

    seen = news()
    assert [text for kind, text in seen if kind != "notice"] == ["Last.", "Resumed."]
    assert any("os-sdlc left out" in text for _, text in seen)


def test_a_huge_line_is_passed_over_and_raw_has_all_of_it(project, log, news, monkeypatch):
    monkeypatch.setattr(files, "LONGEST_LINE", 1000)
    huge = says("x" * 5000)
    append(log, says("Before."), huge[:2500])
    assert [kind for kind, _ in news()] == ["said", "notice"]
    append(log, huge[2500:], says("After."))
    assert news() == [("said", "After.")]
    assert project.run("logs", 1, "--raw").out == log.read_text()


@pytest.mark.parametrize("flags", [(), ("--json",), ("--raw",)])
def test_the_size_of_a_page_changes_nothing(project, monkeypatch, flags):
    project.begin(REVIEW)
    for id in (1, 2):
        log = logged(project, id)
        append(log, *(calls(str(n), command="ls") + returns(str(n), "a") for n in range(3)))
        append(log.with_suffix(".stderr.log"), b"one\ntwo\n")
    project.stop(1, "pass")
    whole = project.run("logs", 1, *flags)
    monkeypatch.setattr(page, "PAGE_BYTES", 1)
    assert project.run("logs", 1, *flags) == whole
    assert "ls" in whole.out


def test_memory_does_not_grow_with_a_transcript(project, tmp_path):
    path = tmp_path / "transcript.jsonl"
    bind(project, project.begin(), path)
    Client().logs(1)  # so that imports are not counted
    append(path, says("x" * 10_000) * 3000)
    tracemalloc.start()
    try:
        said = sum(len(told(each["entries"], "said")) for each in log_pages(Client().context, 1))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert said == 3000
    assert peak < path.stat().st_size / 3


def test_a_session_that_does_two_steps_shows_only_each_steps_part(project, tmp_path):
    path = tmp_path / "session.jsonl"
    append(path, says("Private.", timestamp="2020-01-01T00:00:00Z"))
    project.start(LINE)
    for id in (1, 2):
        project.steps()
        bind(project, id, path, agent="s")
        append(path, says(f"Step {id}.", timestamp=now()))
        project.stop(id)
    append(path, says("Private too.", timestamp=now()))

    said = [each for each in project.ok("logs", 1)["entries"] if each["kind"] == "said"]
    assert [(each["dispatch_id"], each["text"]) for each in said] == [
        (1, "Step 1."),
        (2, "Step 2."),
    ]


def test_a_forked_subagent_does_not_say_its_parents_words(project, log):
    def message(ordinal, text):
        item = {"type": "AgentMessage", "content": [{"text": text}]}
        payload = {"type": "item_completed", "item": item}
        return line(type="event_msg", ordinal=ordinal, payload=payload)

    append(log, line(type="session_meta", ordinal=0, payload={"subagent_history_start_ordinal": 2}))
    append(log, message(1, "The parent's."), message(2, "Its own."))
    assert told(project.ok("logs", 1)["entries"]) == [("said", "Its own.")]


def test_a_note_stands_where_it_was_given(project, log):
    append(log, says("Before.", timestamp=now()))
    with project.ledger() as ledger, ledger.transaction() as tx:
        events.append(
            tx, tasks.get(tx, 1), "told", Source.PERSON, ledger.now(), content="Use tabs."
        )
    append(log, says("After.", timestamp=now()))
    assert [text for _, text in told(project.ok("logs", 1)["entries"])] == [
        *("Before.", "Use tabs.", "After.")
    ]


def test_a_gate_in_the_background_is_shown_and_a_strangers_is_not(project, log):
    append(log, calls("a", command='os-sdlc gate -- echo "3 passed"'))
    append(log, returns("a", "Command running in background with ID: b1."))
    project.call("gate", "--", "echo", "not ours")
    project.call("gate", "--", "echo", "3 passed")
    project.stop(1)

    gates = [each for each in project.ok("logs", 1)["entries"] if "gate_id" in each]
    assert [(each["gate_id"], each["text"], each["exit_status"]) for each in gates] == [
        (2, "3 passed", 0)
    ]


def test_a_pruned_log_and_another_machines_are_named_and_the_handoff_stands_in(project, log):
    append(log, says("In the log."))
    project.stop(1, content="The handoff.")
    project.sql("UPDATE implementations SET machine = 'far'")
    assert told(project.ok("logs", 1)["entries"], "notice", "said") == [
        ("notice", "Its log is on the machine far: read it there."),
        ("said", "The handoff."),
    ]
    project.sql("UPDATE implementations SET machine = 'local'")
    log.unlink()
    assert "pruned" in project.run("logs", 1).out
    os.mkfifo(log)
    assert "The handoff." in project.run("logs", 1).out


def test_each_wait_is_told_once(project, news):
    project.start()
    project.advance(seconds=5)
    assert news() == [("waiting", "Waiting for a runner or an orchestrator to hand out work.")]
    project.sql("UPDATE implementations SET paused_at = created_at")
    assert (news(), news()) == ([("waiting", "Paused.")], [])
    assert "os-sdlc unpause 1" in project.run("logs", 1).out
    project.sql("UPDATE implementations SET paused_at = NULL")
    project.steps()
    assert news() == []
    project.advance(seconds=5)
    assert news() == [("waiting", "Waiting for work to be started.")]
    logged(project, 1)
    reset = datetime.now(UTC) + timedelta(hours=3, seconds=30)
    project.sql("UPDATE dispatches SET activity = 'queued', resumes_at = :reset", reset=reset)
    assert "usage limit" in news()[0][1]
    assert "That is in 3h00m." in project.run("logs", 1).out
    project.stop(1, "error")
    assert news("waiting") == [("waiting", "Waiting for a person to answer.")]
    assert project.run("logs", 1).out.endswith("  os-sdlc answer 2 abandon\n")


def test_waiting_for_another_task(project):
    project.start()
    project.start(SIMPLE, "--after", 1)
    assert project.run("logs", 2).out == "… Waiting for task 1.\n"


def test_following_reaps_a_dead_agent_and_ends(project):
    logged(project, project.begin("nodes: {work: {edges: {done: complete}}}"))
    follower = project.spawn("logs", 1, "-f")
    assert "work" in follower.stdout.readline()
    project.expire(1)
    assert follower.wait(30) == 0
    rest = follower.stdout.read()
    assert "deadline_exceeded" in rest
    assert rest.endswith("Task 1: failed\n")


@pytest.mark.parametrize("how", ["Ctrl-C", "head"])
def test_an_idle_follower_ends_quietly(project, log, how):
    follower = project.spawn("logs", 1, "-f")
    follower.stdout.readline()
    if how == "head":
        follower.stdout.close()
    else:
        follower.send_signal(signal.SIGINT)
    assert follower.wait(30) == (141 if how == "head" else 130)
    assert follower.stderr.read() == ""


@pytest.mark.parametrize("flags", [(), ("--raw",)])
def test_at_a_terminal_the_only_escapes_are_our_colours(project, flags):
    project.start(CHECK % r""" "printf '\\033]0;title\\007\\033[2J\\302\\233\\r\\377\\n'" """)
    project.call("run")
    ours, theirs = pty.openpty()
    child = project.spawn("logs", 1, *flags, stdout=theirs, stderr=subprocess.STDOUT)
    os.close(theirs)
    shown = b""
    with open(ours, "rb", buffering=0) as terminal, suppress(OSError):
        while data := terminal.read(4096):
            shown += data
    assert child.wait() == 0

    uncoloured, colours = re.subn(r"\x1b\[[\d;]+m", "", shown.decode())
    assert colours
    assert "␛]0;title␇␛[2J" in uncoloured
    assert uncoloured.replace("\r\n", "").isprintable()
    assert "\x1b" not in project.run("logs", 1).out


def test_bad_input(project):
    project.start()
    assert project.error("logs", 9)["code"] == "unknown_implementation"
    for position in ("", "[]", '{"event": -1, "steps": {}, "waits": []}'):
        with pytest.raises(WrongUsage):
            Client().logs(1, after=position)


KEYS = "type message content payload item command changes input name id error text tool arguments"
WORDS = (
    "assistant user result system tool_use tool_result Bash Edit item.completed item.started error "
    "function_call exec_command command_execution file_change turn.failed '"
)
VALUES = st.recursive(
    st.none() | st.integers() | st.sampled_from(WORDS.split()),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS.split()), inner)
    ),
)


@settings(max_examples=60)
@given(
    st.fixed_dictionaries(
        {"type": st.sampled_from(WORDS.split())},
        optional=dict.fromkeys(("message", "item", "payload", "error"), VALUES),
    )
)
def test_no_shape_of_record_breaks_a_narrator(record):
    for narrator in (ClaudeNarrator(), CodexNarrator()):
        assert all(isinstance(each.text, str) for each in narrator.narrate(record))
