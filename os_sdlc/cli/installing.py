"""Commands that set a host up, check it, and show the product off."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import click

from os_sdlc.cli.declaring import command, map_folders
from os_sdlc.cli.opening import opened
from os_sdlc.cli.output import print_json, report, say, warn
from os_sdlc.errors import Problem
from os_sdlc.ledger import implementations, maps
from os_sdlc.ledger.location import locate
from os_sdlc.mapfile import library
from os_sdlc.model import HOSTS, Node


@command("setup claude", "setup codex --user", "setup claude --remove")
@click.argument("name", metavar="claude|codex", type=click.Choice(HOSTS))
@click.option("--user", is_flag=True, help="For all your repositories, and not only this one.")
@click.option("--remove", is_flag=True, help="Take out what setup put in.")
def setup(name: str, user: bool, remove: bool, db: str | None, as_json: bool) -> None:
    """Install hooks, permissions, the orchestrator skill and agents for a host."""
    from os_sdlc.hosts import setup as installer
    from os_sdlc.hosts.doctor import check_executable
    from os_sdlc.hosts.host import OK, host_named

    host, location = host_named(name), locate(db)
    root = None if user else Path(location.root)
    changes = (installer.remove if remove else installer.install)(host, root)
    if not (user or remove) or location.exists():
        with opened(db, create=True):
            pass
    notes = {"kept": " (yours, so left as it is)"}
    lines = [f"{action:8}{path}{notes.get(action, '')}" for action, path in changes]
    if all(change.action == "kept" for change in changes):
        lines.append("Nothing to change.")
    if not remove:
        lines.append(f"\n{host.after_setup}")
        for finding in (check_executable(), *host.session_findings()):
            if finding.status != OK:
                warn(f"warning: {finding.message}\n  fix: {finding.remedy}")
    data = {"host": name, "changes": [change._asdict() for change in changes]}
    report(as_json, data, "\n".join(lines))


@command("doctor")
def doctor(db: str | None, as_json: bool) -> int:
    """Check the ledger, the hosts and their hooks. Exit 1 on a problem."""
    from os_sdlc.hosts import doctor as checks
    from os_sdlc.hosts.host import OK, PROBLEM, WARNING, Finding, host_named

    location, nodes = locate(db), list(_nodes_of_named_maps())
    try:
        with opened(db) as (ledger, _), ledger.transaction() as tx:
            active = implementations.active(tx)
            nodes += [node for each in active for node in maps.of(tx, each).nodes.values()]
        findings = [Finding("ledger", OK, f"{location}, {len(active)} active")]
    except Problem as problem:
        status = WARNING if problem.code == "no_ledger" else PROBLEM
        findings = [Finding("ledger", status, problem.message, problem.remedy)]
    findings.append(checks.check_executable())
    for name in HOSTS:
        findings += checks.check_host(host_named(name), location, nodes)
    healthy = all(each.status != PROBLEM for each in findings)
    lines = [
        f"{status:8} {check}: {message}" + (f"\n{'':9}fix: {remedy}" if remedy else "")
        for check, status, message, remedy in findings
    ]
    data = {"ok": healthy, "findings": [each._asdict() for each in findings]}
    report(as_json, data, "\n".join(lines))
    return 0 if healthy else 1


def _nodes_of_named_maps() -> Iterator[Node]:
    from os_sdlc.workflow.map_loading import load

    for path in library.named_maps(map_folders()).values():
        with suppress(Problem):  # `validate` is the one to explain that
            yield from load(str(path)).map.nodes.values()


@command("demo", ledger=False)
def demo(as_json: bool) -> None:
    """Watch scripted agents succeed and fail. Needs no model and no account."""
    from os_sdlc.demo.story import tell

    board = tell(warn if as_json else say)
    if as_json:
        print_json(board)
