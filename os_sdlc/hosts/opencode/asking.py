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
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import Any

Rules = dict[str, Any]


def asking(theirs: Rules) -> Rules:
    """Rules to go after theirs: ask, and then again what they say of that tool."""
    added: Rules = {}
    for tool in ("bash", "edit"):
        rules = {"*": "ask"}
        for name in (name for name in theirs if fnmatchcase(tool, name)):
            given = theirs[name] if isinstance(theirs[name], dict) else {"*": theirs[name]}
            for pattern, action in given.items():
                rules.pop(pattern, None)  # so that it goes last
                rules[pattern] = "ask" if action == "allow" else action
        # A name that is new is put last, where the tool's own name would keep its place.
        added[f"{tool}**"] = rules
    return added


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
    with suppress(ValueError):  # it may have comments; then we prompt again after each refusal
        config = json.loads(os.environ.get("OPENCODE_CONFIG_CONTENT") or "{}")
        config.setdefault("experimental", {}).setdefault("continue_loop_on_deny", True)
        os.environ["OPENCODE_CONFIG_CONTENT"] = json.dumps(config)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execvp(argv[0], argv)


if __name__ == "__main__":
    main(sys.argv[1:])
