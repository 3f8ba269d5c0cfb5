"""Checking that a host is set up, and that its hooks really fire."""

import re
import shlex
import shutil
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from os_sdlc.errors import Problem
from os_sdlc.hosts.hook_payload import seen_firing
from os_sdlc.hosts.own_program import own_folder
from os_sdlc.hosts.permissions import ROLES
from os_sdlc.hosts.protocol import Host
from os_sdlc.hosts.registry import blaming, host_named, names, with_hooks
from os_sdlc.hosts.settings import SettingsFile, is_our_hook
from os_sdlc.hosts.setup import OK, PROBLEM, WARNING, Finding, Setup, is_unedited, sealed
from os_sdlc.ledger.location import Location
from os_sdlc.model import Json, Node
from os_sdlc.text import duration, one_line, quoted


class Hook(NamedTuple):
    file: Path
    event: str
    command: str
    filtered: bool  # whether it runs only for some tools or commands


def check_executable() -> Finding:
    if found := shutil.which("os-sdlc"):
        return Finding("executable", OK, f"agents will run {found}")
    folder = own_folder()
    remedy = f'export PATH={quoted(folder)}:"$PATH"' if folder else "install os-sdlc"
    return Finding("executable", PROBLEM, "agents call `os-sdlc`, which is not on PATH", remedy)


def check_hosts(location: Location, nodes: Iterable[Node]) -> Iterator[Finding]:
    """`nodes` are those of the maps in use, for the agents that they name."""
    for name in names():
        try:
            with blaming(name):
                if setup := (host := host_named(name)).setup:
                    yield from _check_host(host, setup, location, nodes)
                yield from host.findings(location.root)
        except Problem as problem:
            yield Finding(name, PROBLEM, problem.message, problem.remedy)


def _check_host(
    host: Host, setup: Setup, location: Location, nodes: Iterable[Node]
) -> Iterator[Finding]:
    try:
        hooks = list(_configured(setup, location))
    except Problem as problem:
        yield Finding(f"{host.name} hooks", PROBLEM, problem.message, problem.remedy)
        return
    try:
        yield Finding(host.name, OK, one_line(host.ask("--version").stdout))
    except Problem as problem:
        yield Finding(host.name, PROBLEM if hooks else WARNING, problem.message, problem.remedy)
        if not hooks:
            return
    configured = _check_hooks(host, setup, hooks)
    obstacles = list(setup.hook_findings(Path(location.root))) if hooks else []
    if configured.check not in {each.check for each in obstacles}:
        yield configured
    yield from obstacles
    if hooks:
        yield from setup.session_findings()
        yield _check_firing(host, hooks, location)
        yield _check_agents(host, setup, location, nodes)
        yield from _check_files(host, setup, location)


def _configured(setup: Setup, location: Location) -> Iterator[Hook]:
    project = setup.installation(Path(location.root))
    for file in dict.fromkeys(
        (project.settings, *project.outranked, setup.installation(None).settings)
    ):
        for event, groups in SettingsFile(file).data.get("hooks", {}).items():
            yield from (
                Hook(file, event, hook["command"], _is_filtered(group, hook))
                for group in groups
                for hook in filter(is_our_hook, group.get("hooks", []))
            )


def _is_filtered(group: Json, hook: Json) -> bool:
    return group.get("matcher") not in (None, "", "*") or "if" in hook


def _set_up_again(host: Host, setup: Setup, settings: Path) -> str:
    scope = " --user" if settings == setup.installation(None).settings else ""
    return f"os-sdlc setup {host.name}{scope}"


def _check_hooks(host: Host, setup: Setup, hooks: list[Hook]) -> Finding:
    check, remedy = f"{host.name} hooks", f"os-sdlc setup {host.name}"
    if not hooks:
        return Finding(check, WARNING, "not configured, so failures show later", remedy)
    for hook in hooks:
        if not shutil.which(program := shlex.split(hook.command)[0]):
            remedy = _set_up_again(host, setup, hook.file)
            return Finding(check, PROBLEM, f"they run {program}, which is missing", remedy)
    wanted = setup.settings()["hooks"]
    # A hook that runs only for some tools can't stand for one that must run for all.
    present = {(hook.event, filtered) for hook in hooks for filtered in (True, hook.filtered)}
    needed = {
        (event, _is_filtered(group, hook))
        for event, groups in wanted.items()
        for group in groups
        for hook in group["hooks"]
    }
    if missing := sorted({event for event, _ in needed - present}):
        remedy = _set_up_again(host, setup, hooks[0].file)
        return Finding(check, PROBLEM, f"not configured for {', '.join(missing)}", remedy)
    return Finding(check, OK, f"configured in {hooks[0].file}")


def _check_files(host: Host, setup: Setup, location: Location) -> Iterator[Finding]:
    """The skill and the agents that `setup` wrote, and would now write otherwise."""
    for place in (setup.installation(Path(location.root)), setup.installation(None)):
        if outdated := [
            str(path)
            for path, text in setup.files(place).items()
            if path.is_file() and is_unedited(path) and path.read_bytes() != sealed(path, text)
        ]:
            message = f"from another release: {', '.join(outdated)}"
            remedy = _set_up_again(host, setup, place.settings)
            yield Finding(f"{host.name} files", WARNING, message, remedy)


def _check_firing(host: Host, hooks: list[Hook], location: Location) -> Finding:
    check, seen = f"{host.name} hooks firing", seen_firing(location, host.name)
    remedy = f"start a new {host.title} session here, and then run: os-sdlc doctor"
    if not seen:
        return Finding(check, WARNING, "configured, but never seen firing here", remedy)
    ago = duration(time.time() - max(seen.values()))
    if max(seen.values()) < max(hook.file.stat().st_mtime for hook in hooks):
        return Finding(check, WARNING, f"last seen {ago} ago, before the settings changed", remedy)
    message = f"seen firing {ago} ago: {', '.join(sorted(seen))}"
    if unseen := sorted({hook.event for hook in hooks} - seen.keys()):
        message += f"; not yet: {', '.join(unseen)}"
    return Finding(check, OK, message)


def _check_agents(host: Host, setup: Setup, location: Location, nodes: Iterable[Node]) -> Finding:
    root = Path(location.root)
    try:
        defined = {agent.name for agent in setup.agent_files(root)}
    except Problem as problem:
        return Finding(f"{host.name} agents", PROBLEM, problem.message, problem.remedy)
    # A node with no host may be meant for another, whose built-in agents are not ours to judge.
    setups = filter(None, [setup, *(each.setup for each in with_hooks())])
    provided = {agent for each in setups for agent in each.built_in_agents}
    named = {node.agent for node in nodes if node.agent and node.host in (None, host.name)}
    # A name with a colon is a plugin's, and one with a var is not known yet.
    missing = sorted(name for name in named - defined - provided if not re.search("[:$]", name))
    if not missing:
        return Finding(f"{host.name} agents", OK, "every agent that the maps name is defined")
    folder = setup.installation(root).agents
    own = [str(folder / f"{name}{setup.agent_suffix}") for name in missing if name not in ROLES]
    remedy = f"write {', '.join(own)}" if own else f"os-sdlc setup {host.name}"
    return Finding(f"{host.name} agents", PROBLEM, f"not defined: {', '.join(missing)}", remedy)
