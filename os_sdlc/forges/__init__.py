"""Forges: the sites that have a team's issues and pull requests. GitHub is the only one yet."""

import re
import subprocess
from collections.abc import Callable

from os_sdlc.errors import Problem
from os_sdlc.forges.github import GitHub
from os_sdlc.forges.protocol import Forge, Project
from os_sdlc.system.git import git_or_nothing
from os_sdlc.text import quoted

# As in https://HOST/OWNER/NAME.git and git@HOST:OWNER/NAME.git. More may follow, as /issues/7 does.
_URL = re.compile(
    r"(?:(?P<scheme>[\w+]+)://)?(?:[^@/]+@)?(?P<host>\w[\w.-]*)(?(scheme)(?::\d+)?/|:/?)"
    r"(?P<owner>\w[\w.-]*)/(?P<name>[\w.-]+?)(?:\.git)?(?:/.*)?"
)


def project_at(url: str) -> Project | None:
    """For the address of a repository, or of a page in it."""
    if not (found := _URL.fullmatch(url.strip())):
        return None
    host = found["host"].lower()
    if found["scheme"] in (None, "ssh"):
        host = _behind_ssh_alias(host)
    return Project(host.removeprefix("ssh.").removeprefix("www."), found["owner"], found["name"])


def _behind_ssh_alias(host: str) -> str:
    """People with two accounts name a host such as `github-work` in their SSH settings."""
    try:
        printed = subprocess.run(["ssh", "-G", host], input="", capture_output=True, text=True)
    except FileNotFoundError:
        return host
    return next(iter(re.findall(r"(?m)^hostname (\S+)$", printed.stdout)), host)


def project_of(checkout: str, remote: str) -> Project | None:
    # `insteadOf` may expand a short name into the address, or turn that into a mirror's.
    written = git_or_nothing(checkout, "config", "--get", f"remote.{remote}.url")
    return project_at(written) or project_at(
        git_or_nothing(checkout, "remote", "get-url", "--", remote)
    )


def forge_of(checkout: str, remote: str, should_stop: Callable[[], bool] = lambda: False) -> Forge:
    if project := project_of(checkout, remote):
        return GitHub(project, should_stop)
    message = f"{checkout} has no remote '{remote}' that names a repository on GitHub"
    raise Problem(
        "no_forge", message, f"add it, or name one of these: git -C {quoted(checkout)} remote -v"
    )
