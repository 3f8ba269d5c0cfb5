"""Claude Code's transcripts: one record for each content block, with bookkeeping in between.

All the subagents of a session are in one folder, however deep they are.
"""

import os
import re
from collections.abc import Iterator
from itertools import takewhile

from os_sdlc.hosts import causes, records
from os_sdlc.hosts.causes import Diagnosis
from os_sdlc.hosts.narration import Deed, Narrator, deed, text_in, tool_call
from os_sdlc.hosts.protocol import Subagent
from os_sdlc.hosts.records import Turn, TurnState, objects_in, part, text_at, time_of
from os_sdlc.ledger.bindings import Binding
from os_sdlc.model import Cause, Json
from os_sdlc.model.replies import EntryKind
from os_sdlc.system.files import stat_or_none

_STATUSES = {"rate_limit": 429, "authentication_failed": 401, "server_error": 500}

HANDBACK = "SubagentHandback"
_ENDINGS = ("end_turn", "stop_sequence", "refusal")
_LOCAL_COMMAND = ("<local-command-", "<command-name>")
_PUSHES = ("Stop hook feedback", "[Your previous response had no visible output")
_NUDGE, _MAX_NUDGES = b"[handback-send-enforce]", 3

_EDITORS = ("Edit", "MultiEdit", "Write", "NotebookEdit")
_NO_OUTPUT = "(Bash completed with no output)"
_IN_THE_BACKGROUND = r"Command (running in|(did not complete .* and )?was moved to the) background"

# Here a task is the host's word for a background command or subagent, and not one of our tasks.
_BEGAN = (
    rb"(?:background[\w (]{0,30}ID: |Monitor started \(task "
    rb"|Async agent launched.{0,400}?agentId: )([\w-]+)"
)
_STOPPED = rb'(?:Successfully stopped task: |<agent-message from=\\?")([\w-]+)'
_INTERIM = (b"<event>", b"waiting on its own background work")


def cause_of(error: str, text: str) -> Cause | None:
    """From the `error` of a failed reply or of `StopFailure`, and the host's words beside it."""
    return _of_request(error, None, text).cause


def diagnose_result(result: Json, failed_reply: Json, limit: Json, text: str) -> Diagnosis:
    """For a result that is an error. `limit` is the latest `rate_limit_info` in the stream."""
    subtype, reason = result.get("subtype"), result.get("terminal_reason")
    if subtype == "error_max_budget_usd" or reason == "budget_exhausted":
        return causes.OVER_BUDGET
    details = part(failed_reply, "api_error_params")
    if details.get("limit_kind") == "out_of_credits":
        return causes.NOTHING_LEFT_TO_SPEND
    error, status = text_at(failed_reply, "error"), result.get("api_error_status")
    if result.get("api_error") == "usage_limit_reached":
        status = 429
    failed_request = error or status or reason == "api_error"
    found = _of_request(error, status, text) if failed_request else causes.by_wording(text)
    limit = part(details, "rate_limit_info") or limit
    if found.cause != Cause.USAGE_LIMIT or limit.get("status") != "rejected":
        return found
    if limit.get("rateLimitType") == "overage":  # what is paid for beyond the plan
        return causes.NOTHING_LEFT_TO_SPEND
    resets_at = causes.time_at(limit.get("resetsAt"))
    return causes.LIMIT_THAT_RESETS._replace(resets_at=resets_at) if resets_at else found


def _of_request(error: str, status: object, text: str) -> Diagnosis:
    if error == "billing_error":
        return causes.NOTHING_LEFT_TO_SPEND
    return causes.by_status(_STATUSES.get(error, status), text)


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
    return [block for block in objects_in(content) if block.get("type") == kind]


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
    is_later = details and transcript and details.st_mtime > transcript.st_mtime
    return bool(is_later) and is_finished(path)


def will_be_woken(path: str) -> bool:
    # A foreground agent's background work is killed when it stops.
    foreground = launch_details(path).get("requestShape") == "foreground"
    return not foreground and bool(unfinished_tasks(records.tail(path) or b""))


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


def session_named_in(printed: Json) -> str:
    return text_at(printed, "session_id") if printed.get("type") == "system" else ""


def subagents(transcript: str, since: float) -> list[Subagent]:
    """Those in the same session as this transcript."""
    session = transcript.rpartition("/subagents/")[0] or transcript.removesuffix(".jsonl")
    return [
        Subagent(
            agent_in(path),
            text_at(launch_details(path), "parentAgentId") or os.path.basename(session),
            path,
        )
        for path in records.matching(f"{session}/subagents", "agent-*.jsonl")
        if records.changed_at(path) >= since
    ]


class ClaudeNarrator(Narrator):
    def owns(self, record: Json) -> bool:
        return "type" in record and bool({"session_id", "sessionId", "parentUuid"} & record.keys())

    def narrate(self, record: Json) -> Iterator[Deed]:
        for each in self._deeds(record):
            if record.get("parent_tool_use_id"):
                each.details["subagent"] = True
            yield each

    def _deeds(self, record: Json) -> Iterator[Deed]:
        kind, content = record.get("type"), part(record, "message").get("content")
        if kind == "result" and record.get("is_error"):
            yield from self.closing_error(text_at(record, "result") or text_at(record, "subtype"))
        elif kind == "system":
            yield from _of_the_system(record)
        elif kind == "assistant" and (record.get("error") or record.get("isApiErrorMessage")):
            yield self.error(text_in(content))
        else:
            for block in objects_in(content):
                if block.get("type") == "tool_use":
                    yield self._call(block)
                elif block.get("type") == "tool_result":
                    yield from self._result(block)
                elif kind == "assistant":
                    yield deed(EntryKind.SAID, text_at(block, "text"))

    def _call(self, block: Json) -> Deed:
        name, given = text_at(block, "name"), part(block, "input")
        if name == HANDBACK:
            return deed(EntryKind.SAID, text_at(given, "message"))
        if name == "Bash":
            call = deed(EntryKind.COMMAND, text_at(given, "command"))
        elif name in _EDITORS:
            call = deed(
                EntryKind.EDIT, text_at(given, "file_path") or text_at(given, "notebook_path")
            )
        else:
            call = tool_call(name, given)
        self.remember(f"{'ran' if name == 'Bash' else 'used'} {text_at(block, 'id')}", call.text)
        return call

    def _result(self, block: Json) -> Iterator[Deed]:
        id, failed = text_at(block, "tool_use_id"), bool(block.get("is_error"))
        text = re.sub(r"</?tool_use_error>", "", text_in(block.get("content")))
        command, other = self.memory.pop(f"ran {id}", None), self.memory.pop(f"used {id}", "")
        if command is None:
            if failed:
                yield deed(EntryKind.RESULT, text, call=other, failed=True, exit_status=None)
            return
        status = None if failed else 0  # a command that was refused has none
        if failed and (exited := re.match(r"Exit code (\d{1,3})\b\n?", text)):
            status, text = int(exited[1]), text[exited.end() :]
        elif re.match(_IN_THE_BACKGROUND, text):
            status, text = None, "It goes on in the background."
        text = text.removeprefix(_NO_OUTPUT)
        yield deed(EntryKind.RESULT, text, call=command, failed=failed, exit_status=status)


def _of_the_system(record: Json) -> Iterator[Deed]:
    subtype = record.get("subtype")
    if subtype in ("api_retry", "api_error"):
        why = text_at(part(record, "error"), "formatted") or text_at(record, "error")
        yield deed(EntryKind.ERROR, f"{why or 'A request failed'}; trying again")
    elif subtype == "model_fallback":
        yield deed(EntryKind.ERROR, text_at(record, "content"))
    elif subtype == "compact_boundary":
        yield deed(EntryKind.NOTICE, "The host compacted the conversation.")


def started_task(transcript: bytes, task_id: str) -> bool:
    """Whether this agent started the task. A mere notification names the id in other words."""
    wanted = (
        rb"(ID: |started \(task )" + re.escape(task_id.encode(errors="replace")) + rb"(?![\w-])"
    )
    return bool(re.search(wanted, transcript))


def unfinished_tasks(transcript: bytes) -> set[bytes]:
    """The tasks that the agent started, and has not been told the end of."""
    ended = set(re.findall(_STOPPED, transcript))
    for notice in transcript.split(b"<task-id>")[1:]:
        head = notice[:2000].partition(b"</task-notification>")[0].partition(b"<result>")[0]
        if not any(sign in head for sign in _INTERIM):
            ended.add(head.partition(b"<")[0])
    return set(re.findall(_BEGAN, transcript)) - ended
