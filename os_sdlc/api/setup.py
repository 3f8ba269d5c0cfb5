"""Setting hosts up, and checking them: `setup` and `doctor`."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from os_sdlc.api.context import Context
from os_sdlc.api.hosts import require_known
from os_sdlc.api.maps import named_maps, template_of
from os_sdlc.api.replies import Health, SetUp
from os_sdlc.errors import Problem
from os_sdlc.hosts import doctor as checks
from os_sdlc.hosts import registry
from os_sdlc.hosts import setup as installer
from os_sdlc.hosts.doctor import check_executable
from os_sdlc.hosts.protocol import OK, PROBLEM, WARNING, Finding, Host
from os_sdlc.ledger import maps, tasks
from os_sdlc.model import Node
from os_sdlc.system.checkouts import is_git_folder


def setup(context: Context, name: str, user: bool, remove: bool) -> SetUp:
    require_known(name)
    with registry.blaming(name):
        return _setup(context, registry.host_named(name), user, remove)


def _setup(context: Context, host: Host, user: bool, remove: bool) -> SetUp:
    if not (part := host.setup):
        raise registry.lacks(host, "setup")
    location = context.location
    if not (user or remove) and is_git_folder(location.root):
        message = f"{location.root} is a git folder, where no host looks for its settings"
        raise Problem("no_directory", message, "run this in one of its worktrees")
    root = None if user else Path(location.root)
    changes = (installer.remove if remove else installer.install)(part, root)
    if not (user or remove) or location.exists():
        with context.opened(create=True):
            pass
    for finding in () if remove else (check_executable(), *part.session_findings()):
        if finding.status != OK:
            context.observer.warn(f"{finding.message}\n  fix: {finding.remedy}")
    return {
        "host": host.name,
        "changes": [{"action": action, "path": path} for action, path in changes],
        "advice": None if remove else part.after_setup,
    }


def doctor(context: Context) -> Health:
    location, nodes = context.location, list(_nodes_of_named_maps(context))
    try:
        with context.opened() as (ledger, _), ledger.transaction() as tx:
            active = tasks.active(tx)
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
