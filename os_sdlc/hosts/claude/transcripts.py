"""Claude Code's transcripts: one record for each content block, with bookkeeping in between."""

import os
import re
from collections.abc import Iterator
from itertools import takewhile

from os_sdlc.hosts import records
from os_sdlc.hosts.claude.tasks import unfinished
from os_sdlc.hosts.json_fields import part, text_at
from os_sdlc.hosts.turns import Turn, TurnState, time_of
from os_sdlc.ledger.bindings import Binding
from os_sdlc.model import Json
from os_sdlc.system.reading import stat_or_none

HANDBACK = "SubagentHandback"
_ENDINGS = ("end_turn", "stop_sequence", "refusal")
_LOCAL_COMMAND = ("<local-command-", "<command-name>")
_PUSHES = ("Stop hook feedback", "[Your previous response had no visible output")
_NUDGE, _MAX_NUDGES = b"[handback-send-enforce]", 3


def owns(record: Json) -> bool:
    return record.get("type") in ("user", "assistant")


def last_turn(newest_first: Iterator[Json], path: str) -> Turn:
    overridden = False
    for record in newest_first:
        overridden = overridden or "overriding and ending turn" in text_at(record, "content")
        if not owns(record) or _is_bookkeeping(record):
            continue
        if record["type"] == "assistant":
            turn = _after_reply(record, newest_first)
            nudged_on = turn.state == TurnState.COMPLETE and _owes_a_handback(path)
            return Turn(TurnState.IN_PROGRESS, turn.at) if nudged_on else turn
        # The host's last push to go on is written even when the host then gives up.
        if _text(record).startswith(_PUSHES) and (overridden or is_finished(path)):
            reply = next(filter(owns, newest_first), {})
            message = _text(reply) if reply.get("type") == "assistant" else ""
            return Turn(TurnState.COMPLETE, time_of(record), message)
        return _after_input(record, newest_first)
    return Turn()


def _owes_a_handback(path: str) -> bool:
    """Auto mode tells a subagent to end with a tool call, and nudges it on if it doesn't."""
    opening = takewhile(lambda record: record.get("type") != "assistant", records.forwards(path))
    if not any(record.get("isMeta") and HANDBACK in _text(record) for record in opening):
        return False
    return not is_finished(path) and (records.tail(path) or b"").count(_NUDGE) < _MAX_NUDGES


def _is_bookkeeping(record: Json) -> bool:
    if record.get("isApiErrorMessage"):
        return False
    if record.get("type") == "assistant":
        return part(record, "message").get("model") == "<synthetic>"
    flagged = record.get("queueTranscriptOnly") or record.get("isCompactSummary")
    return bool(flagged) or _text(record).startswith(_LOCAL_COMMAND)


def _after_reply(record: Json, earlier: Iterator[Json]) -> Turn:
    at, message = time_of(record), part(record, "message")
    if record.get("isApiErrorMessage"):
        from os_sdlc.hosts.claude.causes import cause_of

        cause = cause_of(text_at(record, "error"), _text(record))
        return Turn(TurnState.FAILED, at, _text(record), cause=cause)
    if calls := _blocks(record, "tool_use"):
        return Turn(TurnState.IN_PROGRESS, at, calling=text_at(calls[-1], "name"))
    thinking = _blocks(record, "thinking") or _blocks(record, "redacted_thinking")
    # Every block repeats the stop reason, so a thinking block has it before the text is written.
    if message.get("stop_reason") not in _ENDINGS or (thinking and not _text(record)):
        return Turn(TurnState.IN_PROGRESS, at)
    texts = [_text(record)]
    for other in filter(owns, earlier):
        if not message.get("id") or part(other, "message").get("id") != message["id"]:
            break
        texts.insert(0, _text(other))
    return Turn(TurnState.COMPLETE, at, "\n".join(filter(None, texts)))


def _after_input(record: Json, earlier: Iterator[Json]) -> Turn:
    at = time_of(record)
    if record.get("toolEndsTurn") is True:
        calls = (call for other in earlier for call in _blocks(other, "tool_use"))
        report = text_at(part(next(calls, {}), "input"), "message")
        return Turn(TurnState.COMPLETE, at, report, handed_back=True)
    interrupted = _text(record).startswith("[Request interrupted by user")
    return Turn(TurnState.ABORTED if interrupted else TurnState.IN_PROGRESS, at)


def _blocks(record: Json, kind: str) -> list[Json]:
    content = part(record, "message").get("content")
    if isinstance(content, str):
        content = [{"type": "text", "text": content}]
    blocks = content if isinstance(content, list) else []
    return [block for block in blocks if isinstance(block, dict) and block.get("type") == kind]


def _text(record: Json) -> str:
    return "\n".join(text_at(block, "text") for block in _blocks(record, "text"))


def launch_prompt(path: str) -> str:
    prompts = (record for record in records.forwards(path) if record.get("type") == "user")
    return _text(next(prompts, {}))


def _details_file(path: str) -> str:
    return path.removesuffix(".jsonl") + ".meta.json"


def launch_details(path: str) -> Json:
    """The file that the host keeps beside a subagent's transcript."""
    return next(records.forwards(_details_file(path)), {})


def is_finished(path: str) -> bool:
    return launch_details(path).get("finished") is True


def was_cut_off(path: str) -> bool:
    """Whether the host marked the subagent finished after its last record, as at a turn limit."""
    details, transcript = stat_or_none(_details_file(path)), stat_or_none(path)
    return bool(details and transcript and details.st_mtime > transcript.st_mtime) and is_finished(
        path
    )


def will_be_woken(path: str) -> bool:
    # A foreground agent's background work is killed when it stops.
    foreground = launch_details(path).get("requestShape") == "foreground"
    return not foreground and bool(unfinished(records.tail(path) or b""))


def find(binding: Binding, home: str, since: float) -> tuple[str, str] | None:
    path = _of_agent(home, binding.agent_id, binding.transcript) if binding.agent_id else None
    if not (path or binding.transcript) and binding.session_id:
        earliest = since - 1  # file times come from a coarser clock
        session, launch = binding.session_id, binding.launch_id
        path = _of_dispatch(home, session, binding.dispatch_id, launch, earliest)
    return (path, agent_in(path)) if path else None


def is_id(text: str | None) -> bool:
    """Whether it is safe in a path or a pattern."""
    return bool(text and re.fullmatch(r"[\w-]{1,128}", text))


def _project_of(subagents_transcript: str) -> str:
    return os.path.dirname(subagents_transcript.rpartition("/subagents/")[0])


def may_have_moved(path: str) -> bool:
    """Whether a session has begun in this subagent's project since it last wrote."""
    return records.changed_at(_project_of(path)) > records.changed_at(path)


def _of_agent(home: str, agent_id: str, last_known: str | None) -> str | None:
    """An agent's newest transcript: `/clear` moves a running one to another session's folder."""
    if not is_id(agent_id):
        return None
    name = f"*/subagents/agent-{agent_id}.jsonl"
    if project := _project_of(last_known or ""):
        found = records.matching(project, name)
    else:
        found = records.matching(home, f"projects/*/{name}", f"projects/*/{agent_id}.jsonl")
    return max(found, key=records.changed_at, default=None)


def _of_dispatch(
    home: str, session_id: str, dispatch_id: int, launch_id: str | None, since: float
) -> str | None:
    """The transcript of the one agent that was launched for the dispatch, or claimed it."""
    if not is_id(session_id):
        return None
    session = f"projects/*/{session_id}"
    found = records.matching(home, f"{session}/subagents/agent-*.jsonl", f"{session}.jsonl")
    recent = [path for path in found if records.changed_at(path) >= since]
    if launch_id:
        sure = [path for path in recent if launch_details(path).get("toolUseId") == launch_id]
    else:
        sure = [path for path in recent if _claimed(records.tail(path) or b"", dispatch_id)]
    return sure[0] if len(sure) == 1 else None


def _claimed(transcript: bytes, dispatch_id: int) -> bool:
    # The marker alone won't do: an agent launched twice has it twice, and one of the two was
    # refused. The one that got the claim ran the command and was shown the brief.
    command = rb'"command": ?"(?:[^"\\]|\\.)*?subagent[-_]start %d\b' % dispatch_id
    ran = re.search(command, transcript)
    return bool(ran) and b"# Dispatch %d: " % dispatch_id in transcript


def agent_in(path: str) -> str:
    """The id of the agent or session that a Claude Code transcript is named after."""
    return os.path.basename(path).removeprefix("agent-").removesuffix(".jsonl")
