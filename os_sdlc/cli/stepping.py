"""Commands for the orchestrator and its agents."""

import os
import sys
from typing import Any

import click

from os_sdlc.cli import completion, loop
from os_sdlc.cli.declaring import ID, Number, command, exclusive
from os_sdlc.cli.hook import hook as handle_hook
from os_sdlc.cli.opening import opened
from os_sdlc.cli.output import print_json, report, say
from os_sdlc.cli.parameters import implementations_argument
from os_sdlc.cli.replies import brief_json
from os_sdlc.ledger import dispatches, handoffs
from os_sdlc.model import HOSTS, Worker
from os_sdlc.workflow import brief as briefs
from os_sdlc.workflow.next_step import WAIT_SECONDS

_open_for_agents = completion.open_dispatches(Worker.AGENT)


@command("next-step", "next-step 3 --wait --json")
@implementations_argument("[IMPL]...")
@click.option("--limit", type=click.IntRange(0), metavar="N", help="Hand out no more once N run.")
@click.option("--wait", is_flag=True, help="Block until there is something to do or to tell.")
@click.option(
    "--timeout",
    type=Number(0),
    default=WAIT_SECONDS,
    metavar="S",
    help="How long --wait blocks.",
    show_default=True,
)
def next_step(**options: Any) -> None:
    """Say what to do now, and hand out the work that is due.

    With no IMPL, for every active implementation. Asking again is always safe.
    """
    loop.next_step(**options)


def _as_a_hook(event: str, options: dict[str, Any]) -> int:
    db = options.pop("db")
    if os.isatty(0) or any(value not in (None, False) for value in options.values()):
        raise click.UsageError("Missing argument 'ID'.")
    return handle_hook("claude", db, bare_event=event)


@command("subagent-start 7")
@click.argument(
    "dispatch_id", metavar="ID", type=ID, required=False, shell_complete=_open_for_agents
)
@click.option("--agent-id", metavar="A", help="Who you are; lets you claim it again.")
@click.option(
    "--transcript", metavar="PATH", help="Your transcript, to notice if you end unsettled."
)
def subagent_start(**options: Any) -> int | None:
    """Claim a dispatch, restart its deadline, and print its brief."""
    if options["dispatch_id"] is None:
        return _as_a_hook("SubagentStart", options)
    loop.subagent_start(**options)
    return None


@command(
    "subagent-stop 7 --verdict done --content 'Added the export, and its tests pass.'",
    "subagent-stop 7 --verdict fail --file review.md",
)
@click.argument(
    "dispatch_id", metavar="ID", type=ID, required=False, shell_complete=_open_for_agents
)
@click.option(
    "--verdict",
    metavar="V",
    shell_complete=completion.verdicts,
    help="One of the node's edges, or error.",
)
@click.option("--content", metavar="TEXT", help="The handoff.")
@click.option(
    "--file", type=click.Path(readable=False), help="The handoff's file; - waits for stdin."
)
def subagent_stop(**options: Any) -> int | None:
    """Settle a dispatch with a verdict and a handoff; print the next step.

    The handoff can also be piped in. A blank one fails the dispatch.
    """
    exclusive(content=options["content"], file=options["file"])
    if options["dispatch_id"] is None:
        return _as_a_hook("SubagentStop", options)
    loop.subagent_stop(**options)
    return None


@command("brief 7")
@click.argument("dispatch_id", metavar="ID", type=ID, shell_complete=_open_for_agents)
@click.option("--full", is_flag=True, help="Cut nothing, however long it gets.")
def brief(dispatch_id: int, full: bool, db: str | None, as_json: bool) -> None:
    """Print a dispatch's brief, and claim nothing."""
    with opened(db, only_reads=True) as (ledger, _), ledger.reading() as tx:
        dispatch = dispatches.get(tx, dispatch_id)
        text = briefs.brief(tx, dispatch, full=full)
    report(as_json, brief_json(dispatch, text), text)


@command("handoff 7", "handoff 7 --late > recovered.md")
@click.argument("dispatch_id", metavar="ID", type=ID)
@click.option("--late", is_flag=True, help="Print what was kept but did not settle it.")
def handoff(dispatch_id: int, late: bool, db: str | None, as_json: bool) -> None:
    """Print a dispatch's handoff, whole."""
    with opened(db, only_reads=True) as (ledger, _), ledger.reading() as tx:
        kept = handoffs.get(tx, dispatches.get(tx, dispatch_id).id)
    text = (None if late else kept.content) or kept.late_content or ""
    if as_json:
        print_json({"dispatch_id": dispatch_id, **kept._asdict()})
    elif sys.stdout.isatty():
        say(text)
    else:
        sys.stdout.buffer.write(text.encode())


@command("hook claude < payload.json", reports=False)
@click.argument("host", metavar="claude|codex", type=click.Choice(HOSTS))
def hook(host: str, db: str | None) -> int:
    """Take a host's hook payload on stdin. `setup` installs this."""
    return handle_hook(host, db)
