"""`os-sdlc next-step`."""

from collections.abc import Sequence

from os_sdlc.api.client import Client
from os_sdlc.cli import parameters, wording
from os_sdlc.cli.declaring import command, flag, option
from os_sdlc.cli.output import print_json, say
from os_sdlc.model import WAIT_SECONDS
from os_sdlc.model.phrases import describe


def _seconds(typed: str) -> float:
    if (seconds := parameters.number(typed)) < 0:
        raise ValueError(f"{typed} is less than 0.")
    return seconds


@command(
    parameters.implementations(),
    option("--limit", "N", "Hand out no more once N run.", convert=parameters.whole_number(0)),
    flag("--wait", "Block until there is something to do or to tell."),
    option("--timeout", "S", "How long --wait blocks.", convert=_seconds, default=WAIT_SECONDS),
    examples=("next-step", "next-step 3 --wait --json"),
)
def next_step(
    client: Client, ids: Sequence[int], limit: int | None, wait: bool, timeout: float, as_json: bool
) -> None:
    """Say what to do now, and hand out the work that is due.

    With no IMPL, for every active implementation. Asking again is always safe.
    """
    reply = client.next_step(*ids, limit=limit, wait=wait, timeout=timeout)
    if as_json:
        print_json(reply)
        return
    blocks = [describe(reply["steps"]) or "No dispatch is open."]
    if held := reply["held_back"]:
        why = "--limit, or another machine"
        blocks.append(f"Not handed out ({why}): implementation {', '.join(map(str, held))}.")
    if finished := reply.get("finished"):
        blocks.append("Finished lately:\n" + "\n".join(each["instruction"] for each in finished))
    has_a_ledger = reply["steps"] or client.context.location.exists()
    say("\n\n".join(blocks) if has_a_ledger else wording.NOTHING_YET)
