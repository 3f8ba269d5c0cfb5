"""What a headless Claude Code prints. Each turn ends in a result; background work starts more."""

from os_sdlc.hosts.causes import UNEXPLAINED
from os_sdlc.hosts.claude import causes
from os_sdlc.hosts.json_fields import part, text_at, total
from os_sdlc.hosts.session import JsonLinesSession
from os_sdlc.ledger.handoffs import Usage
from os_sdlc.model import Json

_INPUT = ("inputTokens", "cacheReadInputTokens", "cacheCreationInputTokens")


class ClaudeSession(JsonLinesSession):
    def __init__(self, brief: str, *, saved: bool = True) -> None:
        super().__init__(brief, saved=saved)
        self._failed_reply: Json = {}  # the host's stand-in for a reply that the API refused
        self._limit: Json = {}  # the latest state of the plan's limits, which may be healthy
        self._tasks: set[str] = set()  # the subagents and commands that are still running
        self._spoken: set[int] = set()  # the hashes of its messages

    def _take(self, event: Json) -> None:
        kind, subtype = event.get("type"), event.get("subtype")
        if kind == "result":
            self._take_result(event)
        elif kind == "assistant" and not event.get("error"):
            self._take_reply(event)
        elif kind == "assistant" and not event.get("parent_tool_use_id"):
            self._failed_reply = event
        elif kind == "rate_limit_event":
            self._limit = part(event, "rate_limit_info")
        elif subtype == "task_started":
            self._tasks.add(text_at(event, "task_id"))
        elif subtype == "task_notification":
            self._tasks.discard(text_at(event, "task_id"))
        elif subtype == "init":  # another turn
            self._began(text_at(event, "session_id"))
            self._report = self._report._replace(finished=False)

    def _take_reply(self, event: Json) -> None:
        # Until the next result, we don't know what has been spent.
        self._report = self._report._replace(usage=Usage(), finished=False)
        blocks = part(event, "message").get("content")
        if event.get("parent_tool_use_id") or not isinstance(blocks, list):
            return  # a subagent's words are not the agent's
        self._failed_reply = {}
        texts = [text_at(block, "text") for block in blocks if isinstance(block, dict)]
        text = "\n".join(filter(None, texts))
        self._spoken.add(hash(text))
        self._said(text, conclusive=False)
        if any(isinstance(block, dict) and block.get("type") == "tool_use" for block in blocks):
            self._report = self._report._replace(conclusive=False)

    def _take_result(self, result: Json) -> None:
        text, error, diagnosis = text_at(result, "result"), None, UNEXPLAINED
        if result.get("is_error"):  # `subtype` says "success" even after an API error
            error = text or _listed_errors(result) or text_at(result, "subtype") or "failed"
            hosts_words = "" if hash(error) in self._spoken else error
            diagnosis = causes.of_result(result, self._failed_reply, self._limit, hosts_words)
        elif text == self._report.message or hash(text) not in self._spoken:
            # A turn's result can be held back past a later turn's words, which stay the last.
            self._said(text, conclusive=True)
        self._report = self._report.explained_by(diagnosis)._replace(
            error=error, usage=_usage(result), finished=not self._tasks
        )


def _listed_errors(result: Json) -> str:
    errors = result.get("errors")
    return "; ".join(map(str, errors)) if isinstance(errors, list) else ""


def _usage(result: Json) -> Usage:
    """The session's, subagents included. The result's own `usage` is only the latest turn's."""
    cost, by_model = result.get("total_cost_usd"), part(result, "modelUsage")
    models = [part(by_model, name) for name in by_model]
    if not models:  # a host that was cut short reports nothing, as a cost of 0
        return Usage(cost if cost and isinstance(cost, int | float) else None)
    return Usage(
        cost if isinstance(cost, int | float) else None,
        sum(total(each, *_INPUT) or 0 for each in models),
        sum(total(each, "outputTokens") or 0 for each in models),
    )
