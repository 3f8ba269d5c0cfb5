"""Setting hosts up, and checking them: `setup` and `doctor`."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from os_sdlc import hosts
from os_sdlc.api.context import Context
from os_sdlc.api.hosts import require_known
from os_sdlc.api.maps import named_maps, template_of
from os_sdlc.api.replies import Health, Setting, SetUp
from os_sdlc.errors import Problem
from os_sdlc.gates.slots import slot_count
from os_sdlc.hosts import doctor as checks
from os_sdlc.hosts import registry
from os_sdlc.hosts import setup as installer
from os_sdlc.hosts.doctor import check_executable
from os_sdlc.hosts.protocol import Host
from os_sdlc.hosts.setup import OK, PROBLEM, WARNING, Finding
from os_sdlc.ledger import maps, tasks
from os_sdlc.ledger.connection import LOCK_SECONDS
from os_sdlc.ledger.folders import WORKTREES
from os_sdlc.mapfile.document import InvalidMap
from os_sdlc.model import NOTIFY_VARIABLE, Node
from os_sdlc.settings import Settings
from os_sdlc.system.checkouts import is_git_folder

_HIDDEN = "***"
_SECRET_NAME = r"[\w.-]*(?:key|token|secret|passw|auth|credential|header|cookie)[\w.-]*"
_VALUE = r"""(?:(?:Bearer|Basic) +)?(?:"[^"]*"|'[^']*'|[^\s"']+)"""
# After the name of a secret, as in `API_KEY=x` or `--token x`; in a URL; or by its look.
_SECRET = re.compile(
    rf"""(?i)({_SECRET_NAME}["']?\s*(?:=|:(?!:))\s*|(?<!\S)-{_SECRET_NAME}\s+){_VALUE}"""
    r"|(://)[^/\s]+(?=@)|\b(?:sk|gh[pousr]|github_pat|xox\w)[-_][\w-]{8,}"
)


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
    settings, mistakes = _read_settings(context)
    location, nodes = context.location, list(_nodes_of_named_maps(context, settings or Settings()))
    try:
        with context.opened() as (ledger, _), ledger.transaction() as tx:
            active = tasks.active(tx)
            nodes += [node for each in active for node in maps.of(tx, each).all_nodes]
        findings = [Finding("ledger", OK, f"{location}, {len(active)} active")]
    except Problem as problem:
        status = WARNING if problem.code == "no_ledger" else PROBLEM
        findings = [Finding("ledger", status, problem.message, problem.remedy)]
    findings += [*mistakes, checks.check_executable()]
    findings += checks.check_hosts(location, nodes)
    return {
        "ok": all(each.status != PROBLEM for each in findings),
        "findings": [
            {"check": check, "status": status, "message": message, "remedy": remedy}
            for check, status, message, remedy in findings
        ],
        "settings": [*(_in_force(context, settings) if settings else ()), *_variables(context)],
    }


def _read_settings(context: Context) -> tuple[Settings | None, list[Finding]]:
    try:
        return context.settings(), []
    except InvalidMap as invalid:
        return None, [
            Finding("settings", PROBLEM, invalid.in_words(each), each.remedy)
            for each in invalid.mistakes
        ]


def _in_force(context: Context, settings: Settings) -> Iterator[Setting]:
    values = settings.by_name()
    values["worktrees"] = settings.worktrees or context.location.path_of(WORKTREES)
    if not (settings.host or settings.agent_command):
        values["host"] = hosts.ANY_AGENT if settings.acp_command else hosts.DEFAULT
    for name, value in values.items():
        is_a_secret = re.fullmatch(rf"(?i)vars\.{_SECRET_NAME}", name)
        shown = _HIDDEN if is_a_secret else _without_secrets(value)
        yield {"name": name, "value": shown, "source": settings.sources.get(name, "default")}


def _without_secrets(value: object) -> object:
    if isinstance(value, str):
        return _SECRET.sub(lambda found: (found[1] or found[2] or "") + _HIDDEN, value)
    if not isinstance(value, tuple):
        return value
    return [
        _HIDDEN if re.fullmatch(f"(?i)-{_SECRET_NAME}", before) else _without_secrets(word)
        for before, word in pairwise(("", *value))
    ]


def _variables(context: Context) -> Iterator[Setting]:
    environment, location = context.environment, context.location
    # A webhook's whole address is its secret.
    notify = re.sub(
        r"(://[^/\s]+/)[^\s'\"]+", rf"\1{_HIDDEN}", environment.get(NOTIFY_VARIABLE, "")
    )
    values = {
        "OS_SDLC_DB": str(location),
        "OS_SDLC_LOCK_TIMEOUT": environment.get("OS_SDLC_LOCK_TIMEOUT") or str(LOCK_SECONDS),
        "OS_SDLC_GATE_SLOTS": environment.get("OS_SDLC_GATE_SLOTS", "").strip()
        or str(slot_count()),
        "OS_SDLC_MACHINE": environment.get("OS_SDLC_MACHINE") or location.machine,
        NOTIFY_VARIABLE: _without_secrets(notify) or None,
        "OS_SDLC_DEBUG": environment.get("OS_SDLC_DEBUG") or None,
    }
    for name, value in values.items():
        source = "environment" if environment.get(name) else "default"
        is_flagged = name == "OS_SDLC_DB" and context.db
        yield {"name": name, "value": value, "source": "--db" if is_flagged else source}


def _nodes_of_named_maps(context: Context, settings: Settings) -> Iterator[Node]:
    for name in named_maps(context):
        with suppress(Problem):  # `validate` is the one to explain that
            yield from template_of(context, name, settings).map.all_nodes
