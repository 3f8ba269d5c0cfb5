"""A headless Claude Code agent: its command line, and what it prints.

Each turn ends in a result, and background work starts more turns.

The host keeps only the last of a repeated option, so nothing of ours may share one with the person.
"""

import json
import os
from collections.abc import Sequence
from contextlib import suppress
from functools import reduce
from hashlib import sha256
from pathlib import Path

from os_sdlc.errors import Problem
from os_sdlc.hosts.bounds import CONFIG, MAPS, links_folder, off_limits, working_folders
from os_sdlc.hosts.causes import UNEXPLAINED
from os_sdlc.hosts.claude import home, settings, transcripts
from os_sdlc.hosts.claude.agents import (
    BUILT_IN,
    Definition,
    definition_for,
    loaded_agents,
    reads_source,
)
from os_sdlc.hosts.launch import Launch, last_value, private_file, take
from os_sdlc.hosts.permissions import FOR_AGENTS
from os_sdlc.hosts.records import objects_in, part, text_at, total
from os_sdlc.hosts.registry import settings_paths
from os_sdlc.hosts.session import JsonLinesSession
from os_sdlc.hosts.settings import is_json, settings_given
from os_sdlc.ledger.folders import FOLDER, WORKTREES
from os_sdlc.ledger.handoffs import Usage
from os_sdlc.model import Json

_MAY_NAME_A_FILE = ("--settings", "--agents", "--append-system-prompt-file", "--system-prompt-file")
_TAKE_JSON = ("--agents", "--mcp-config")
_BRING_AGENTS = ("--agents", "--add-dir", "--plugin-dir", "--plugin-url", "--setting-sources")
_HIDE_AGENTS = ("--bare", "--safe-mode", "--restricted")
_BEGIN_A_SESSION = ("--continue", "-c", "--fork-session")
_LEAST_BUDGET_USD = 0.000001  # the host refuses 0

_INPUT = ("inputTokens", "cacheReadInputTokens", "cacheCreationInputTokens")


def argv(launch: Launch) -> list[str]:
    launch = _with_whole_paths(launch)
    definition = definition_for(launch)
    arguments = _with_files_for_text(take(launch.arguments, "--settings")[1])
    ours = ["claude", "-p", "--output-format", "stream-json", "--verbose"]
    ours.append(f"--settings={_settings_file(launch)}")
    if definition.agent:
        ours += [f"--agent={definition.agent}", *_reveal_file(definition, launch)]
    if definition.instructions:
        # Not --agent, which replaces the host's own system prompt, safety guidance and all.
        theirs, arguments = take(arguments, "--append-system-prompt")
        ours += ["--append-system-prompt", "\n\n".join([definition.instructions, *theirs[-1:]])]
    if definition.permission_mode in settings.STRICT_MODES:
        # The host applies an agent's mode only to a subagent.
        modes, arguments = take(arguments, "--permission-mode")
        arguments = [each for each in arguments if each != "--dangerously-skip-permissions"]
        ours.append(
            f"--permission-mode={'plan' if 'plan' in modes else definition.permission_mode}"
        )
    if launch.session_id:
        arguments = _resuming(launch.session_id, arguments)
    if launch.budget_usd is not None:
        arguments = _capped(launch.budget_usd, arguments)
    by_node = {"--model": launch.node.model, "--effort": launch.node.effort}
    return [*ours, *arguments, *(f"{name}={value}" for name, value in by_node.items() if value)]


def _resuming(session_id: str, arguments: list[str]) -> list[str]:
    """All else is given again, since a resumed session would get every tool back."""
    _, others = take(arguments, "--session-id", "--resume", "-r")
    return [*(each for each in others if each not in _BEGIN_A_SESSION), f"--resume={session_id}"]


def _capped(budget_usd: float, arguments: list[str]) -> list[str]:
    theirs, others = take(arguments, "--max-budget-usd")
    try:
        if theirs and float(theirs[-1]) <= budget_usd:
            return arguments
    except ValueError:
        return arguments  # for the host to refuse
    return [*others, f"--max-budget-usd={max(budget_usd, _LEAST_BUDGET_USD):.6f}"]


def check(launch: Launch) -> None:
    argv(launch)
    launch = _with_whole_paths(launch)
    definition = definition_for(launch)
    if not definition.agent or (definition.agent in BUILT_IN and not definition.file):
        return
    arguments = [
        *(f"{name}={value}" for name in _BRING_AGENTS for value in take(launch.arguments, name)[0]),
        *(flag for flag in _HIDE_AGENTS if flag in launch.arguments),
        *_reveal_file(definition, launch),
    ]
    version = (definition, definition.file and definition.file.stat().st_mtime_ns)
    loaded = loaded_agents(Path(launch.directory), tuple(_with_files_for_text(arguments)), version)
    # A plugin that the person's --settings turns on is one that the host was not asked about.
    from_plugin = ":" in definition.agent and last_value(launch.arguments, "--settings")
    if loaded is not None and definition.agent not in loaded and not from_plugin:
        raise _unknown_agent(definition, launch)


def _unknown_agent(definition: Definition, launch: Launch) -> Problem:
    message = f"Claude Code has no agent {definition.agent}, which node {launch.node.name} names"
    if definition.file:
        remedy = f"begin {definition.file} with YAML front matter that has a name and a description"
        return Problem("unknown_agent", f"{message}: it does not load {definition.file}", remedy)
    wanted = Path(launch.location.root, ".claude/agents", f"{definition.agent}.md")
    return Problem("unknown_agent", message, f"write {wanted}")


def _with_whole_paths(launch: Launch) -> Launch:
    """A file that the person named from where they stand may be missing in a worktree."""
    arguments = list(launch.arguments)
    for name in _MAY_NAME_A_FILE:
        values, others = take(arguments, name)
        path = values[-1] if values else ""
        if os.path.isfile(path) and not os.path.isfile(os.path.join(launch.directory, path)):
            arguments = [*others, f"{name}={os.path.abspath(path)}"]
    return launch._replace(arguments=arguments)


def _settings_file(launch: Launch) -> Path:
    """Our hooks and rules, so that the stop guard and `remind` work with no `setup`.

    The host takes one `--settings`, so the person's are in the same file.
    """
    directory = Path(launch.directory)
    hidden = settings.hidden_restrictions(directory) if reads_source(launch, "project") else {}
    permissions = {
        "allow": [*settings.allow_rules(FOR_AGENTS), *settings.granted_rules(launch.grants)],
        "deny": _deny_rules(launch),
    }
    layers = [{"hooks": settings.hooks(), "permissions": permissions}]
    layers.append(settings.anchored(hidden, directory))
    if (theirs := last_value(launch.arguments, "--settings")) is not None:
        folder = directory if is_json(theirs) else (directory / theirs).parent
        layers.append(settings.anchored(settings_given(theirs, launch.directory), folder))
    return private_file(_own_folder(), ".json", json.dumps(reduce(settings.joined, layers)))


def _deny_rules(launch: Launch) -> list[str]:
    """No rule outranks one that denies, so none may cover a place where the agent must write."""
    directory = Path(launch.directory).resolve()
    needed = [directory, *working_folders(launch.location)]
    # The host guards its own folder, in which it also makes worktrees for its subagents.
    whole = [name for name in settings_paths() if name not in (FOLDER, ".claude")]
    names = [*whole, MAPS, CONFIG, *settings.OWN_SETTINGS, f"{FOLDER}/{WORKTREES}"]
    patterns = [f"{settings.as_pattern(directory)}/**/{name}" for name in names]
    patterns += (
        settings.as_pattern(path)
        for path in off_limits(directory, launch.location)
        if path != directory / ".claude" and not any(each.is_relative_to(path) for each in needed)
    )
    return [f"Edit({pattern}{inside})" for pattern in patterns for inside in ("", "/**")]


def _with_files_for_text(arguments: Sequence[str]) -> list[str]:
    """The person's JSON may come from `host_args`, and hold a token."""
    result, option = [], ""
    for argument in arguments:
        before, value = "", argument
        if argument.startswith("-"):
            option, equals, value = argument.partition("=")
            before = option + equals
        if option in _TAKE_JSON and is_json(value):
            value = str(private_file(_own_folder(), ".json", value))
        result.append(before + value)
    return result


def _reveal_file(definition: Definition, launch: Launch) -> list[str]:
    """Let the host read a hidden file itself, through a folder that holds only a link to it."""
    if not (definition.file and definition.hidden):
        return []
    # The host runs an agent's hooks only if its file is in a project that the person trusts.
    folder = links_folder(launch.location) / sha256(os.fsencode(definition.file)).hexdigest()[:16]
    link = folder / ".claude/agents/agent.md"
    link.parent.mkdir(parents=True, exist_ok=True)
    with suppress(FileExistsError):
        link.symlink_to(definition.file)
    return [f"--add-dir={folder}"]


def _own_folder() -> Path:
    """Not the ledger's, where a sandboxed agent could add a hook for the next one to run."""
    return Path(home(), "os-sdlc-launches")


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
            self._ran_on(self._report.model or text_at(event, "model"))

    def _ran_on(self, model: str) -> None:
        """Only `init` adds the size of the context, as in `[1m]`, and only a reply is proof."""
        if model and model != "<synthetic>":
            self._report = self._report._replace(model=model.partition("[")[0])

    def _take_reply(self, event: Json) -> None:
        # Until the next result, we don't know what has been spent.
        self._report = self._report._replace(usage=Usage(), finished=False)
        blocks = part(event, "message").get("content")
        if event.get("parent_tool_use_id") or not isinstance(blocks, list):
            return  # a subagent's words are not the agent's
        self._failed_reply = {}
        self._ran_on(text_at(part(event, "message"), "model"))
        texts = [text_at(block, "text") for block in objects_in(blocks)]
        text = "\n".join(filter(None, texts))
        self._spoken.add(hash(text))
        self._said(text, conclusive=False)
        if any(block.get("type") == "tool_use" for block in objects_in(blocks)):
            self._report = self._report._replace(conclusive=False)

    def _take_result(self, result: Json) -> None:
        text, error, diagnosis = text_at(result, "result"), None, UNEXPLAINED
        if result.get("is_error"):  # `subtype` says "success" even after an API error
            error = text or _listed_errors(result) or text_at(result, "subtype") or "failed"
            hosts_words = "" if hash(error) in self._spoken else error
            diagnosis = transcripts.diagnose_result(
                result, self._failed_reply, self._limit, hosts_words
            )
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
