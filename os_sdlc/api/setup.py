"""`setup`."""

from pathlib import Path

from os_sdlc.api.context import Context
from os_sdlc.api.hosts import require_known
from os_sdlc.api.replies import SetUp
from os_sdlc.errors import Problem
from os_sdlc.hosts import registry
from os_sdlc.hosts import setup as installer
from os_sdlc.hosts.doctor import check_executable
from os_sdlc.hosts.host import Host
from os_sdlc.hosts.parts import OK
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
