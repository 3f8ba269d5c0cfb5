"""`os-sdlc subagent-stop`."""

from os_sdlc.api.client import Client
from os_sdlc.api.subagent_stop import keep_unfinished
from os_sdlc.cli import parameters
from os_sdlc.cli.declaring import command, option
from os_sdlc.cli.output import report
from os_sdlc.model.phrases import describe, outcome_line
from os_sdlc.system.inputs import SilentPipe, piped_in


@command(
    parameters.dispatch("agent dispatches", required=False),
    option("--verdict", "V", "One of the node's edges, or error.", completes="verdicts"),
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

        return run_in_place_of("subagent-stop", client.context.db, verdict, content, file, as_json)
    if content is None and file in (None, "-"):
        try:
            content, file = piped_in("handoff", patient=file == "-"), None
        except SilentPipe as silence:
            keep_unfinished(client.context, dispatch_id, silence.so_far)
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
