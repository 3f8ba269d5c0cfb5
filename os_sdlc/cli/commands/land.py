"""`os-sdlc land`."""

from collections.abc import Sequence
from typing import Any

from os_sdlc.api.client import Client
from os_sdlc.api.replies import Landing
from os_sdlc.cli import parameters
from os_sdlc.cli.declaring import command, flag, option
from os_sdlc.cli.output import report
from os_sdlc.text import one_line


@command(
    parameters.implementations(completes="ready to land"),
    flag("--all", "Every complete task of this repository that has not landed."),
    option("--check", "CMD", "What the merged tree must pass.  [default: the task's check var]"),
    option("--base", "BRANCH", "For a task that has none.", completes="branches"),
    option("--message", "TEXT", "For the commit.  [default: the task's first line]"),
    option("--expect", "TREE", "Land only if the work is still the tree that diff reported."),
    examples=("land 3", "land --all --check 'pytest -q'"),
)
def land(client: Client, ids: Sequence[int], as_json: bool, **flags: Any) -> int:
    """Merge complete tasks into their base, each only if the merged tree passes the check.

    Exit 0 if every one has landed, or had nothing to land.
    """
    reply = client.land(*ids, **flags)
    landings = reply["implementations"]
    report(as_json, reply, "\n".join(map(_in_words, landings)) or "No complete task waits to land.")
    return 0 if all(each["result"] in ("landed", "nothing") for each in landings) else 1


def _in_words(landing: Landing) -> str:
    lines = [
        f"Implementation {landing['implementation_id']}, {landing['result']}: {landing['detail']}"
    ]
    lines += [f"conflict: {one_line(path, 4096)}" for path in landing["conflicts"]]
    log = landing["log"] if landing["result"] == "check_failed" else None
    pointers = {"log": log, "set aside": landing["set_aside"], "fix": landing["remedy"]}
    return "\n  ".join(lines + [f"{label}: {value}" for label, value in pointers.items() if value])
