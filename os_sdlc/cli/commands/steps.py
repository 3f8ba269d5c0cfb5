"""The commands of the step loop, for orchestrators, agents and hosts."""

import sys
from collections.abc import Sequence

from os_sdlc.cli import parameters, wording
from os_sdlc.cli.declaring import argument, command, flag, given, option
from os_sdlc.cli.output import print_json, report, say
from os_sdlc.client import Client
from os_sdlc.hosts import DEFAULT as DEFAULT_HOST
from os_sdlc.model import WAIT_SECONDS
from os_sdlc.model.phrases import describe, outcome_line
from os_sdlc.system.inputs import SilentPipe, piped_in


def _seconds(typed: str) -> float:
    if (seconds := parameters.number(typed)) < 0:
        raise ValueError(f"{typed} is less than 0.")
    return seconds


@command(
    parameters.tasks(),
    option("--limit", "N", "Hand out no more once N run.", convert=parameters.whole_number(0)),
    flag("--wait", "Block until there is something to do or to tell."),
    option(
        "--timeout", "S", f"How long --wait blocks.  [default: {WAIT_SECONDS:g}]", convert=_seconds
    ),
    examples=("next-step", "next-step 3 --wait --json"),
)
def next_step(
    client: Client,
    ids: Sequence[int],
    limit: int | None,
    wait: bool,
    timeout: float | None,
    as_json: bool,
) -> None:
    """Say what to do now, and hand out the work that is due.

    With no IMPL, for every active task. Asking again is always safe.
    """
    reply = client.next_step(*ids, limit=limit, wait=wait, **given(timeout=timeout))
    if as_json:
        print_json(reply)
        return
    blocks = [describe(reply["steps"]) or "No dispatch is open."]
    if held := reply["held_back"]:
        why = "--limit, or another machine"
        blocks.append(f"Not handed out ({why}): task {', '.join(map(str, held))}.")
    if finished := reply.get("finished"):
        blocks.append("Finished lately:\n" + "\n".join(each["instruction"] for each in finished))
    has_a_ledger = reply["steps"] or client.has_ledger()
    say("\n\n".join(blocks) if has_a_ledger else wording.NOTHING_YET)


@command(
    parameters.dispatch("agent dispatches", required=False),
    option("--agent-id", "A", "Who you are; lets you claim it again."),
    option("--transcript", "PATH", "Your transcript, to notice if you end unsettled."),
    examples=("subagent-start 7",),
)
def subagent_start(
    client: Client,
    dispatch_id: int | None,
    agent_id: str | None,
    transcript: str | None,
    as_json: bool,
) -> int:
    """Claim a dispatch, restart its deadline, and print its brief."""
    if dispatch_id is None:
        from os_sdlc.cli.hook_mode import run_in_place_of

        return run_in_place_of("subagent-start", client.db, agent_id, transcript, as_json)
    reply = client.subagent_start(dispatch_id, agent_id=agent_id, transcript=transcript)
    report(as_json, reply, reply["brief"])
    return 0


@command(
    parameters.dispatch("agent dispatches", required=False),
    option("--verdict", "V", "One of the node's edges, question or error.", completes="verdicts"),
    option("--content", "TEXT", "The handoff."),
    option("--file", "PATH", "The handoff's file; - waits for stdin.", completes="files"),
    examples=(
        "subagent-stop 7 --verdict done --content 'Added the export, and its tests pass.'",
        "subagent-stop 7 --verdict fail --file review.md",
    ),
)
def subagent_stop(
    client: Client,
    dispatch_id: int | None,
    verdict: str | None,
    content: str | None,
    file: str | None,
    as_json: bool,
) -> int:
    """Settle a dispatch with a verdict and a handoff; print the next step.

    The handoff can also be piped in. A blank one fails the dispatch.
    """
    if dispatch_id is None:
        from os_sdlc.cli.hook_mode import run_in_place_of

        return run_in_place_of("subagent-stop", client.db, verdict, content, file, as_json)
    if content is None and file in (None, "-"):
        try:
            content, file = piped_in("handoff", patient=file == "-"), None
        except SilentPipe as silence:
            client.keep_unfinished(dispatch_id, silence.so_far)
            raise
    reply = client.subagent_stop(dispatch_id, verdict=verdict, content=content, file=file)
    lines = [outcome_line(reply), "Do no more work on it, and end your turn now."]
    if not reply["accepted"]:
        kept = " What you handed in is kept." if file or (content or "").strip() else ""
        lines.insert(0, f"This changed nothing: it had ended already.{kept}")
    if reply["next"]:
        lines.append("Relay what follows in your final message. Do not carry it out yourself.\n")
    report(as_json, reply, "\n".join([*lines, describe(reply["next"])]).rstrip())
    return 0


@command(
    parameters.dispatch("agent dispatches"),
    flag("--full", "Cut nothing, however long it gets."),
    examples=("brief 7",),
)
def brief(client: Client, dispatch_id: int, full: bool, as_json: bool) -> None:
    """Print a dispatch's brief, and claim nothing."""
    reply = client.brief(dispatch_id, full=full)
    report(as_json, reply, reply["brief"])


@command(
    parameters.dispatch(None),
    flag("--late", "Print what was kept but did not settle it."),
    examples=("handoff 7", "handoff 7 --late > recovered.md"),
)
def handoff(client: Client, dispatch_id: int, late: bool, as_json: bool) -> None:
    """Print a dispatch's handoff, whole."""
    kept = client.handoff(dispatch_id)
    text = (None if late else kept["content"]) or kept["late_content"] or ""
    if as_json or sys.stdout.isatty():
        report(as_json, kept, text)
    else:
        sys.stdout.buffer.write(text.encode())


@command(argument("HOST", "host"), examples=(f"hook {DEFAULT_HOST} < payload.json",), reports=False)
def hook(client: Client, host: str) -> int:
    """Take a host's hook payload on stdin. `setup` installs this."""
    from os_sdlc.cli.hook_mode import run_hook

    return run_hook(host, client.db)
