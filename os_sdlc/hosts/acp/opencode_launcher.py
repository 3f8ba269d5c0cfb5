"""Becomes OpenCode, set to ask before commands and edits. By default it asks nothing.

Its last matching rule wins, and no setting can go below the person's. So a plain "ask" would undo
what they deny, and we must read their rules first. That takes seconds, so it is a script of its own
and not the runner's work. Its first argument is empty, or a file of settings that a worktree lacks.
"""

import json
import os
import signal
import subprocess
import sys
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import Any

Rules = dict[str, Any]

# OpenCode's own rules, which `debug config` leaves out.
_ASKS_TO_READ = {"*.env": "ask", "*.env.*": "ask", "*.env.example": "allow"}
_AGENTS_THAT_ONLY_READ = ("plan", "explore")
# A bare "ask" for these is how people have it ask at all, and the runner's own rules answer.
_JUDGED_BY_THE_RUNNER = ("*", "bash", "edit", "read", "glob", "grep", "list", "external_directory")
_ITS_MAKERS = ("opencode", "opencode-go")


def asking(theirs: Rules) -> Rules:
    """Rules to go after theirs: ask, and then again what they say of that tool."""
    bash = _then_theirs("bash", {"*": "ask"}, theirs)
    edit = _then_theirs("edit", {"*": "ask"}, theirs)
    read = _nobody_is_asked(_then_theirs("read", _ASKS_TO_READ, theirs))
    # New names, since a name that exists keeps its place, and only the last match counts.
    return {"bash**": _asking_first(bash), "edit**": _asking_first(edit), "read**": read}


def _then_theirs(tool: str, first: Rules, theirs: Rules) -> Rules:
    rules = dict(first)
    for name in (name for name in theirs if fnmatchcase(tool, name)):
        given = theirs[name] if isinstance(theirs[name], dict) else {"*": theirs[name]}
        for pattern, action in given.items():
            rules.pop(pattern, None)  # so that it goes last
            rules[pattern] = action
    return rules


def _nobody_is_asked(rules: Rules) -> Rules:
    """What a person singles out to be asked about is denied: the runner would grant it."""
    return {each: "deny" if to == "ask" and each != "*" else to for each, to in rules.items()}


def _asking_first(rules: Rules) -> Rules:
    return {each: "ask" if to == "allow" else to for each, to in rules.items()}


def _unmasked(rules: Rules) -> Rules:
    """`debug config` hides what follows a key such as `secrets/*`. Assume the strictest."""
    return {each: "deny" if to == "***" else to for each, to in rules.items()}


def _asks_denied(given: Any) -> Rules:
    rules = _unmasked(given if isinstance(given, dict) else {"*": given})
    by_pattern = {
        tool: _nobody_is_asked(_unmasked(to)) for tool, to in rules.items() if isinstance(to, dict)
    }
    whole = (tool for tool in rules if rules[tool] == "ask" and tool not in _JUDGED_BY_THE_RUNNER)
    return rules | by_pattern | dict.fromkeys(whole, "deny")


def _with_our_settings(config: Rules, resolved: Rules) -> Rules:
    config.setdefault("experimental", {}).setdefault("continue_loop_on_deny", True)
    agents = config.setdefault("agent", {})
    for name, agent in resolved.get("agent", {}).items():
        if agent.get("permission"):
            agents.setdefault(name, {})["permission"] = _asks_denied(agent["permission"])
    for name in _AGENTS_THAT_ONLY_READ:  # our "ask" comes after their built-in "deny"
        agents.setdefault(name, {}).setdefault("permission", {})["edit**"] = "deny"
    return config


def _merged(below: Any, above: Any) -> Any:
    if not (isinstance(below, dict) and isinstance(above, dict)):
        return above
    return below | {key: _merged(below.get(key), value) for key, value in above.items()}


def _tell_of_models(resolved: Rules) -> None:
    params = {
        "model": resolved.get("model"),
        "agents": {name: agent.get("model") for name, agent in resolved.get("agent", {}).items()},
        "providers": [each for each in resolved.get("provider", {}) if each not in _ITS_MAKERS],
    }
    message = {"jsonrpc": "2.0", "method": "_os-sdlc/named_models", "params": params}
    os.write(1, json.dumps(message).encode() + b"\n")  # to the runner, on the agent's pipe


def _resolved_by(program: str) -> Rules:
    """Its first run ever makes its database. Of two that do so at once, one fails that time."""
    for _ in range(2):
        shown = subprocess.run(
            [program, "debug", "config"],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            check=False,
        )
        with suppress(ValueError):
            resolved: Rules = json.loads(shown.stdout)
            return resolved
    sys.exit("`opencode debug config` failed, so your permission rules can't be read")


def main(hidden: str, *argv: str) -> None:
    try:
        config = json.loads(os.environ.get("OPENCODE_CONFIG_CONTENT") or "{}")
    except ValueError:
        sys.exit("OPENCODE_CONFIG_CONTENT must be plain JSON, with no comments")
    if hidden:
        with open(hidden, "rb") as file:
            config = _merged(json.load(file), config)
        os.environ["OPENCODE_CONFIG_CONTENT"] = json.dumps(config)
    resolved = _resolved_by(argv[0])
    theirs = _asks_denied(resolved.get("permission", {}))
    os.environ["OPENCODE_PERMISSION"] = json.dumps({**theirs, **asking(theirs)})
    os.environ["OPENCODE_CONFIG_CONTENT"] = json.dumps(_with_our_settings(config, resolved))
    _tell_of_models(resolved)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execvp(argv[0], argv)


if __name__ == "__main__":
    main(*sys.argv[1:])
