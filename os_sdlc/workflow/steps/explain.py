"""Why a task ended or waits for a person, and one whole command for each way to go on."""

import re
from collections.abc import Sequence

from os_sdlc.ledger import dispatches, handoffs, maps
from os_sdlc.ledger.connection import Transaction
from os_sdlc.ledger.location import Location
from os_sdlc.model import (
    PASS,
    Dispatch,
    Node,
    Reason,
    Task,
    TaskState,
    Worker,
    phrases,
)
from os_sdlc.model.replies import EndedDispatch, LogPaths, Why
from os_sdlc.system.files import stat_or_none
from os_sdlc.system.logs import stderr_log_of
from os_sdlc.text import end_of, one_line, quoted
from os_sdlc.workflow.kinds import allowed_verdicts, work_at

_EXCERPT_CHARACTERS = 200
_QUESTION_CHARACTERS = 4_000
# These blocks are for us, and are no part of a question.
_OUR_BLOCK = r"(?im)^[ \t]*+(```|~~~) *+(?:follow.?ups|commit)\s(?:(?!\1)[\s\S])*+\1"

_LIST_CHARACTERS = 2_500


def _ended(dispatch: Dispatch) -> EndedDispatch:
    return {
        "dispatch_id": dispatch.id,
        "node": dispatch.node,
        "verdict": dispatch.verdict,
        "reason": dispatch.reason,
        "cause": dispatch.cause,
        "detail": dispatch.detail,
    }


def outcome_line(dispatch: Dispatch) -> str:
    return phrases.outcome_line(_ended(dispatch))


def why(tx: Transaction, task: Task, latest: Sequence[Dispatch] | None = None) -> list[Why]:
    """The deciding dispatches, oldest first; empty while it has neither ended nor put a question.

    `latest` is its latest visit's dispatches, if the caller has read them.
    """
    if latest is None:
        latest = dispatches.of_latest_visits(tx, [task.id])
    if task.state == TaskState.COMPLETE:
        deciding = _deciding(latest)
        if all(each.verdict == PASS for each in deciding):  # the last branch to pass ended it
            deciding = sorted(deciding, key=lambda each: each.settled_at or each.created_at)[-1:]
        return [_in_short(each) for each in deciding]
    if task.state == TaskState.CANCELLED:
        cancelled = (each for each in latest if each.reason == Reason.CANCELLED)
        ended_at = task.finished_at
        return [_in_short(each) for each in cancelled if each.settled_at == ended_at]
    if task.active and not _waits_for_a_person(tx, task, latest):
        return []
    deciding = _since_the_last_work(dispatches.history(tx, task.id))
    asking = _unanswered(deciding) if task.active else []  # views show these whole, as the question
    found = ((_in_full(tx, each), each in asking) for each in deciding)
    return [{**each, "excerpt": None} if is_asking else each for each, is_asking in found]


def _waits_for_a_person(tx: Transaction, task: Task, latest: Sequence[Dispatch]) -> bool:
    is_at_an_ask = any(each.pending and each.worker == Worker.PERSON for each in latest)
    return is_at_an_ask or stays_at_a_question(tx, task, latest)


def stays_at_a_question(tx: Transaction, task: Task, latest: Sequence[Dispatch]) -> bool:
    """Whether its agent asked, and no edge led on from there, so that only `resume` moves it."""
    ended = [each for each in latest if each.visit == task.visit and not each.pending]
    if not (task.active and any(each.asked for each in ended)):
        return False
    return len(ended) == len(work_at(maps.of(tx, task), task.node))


def open_questions(tx: Transaction, task: Task) -> list[Dispatch]:
    """The agents' questions for which the task waits: where they were asked, or at an `ask`."""
    latest = dispatches.of_latest_visits(tx, [task.id])
    if not (task.active and _waits_for_a_person(tx, task, latest)):
        return []
    return _unanswered(_since_the_last_work(dispatches.history(tx, task.id)))


def _unanswered(deciding: Sequence[Dispatch]) -> list[Dispatch]:
    has_an_answer = any(each.worker == Worker.PERSON and not each.reason for each in deciding)
    return [] if has_an_answer else [each for each in deciding if each.asked]


def question_in_words(tx: Transaction, asking: Sequence[Dispatch]) -> str:
    """The agents' own. If several branches ask, each is named."""
    texts = []
    for each in asking:
        content = handoffs.get(tx, each.id).content or ""
        text = re.sub(_OUR_BLOCK, "", content).strip() or content.strip()
        if len(text) > _QUESTION_CHARACTERS:
            whole = tx.location.command("handoff", each.id)
            text = f"{text[:_QUESTION_CHARACTERS]}… (`{whole}` has the rest)"
        texts.append(f"{each.node}: {text}" if asking[1:] else text)
    return "\n\n".join(texts)


def reply_command(location: Location, task_id: int) -> str:
    """It answers an agent's question, and sends the task back to that agent's node."""
    return location.command("resume", task_id, "--note", phrases.YOUR_ANSWER)


def _since_the_last_work(history: Sequence[Dispatch]) -> list[Dispatch]:
    """The last work that was done, then the answers and the refused visits that followed it."""
    work = [
        each
        for each in history
        if each.worker != Worker.PERSON and each.reason != Reason.MAX_VISITS_EXCEEDED
    ]
    last = work[-1] if work else None
    # Keep each node's newest dispatch, so that an accepted late handoff replaces the failure.
    branches = {each.node: each for each in work if last and each.visit == last.visit}
    since = (each for each in history if not each.pending and (not last or each.id > last.id))
    following = {each.node: each for each in since}
    return sorted([*_deciding(list(branches.values())), *following.values()])


def _deciding(visit: Sequence[Dispatch]) -> list[Dispatch]:
    """The branches that did not pass; if every one passed, all of them."""
    ended = [each for each in visit if not each.pending]
    return [each for each in ended if each.verdict != PASS] or ended


def _in_short(dispatch: Dispatch) -> Why:
    return {
        **_ended(dispatch),
        "summary": outcome_line(dispatch),
        "excerpt": None,
        "handoff_command": None,
        "log": None,
        "stderr_log": None,
    }


def _in_full(tx: Transaction, dispatch: Dispatch) -> Why:
    """With an excerpt of its handoff, and where to read more."""
    found, kept = _in_short(dispatch), handoffs.get(tx, dispatch.id)
    if kept.content or kept.late_content:
        found["handoff_command"] = tx.location.command("handoff", dispatch.id)
    # After `agent_error`, the detail quotes the handoff already.
    if kept.content and dispatch.reason != Reason.AGENT_ERROR:
        text = kept.gist or "" if dispatch.worker == Worker.COMMAND else kept.content
        are_last_words = dispatch.reason and dispatch.worker == Worker.AGENT
        found["excerpt"] = (end_of if are_last_words else one_line)(
            text, _EXCERPT_CHARACTERS
        ) or None
    return {**found, **logs_of(dispatch)} if dispatch.reason else found


def logs_of(dispatch: Dispatch) -> LogPaths:
    """Its log, and the file beside it that holds its agent's stderr, unless that is empty."""
    stderr = None
    if dispatch.worker == Worker.AGENT and dispatch.log_path:
        path = stderr_log_of(dispatch.log_path)
        status = stat_or_none(path)
        stderr = path if status and status.st_size else None
    return {"log": dispatch.log_path, "stderr_log": stderr}


def answer_commands(location: Location, question: Dispatch, node: Node) -> list[str]:
    return [location.command("answer", question.id, verdict) for verdict in node.verdicts]


def stop_commands(location: Location, dispatch: Dispatch, node: Node) -> list[str]:
    """Each reads the handoff from stdin."""
    return [
        location.command("subagent-stop", dispatch.id, "--verdict", verdict)
        for verdict in allowed_verdicts(node)
    ]


def offer_commands(advice: str, commands: Sequence[str]) -> str:
    """A remedy, with each command on a line of its own."""
    return "\n    ".join([f"{advice}:", *commands])


def handoff_file(location: Location, dispatch: Dispatch) -> str:
    """Where an agent may write its handoff, as it must be typed in a shell."""
    return quoted(f"{location.folder}/handoffs/{dispatch.id}.md")


def how_to_settle(location: Location, dispatch: Dispatch, node: Node, *, full: bool = False) -> str:
    """The three ways to settle, as the brief and the reminder give them."""
    commands = stop_commands(location, dispatch, node)
    file = handoff_file(location, dispatch)
    # This word ends the here-document, and the shell runs whatever follows it. Handoffs quote
    # briefs, so each dispatch has its own word, and we never print it alone on a line.
    end = f"END_{dispatch.id}_{dispatch.created_at:%f}"
    lines = [f"`verdict: {one_line(verdict, 200)}`" for verdict in allowed_verdicts(node)]

    def listed(choices: Sequence[str], separator: str = "\n") -> str:
        text = separator.join(choices)
        if full or len(text) <= _LIST_CHARACTERS:
            return text
        kept = _LIST_CHARACTERS // (max(map(len, choices)) + len(separator))
        whole = location.command("brief", dispatch.id, "--full")
        note = f"[{len(choices) - kept} more are left out. `{whole}` has all.]"
        return separator.join([*choices[:kept], note])

    return f"""\
Run the one command for your verdict. Write your handoff on the lines below it, and close the \
here-document with a line that holds only {end}.

{listed([f"{command} <<'{end}'" for command in commands])}

If the handoff is over 8,000 characters or holds JSON, write it to {file} and run one of these:

{listed([f"{command} --file {file}" for command in commands])}

If you can't run a command, end your final message with the handoff and one of these lines: \
{listed(lines, ", ")}."""
