"""A headless Codex agent: its command line, and what it prints.

Codex exits at an option that is given twice.
"""

import re
from collections.abc import Sequence
from pathlib import Path

from os_sdlc.hosts import records
from os_sdlc.hosts.bounds import working_folders
from os_sdlc.hosts.causes import by_wording
from os_sdlc.hosts.codex import config, home, transcripts
from os_sdlc.hosts.codex.agents import MANNER, definition_of
from os_sdlc.hosts.codex.config import (
    ARGUMENTS,
    PROJECT,
    Layer,
    combined,
    hidden_layers,
    persons_layers,
)
from os_sdlc.hosts.codex.handover import handed_over
from os_sdlc.hosts.codex.sandbox import (
    FULL_ACCESS,
    OUR_PROFILE,
    READ_ONLY,
    WORKSPACE,
    Sandbox,
    as_profile,
    exceptions,
    narrowed,
    narrowest,
    require_allowed,
    sandbox_of,
    settings_for_agents,
)
from os_sdlc.hosts.codex.transcripts import rollout_of
from os_sdlc.hosts.launch import Launch, last_value, take
from os_sdlc.hosts.records import part, text_at, total
from os_sdlc.hosts.session import JsonLinesSession, Report
from os_sdlc.hosts.settings import overlaid
from os_sdlc.ledger.handoffs import Usage
from os_sdlc.model import Json
from os_sdlc.system.checkouts import checkout_of

_SANDBOX_FLAGS = {
    "--dangerously-bypass-approvals-and-sandbox": FULL_ACCESS,
    "--yolo": FULL_ACCESS,
    "--approve-for-me": WORKSPACE,
    "--full-auto": WORKSPACE,
}
_APPROVE_FOR_ME: Json = {"approval_policy": "on-request", "approvals_reviewer": "auto_review"}
_FROM_SETTINGS = ("PATH", "OS_SDLC_BASH_ENV")
_GRANT = Sandbox("sandbox_mode", WORKSPACE, "os-sdlc")

# A call has arguments. The rollout also holds the tool's definition, which has none.
_SPAWN_CALL = rb'"name":"spawn_agent",("namespace":"\w+",)?"arguments"'


def argv(launch: Launch) -> list[str]:
    return _prepared(launch)[0]


def prompt(launch: Launch, brief: str) -> str:
    """The brief, and any instructions that Codex can't be given as a setting."""
    instructions = "" if launch.session_id else _prepared(launch)[1]
    return f"{brief}\n\n## Your instructions\n\n{instructions}\n" if instructions else brief


def agent_file(launch: Launch) -> Path | None:
    directory = Path(launch.directory)
    seen = persons_layers(directory, launch.arguments)
    return _agent(launch, [*seen, *hidden_layers(directory, launch.arguments)]).file


def _agent(launch: Launch, layers: Sequence[Layer]) -> Layer:
    # A task may work in another repository than the one with its ledger and its agents.
    file = Path(launch.location.root, ".codex/config.toml")
    return definition_of(launch.node.agent, [*layers, Layer(PROJECT, {}, file, loaded=False)])


def _prepared(launch: Launch) -> tuple[list[str], str]:
    node, location = launch.node, launch.location
    directory, arguments = Path(launch.directory), list(launch.arguments)
    if launch.grants.everything and not _sandbox_in(arguments):
        arguments += ["--sandbox", FULL_ACCESS]
    seen, hidden = persons_layers(directory, arguments), hidden_layers(directory, arguments)
    nearest = [each for each in seen if each.kind in (ARGUMENTS, PROJECT)]
    layers = [*nearest, *hidden, *(each for each in seen if each not in nearest)]
    agent = _agent(launch, layers)
    theirs = _settings(seen, _carried_over(hidden, combined(nearest)), agent, launch)
    persons = overlaid(combined(seen), theirs)
    ours = settings_for_agents(persons, location, launch.identity, launch.path)
    variables = ours["shell_environment_policy"]["set"]
    made_from_theirs = {name: variables.pop(name) for name in _FROM_SETTINGS if name in variables}
    if made_from_theirs:
        theirs = overlaid(theirs, {"shell_environment_policy": {"set": made_from_theirs}})

    chosen = _sandbox_in(arguments) or sandbox_of([each for each in seen if each.loaded])
    sandbox = _sandbox(chosen, layers, hidden, agent)
    require_allowed(sandbox)
    if sandbox.mode in (READ_ONLY, FULL_ACCESS):
        ours[sandbox.key] = sandbox.value
    else:
        profile = as_profile(sandbox, persons, directory)
        theirs = overlaid(theirs, {"permissions": {OUR_PROFILE: profile}})
        if sandbox == chosen and "--approve-for-me" in arguments:
            theirs = _APPROVE_FOR_ME | theirs
        ours["default_permissions"] = OUR_PROFILE
        if rules := exceptions(sandbox, persons, directory, location):
            ours["permissions"] = {OUR_PROFILE: {"filesystem": rules}}
    if sandbox != chosen or sandbox.mode not in (READ_ONLY, FULL_ACCESS):
        _, others = take(arguments, "-s", "--sandbox")
        arguments = [each for each in others if each not in _SANDBOX_FLAGS]
    if node.model:
        arguments = [*take(arguments, "-m", "--model")[1], f"--model={node.model}"]
    flags = ["--json"] if checkout_of(launch.directory) else ["--json", "--skip-git-repo-check"]
    flags = [flag for flag in flags if flag not in arguments]
    flags += (f"--add-dir={folder}" for folder in working_folders(location))
    arguments, shown, instructions = handed_over(theirs, seen, arguments, directory)
    options = config.as_options(overlaid(shown, ours))
    # A thread forgets its sandbox, so it gets every option again. They must precede `resume`.
    resume = ["resume", launch.session_id] if launch.session_id else []
    return ["codex", "exec", *flags, *arguments, *options, *resume, "-"], instructions


def _settings(seen: Sequence[Layer], carried: Json, agent: Layer, launch: Launch) -> Json:
    """What Codex must be told, on top of what it reads by itself."""
    persons = overlaid(combined(seen), carried)
    settings = overlaid(carried, narrowed(agent, persons))
    given = combined([each for each in seen if each.kind == ARGUMENTS])
    settings |= {key: given[key] for key in MANNER if key in given}
    if launch.node.effort:
        settings["model_reasoning_effort"] = launch.node.effort
    instructions = [text_at(each, "developer_instructions") for each in (persons, agent.settings)]
    if all(instructions):
        settings["developer_instructions"] = "\n\n".join(instructions)
    return settings


def _carried_over(hidden: Sequence[Layer], seen: Json) -> Json:
    """The main checkout's settings, less its sandbox. Codex finds its hooks by itself."""
    carried: Json = {}
    for layer in reversed(hidden):
        if layer.loaded:
            carried = overlaid(carried, narrowed(layer, seen))
    return {key: value for key, value in carried.items() if key != "hooks"}


def _sandbox(
    chosen: Sandbox | None, layers: Sequence[Layer], hidden: Sequence[Layer], agent: Layer
) -> Sandbox:
    """The narrowest of all that apply. `chosen` is the one that Codex would take by itself."""
    by_argument = chosen is not None and chosen.source == str(Layer(ARGUMENTS, {}))
    choices = [chosen, sandbox_of([agent])]
    if not by_argument:
        untrusted = sandbox_of(
            [each for each in layers if each.kind == PROJECT and not each.loaded]
        )
        # An untrusted project's profile can't be loaded, but it is still a reason to grant nothing.
        if untrusted and untrusted.mode in (READ_ONLY, None) and (not chosen or chosen.mode):
            choices.append(Sandbox("sandbox_mode", READ_ONLY, untrusted.source))
        # Full access is for the person's own sessions, unless they give it to this run.
        choices += [sandbox_of([each for each in hidden if each.loaded]), _GRANT]
    return narrowest([each for each in choices if each])


def _sandbox_in(arguments: Sequence[str]) -> Sandbox | None:
    flagged = (mode for flag, mode in _SANDBOX_FLAGS.items() if flag in arguments)
    mode = next(flagged, None) or last_value(arguments, "-s", "--sandbox")
    return sandbox_of([Layer(ARGUMENTS, {"sandbox_mode": mode})]) if mode else None


class CodexSession(JsonLinesSession):
    def __init__(self, brief: str, *, saved: bool = True, resumes: str | None = None) -> None:
        super().__init__(brief, saved=saved)
        self._had_subagents = bool(resumes and _started_subagents(resumes))

    def report(self) -> Report:
        report = super().report()
        if report.session_id and not report.model:  # only its rollout names the model
            path = rollout_of(report.session_id, home())
            self._report = report._replace(model=path and transcripts.model_in(path))
        return self._report

    def _take(self, event: Json) -> None:
        kind, item = event.get("type"), part(event, "item")
        self._had_subagents |= item.get("type") == "collab_tool_call"
        if item.get("type") == "agent_message":
            self._said(text_at(item, "text"), conclusive=True)
        elif kind == "thread.started":
            self._began(text_at(event, "thread_id"))
        elif kind == "item.started":  # a tool call
            self._report = self._report._replace(conclusive=False)
        elif kind == "turn.failed":
            error = text_at(part(event, "error"), "message") or "failed"
            failed = self._report._replace(error=error, finished=True)
            self._report = failed.explained_by(by_wording(error))
        elif kind == "turn.completed":
            usage = self._usage(part(event, "usage"))
            self._report = self._report._replace(usage=usage, conclusive=True, finished=True)

    def _usage(self, used: Json) -> Usage:
        if self._had_subagents:  # Codex leaves theirs out, and a part must not pass for the whole
            return Usage()
        return Usage(None, total(used, "input_tokens"), total(used, "output_tokens"))


def explained_by_rollout(report: Report) -> Report:
    """Call it after Codex has exited, when the rollout is whole."""
    if not (report.error and (path := rollout_of(report.session_id or "", home()))):
        return report
    return report.explained_by(transcripts.diagnose_rollout(records.backwards(path), report.error))


def _started_subagents(thread_id: str) -> bool:
    path = rollout_of(thread_id, home())
    return bool(path and re.search(_SPAWN_CALL, records.tail(path) or b""))
