"""`doctor`."""

from collections.abc import Iterator
from contextlib import suppress

from os_sdlc.api.context import Context
from os_sdlc.api.maps import named_maps, template_of
from os_sdlc.api.replies import Health
from os_sdlc.errors import Problem
from os_sdlc.hosts import doctor as checks
from os_sdlc.hosts.parts import OK, PROBLEM, WARNING, Finding
from os_sdlc.ledger import implementations, maps
from os_sdlc.model import Node


def doctor(context: Context) -> Health:
    location, nodes = context.location, list(_nodes_of_named_maps(context))
    try:
        with context.opened() as (ledger, _), ledger.transaction() as tx:
            active = implementations.active(tx)
            nodes += [node for each in active for node in maps.of(tx, each).all_nodes]
        findings = [Finding("ledger", OK, f"{location}, {len(active)} active")]
    except Problem as problem:
        status = WARNING if problem.code == "no_ledger" else PROBLEM
        findings = [Finding("ledger", status, problem.message, problem.remedy)]
    findings.append(checks.check_executable())
    findings += checks.check_hosts(location, nodes)
    return {
        "ok": all(each.status != PROBLEM for each in findings),
        "findings": [
            {"check": check, "status": status, "message": message, "remedy": remedy}
            for check, status, message, remedy in findings
        ],
    }


def _nodes_of_named_maps(context: Context) -> Iterator[Node]:
    for name in named_maps(context):
        with suppress(Problem):  # `validate` is the one to explain that
            yield from template_of(context, name).map.all_nodes
