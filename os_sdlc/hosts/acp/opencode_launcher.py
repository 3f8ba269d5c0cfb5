"""Becomes OpenCode, set to ask before commands and edits. By default it asks nothing.

Its last matching rule wins, and no setting can go below the person's. So a plain "ask" would undo
what they deny, and we must read their rules first. That takes seconds, so it is a script of its own
and not the runner's work.
"""

import json
import os
import signal
import subprocess
import sys
from fnmatch import fnmatchcase
from typing import Any

Rules = dict[str, Any]

# OpenCode's own rules, which `debug config` leaves out.
_ASKS_TO_READ = {"*.env": "ask", "*.env.*": "ask", "*.env.example": "allow"}
_AGENTS_THAT_ONLY_READ = ("plan", "explore")


def asking(theirs: Rules) -> Rules:
    """Rules to go after theirs: ask, and then again what they say of that tool."""
    bash = _then_theirs("bash", {"*": "ask"}, theirs)
    edit = _nobody_is_asked(_then_theirs("edit", {"*": "ask"}, theirs))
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
    """A file that a person wants to be asked about is denied: the runner would grant it."""
    return {each: "deny" if to == "ask" and each != "*" else to for each, to in rules.items()}


def _asking_first(rules: Rules) -> Rules:
    return {each: "ask" if to == "allow" else to for each, to in rules.items()}


def _with_our_settings(config: Rules) -> Rules:
    config.setdefault("experimental", {}).setdefault("continue_loop_on_deny", True)
    for name in _AGENTS_THAT_ONLY_READ:  # our "ask" comes after their built-in "deny"
        agent = config.setdefault("agent", {}).setdefault(name, {})
        agent.setdefault("permission", {})["edit**"] = "deny"
    return config


def main(argv: list[str]) -> None:
    shown = subprocess.run(
        [argv[0], "debug", "config"], stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, check=False
    )
    try:
        theirs = json.loads(shown.stdout).get("permission", {})
    except ValueError:
        sys.exit("`opencode debug config` failed, so your permission rules can't be read")
    theirs = theirs if isinstance(theirs, dict) else {"*": theirs}
    os.environ["OPENCODE_PERMISSION"] = json.dumps({**theirs, **asking(theirs)})
    try:
        config = json.loads(os.environ.get("OPENCODE_CONFIG_CONTENT") or "{}")
    except ValueError:
        sys.exit("OPENCODE_CONFIG_CONTENT must be plain JSON, with no comments")
    os.environ["OPENCODE_CONFIG_CONTENT"] = json.dumps(_with_our_settings(config))
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execvp(argv[0], argv)


if __name__ == "__main__":
    main(sys.argv[1:])
