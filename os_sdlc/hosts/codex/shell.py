"""Codex runs commands in a login shell, with its own choice of variables. They must reach us."""

import os
import pwd
import subprocess
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path

from os_sdlc.hosts.json_fields import part
from os_sdlc.hosts.own_program import agents_path, own_folder
from os_sdlc.hosts.parts import OK, WARNING, Finding
from os_sdlc.hosts.project_files import version_of
from os_sdlc.ledger.location import Location
from os_sdlc.model import Json
from os_sdlc.text import quoted

_RESTORE_PATH = str(Path(__file__).with_name("restore_path.sh"))
# A shell reads the first of these that exists.
_PROFILES = {"bash": (".bash_profile", ".bash_login", ".profile"), "zsh": (".zprofile",)}


def settings_for_agents(
    persons: Json, location: Location, identity: Iterable[tuple[str, str]]
) -> Json:
    """What lets the runner's agent find `os-sdlc`, and the ledger."""
    policy = part(persons, "shell_environment_policy")
    theirs, inherits = part(policy, "set"), policy.get("inherit", "all")
    # Where the person chose the PATH, it gains our folder and no other.
    chosen = "PATH" in theirs or inherits == "none"
    variables = {
        **dict(identity),  # a policy that inherits little must not make the agent pass for a person
        "BASH_ENV": _RESTORE_PATH,
        "OS_SDLC_PATH": agents_path("" if chosen else os.environ.get("PATH", os.defpath)),
    }
    earlier = theirs.get("BASH_ENV") or (inherits == "all" and os.environ.get("BASH_ENV"))
    if earlier and earlier != _RESTORE_PATH:
        variables["OS_SDLC_BASH_ENV"] = earlier
    # Only a URL's password is kept off the command line, so an inherited URL is the better one.
    if inherits != "all" or not location.shared:
        variables["OS_SDLC_DB"] = str(location)
    settings: Json = {"shell_environment_policy": {"set": variables}}
    if "PATH" in theirs:
        variables["PATH"] = agents_path(str(theirs["PATH"]))
    elif chosen or not _login_shell_finds_us():
        # A snapshot of the login shell would put that shell's PATH back, after BASH_ENV.
        settings["features"] = {"shell_snapshot": False}
    if policy.get("include_only") or policy.get("filters"):  # these may drop what we set
        settings["allow_login_shell"] = False
    return settings


def session_findings() -> Iterator[Finding]:
    yield _login_shell_finding()
    if os.environ.get("OS_SDLC_DB"):
        message = (
            "an interactive Codex gets OS_SDLC_DB from its daemon, which may have an older one"
        )
        yield Finding("codex daemon", WARNING, message, "codex --no-daemon")


def _login_shell_finding() -> Finding:
    check, shell = "codex login shell", Path(_login_shell())
    if _login_shell_finds_us():
        return Finding(check, OK, f"{shell} finds os-sdlc")
    message = f"Codex runs commands with `{shell} -l`, which does not find os-sdlc"
    if not (folder := own_folder()):
        return Finding(check, WARNING, message, "install os-sdlc")
    profiles = [Path.home() / name for name in _PROFILES.get(shell.name, (".profile",))]
    profile = next(filter(Path.exists, profiles), profiles[-1])
    line = f'export PATH="$PATH":{quoted(folder)}'
    remedy = f"printf '\\n%s\\n' {quoted(line)} >> {quoted(str(profile))}"
    return Finding(check, WARNING, message, remedy)


def _login_shell_finds_us() -> bool:
    profiles = [Path.home() / name for names in _PROFILES.values() for name in names]
    return _finds_us(_login_shell(), version_of(profiles))


@lru_cache(maxsize=1)
def _finds_us(shell: str, version: object) -> bool:
    command = [shell, "-lc", "command -v os-sdlc"]
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=30)
    except (OSError, subprocess.TimeoutExpired):
        return False
    return done.returncode == 0


def _login_shell() -> str:
    """Codex goes by the user's account and not by SHELL, and takes bash for one it doesn't know."""
    try:
        shell = pwd.getpwuid(os.getuid()).pw_shell
    except KeyError:  # a container's user may have no account
        shell = ""
    return shell if os.path.basename(shell) in ("bash", "zsh", "sh") else "/bin/bash"
