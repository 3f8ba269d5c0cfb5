"""`os-sdlc gate`."""

import os
import sys
from collections.abc import Sequence
from contextlib import suppress

from os_sdlc.api.client import Client
from os_sdlc.cli import parameters, wording
from os_sdlc.cli.declaring import argument, command, flag, option
from os_sdlc.cli.output import print_json, report
from os_sdlc.cli.terminal_client import Terminal
from os_sdlc.errors import WrongUsage
from os_sdlc.model import PASS
from os_sdlc.model.rows import GateRow
from os_sdlc.system.logs import tail_of
from os_sdlc.text import one_line

_SHOWN_LINES = 30
_STDERR = 2


class _Echo(Terminal):
    def __init__(self, *, all_to_stderr: bool) -> None:
        self._all_to_stderr = all_to_stderr

    def show(self, stream: int, output: bytes) -> None:
        with suppress(OSError):  # the check goes on if its reader has gone
            while output:
                output = output[os.write(_STDERR if self._all_to_stderr else stream, output) :]


@command(
    argument("[-- CMD... | GATE...]", "words", required=False, many=True),
    option(
        "--dispatch",
        "ID",
        "Run a command node, and settle it.",
        convert=parameters.an_id,
        many=True,
        completes="command dispatches",
    ),
    flag("--wait", "Block until the GATEs end; by default, those running here."),
    examples=("gate -- make test", "gate --dispatch 8", "gate --wait"),
)
def gate(
    client: Client, words: Sequence[str], dispatch: Sequence[int], wait: bool, as_json: bool
) -> int:
    """Run a long check in one of the machine's slots.

    While it runs, the agent that started it can't end its turn.
    """
    # `setup` approves two forms by their prefix, so nothing may turn them into the third.
    if len(dispatch) > 1 or bool(dispatch) == (wait or bool(words)):
        raise WrongUsage("Give exactly one of: -- CMD..., --dispatch ID, --wait [GATE...].")
    if dispatch:
        return _run_node(client, dispatch[0], as_json)
    if wait:
        return _wait(client, words, as_json)
    client.context.observer = _Echo(all_to_stderr=as_json)
    checked = client.gate(*words)
    if as_json:
        print_json(checked)
    return checked["exit_status"]


def _run_node(client: Client, dispatch_id: int, as_json: bool) -> int:
    # An orchestrator would pay for every line, so only a person at a terminal gets them all.
    if watched := sys.stderr.isatty():
        client.context.observer = _Echo(all_to_stderr=True)
    reply, shown = client.gate(dispatch=dispatch_id), []
    passed = reply["verdict"] == PASS
    if not (watched or as_json):
        kept = client.handoff(dispatch_id)
        lines = (kept["content"] or kept["late_content"] or "").splitlines()
        shown = lines[-1 if passed else -_SHOWN_LINES :]
    report(as_json, reply, "\n".join([*shown, "", wording.outcome_and_next(reply)]).lstrip("\n"))
    return 0 if passed else 1


def _wait(client: Client, words: Sequence[str], as_json: bool) -> int:
    try:
        ids = list(map(parameters.an_id, words))
    except ValueError as error:
        raise WrongUsage(f"--wait takes the ids of gates: {error}") from None
    reply = client.gate(*ids, wait=True)
    blocks = list(map(_ending, reply["gates"])) or ["No gate is running in this checkout."]
    if reply["latest"]:
        blocks.append(f"The latest one has ended. {_ending(reply['latest'])}")
    report(as_json, reply, "\n".join(blocks))
    return 0 if all(each["exit_status"] == 0 for each in reply["gates"]) else 1


def _ending(ended: GateRow) -> str:
    how = {"passed": "passed", "stopped": "was stopped, or died"}
    words = how.get(ended["gate_state"], f"failed with exit {ended['exit_status']}")
    output = [] if ended["exit_status"] == 0 else tail_of(ended["log"]).splitlines()[-_SHOWN_LINES:]
    lines = [f"Gate {ended['gate_id']} {words}: {one_line(ended['command'])}", *output]
    return "\n  ".join([*lines, f"log: {ended['log']}"])
