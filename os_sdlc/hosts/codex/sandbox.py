"""Codex's sandbox and shell: adding what an agent needs to the person's settings, and no more.

Codex runs commands in a login shell, with its own choice of variables. They must still reach us.
"""

import os
import pwd
import subprocess
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from os_sdlc.hosts.bounds import off_limits, working_folders
from os_sdlc.hosts.codex.agents import MANNER
from os_sdlc.hosts.codex.config import Layer, allowed_profiles
from os_sdlc.hosts.launch import restriction_lost
from os_sdlc.hosts.own_program import agents_path, own_folder
from os_sdlc.hosts.records import part
from os_sdlc.hosts.settings import overlaid, version_of
from os_sdlc.hosts.setup import OK, WARNING, Finding
from os_sdlc.ledger.folders import FOLDER
from os_sdlc.ledger.location import Location
from os_sdlc.model import Json
from os_sdlc.system.checkouts import is_checkout
from os_sdlc.text import quoted

READ_ONLY, WORKSPACE, FULL_ACCESS = "read-only", "workspace-write", "danger-full-access"
SANDBOX_KEYS = ("sandbox_mode", "default_permissions")
OUR_PROFILE = "os-sdlc-agent"
_TEMPORARY = {"exclude_slash_tmp": ":slash_tmp", "exclude_tmpdir_env_var": ":tmpdir"}
_BUILT_IN_PROFILES = {
    ":read-only": READ_ONLY,
    ":workspace": WORKSPACE,
    ":danger-full-access": FULL_ACCESS,
}
_NARROWEST_FIRST: dict[str, Sequence[object]] = {
    "approval_policy": ("untrusted", "never", "on-request", "on-failure"),
    "approvals_reviewer": ("user", "auto_review"),
    "web_search": ("disabled", "cached", "indexed", "live"),
    "inherit": ("none", "core", "all"),
    "exclude_slash_tmp": (True, False),
    "exclude_tmpdir_env_var": (True, False),
}

_RESTORE_PATH = str(Path(__file__).with_name("restore_path.sh"))
# A shell reads the first of these that exists.
_PROFILES = {"bash": (".bash_profile", ".bash_login", ".profile"), "zsh": (".zprofile",)}


class Sandbox(NamedTuple):
    """A sandbox mode or a permission profile, and who chose it."""

    key: str
    value: str
    source: str

    @property
    def mode(self) -> str | None:
        """None for a profile of the person's own, which may allow and deny anything."""
        return self.value if self.key == "sandbox_mode" else _BUILT_IN_PROFILES.get(self.value)


def sandbox_of(layers: Sequence[Layer]) -> Sandbox | None:
    """What the first layer to choose one chose."""
    for layer in layers:
        for key in reversed(SANDBOX_KEYS):
            if key in layer.settings:
                return Sandbox(key, str(layer.settings[key]), str(layer))
    return None


def narrowest(choices: Sequence[Sandbox]) -> Sandbox:
    """Of equals, the first."""
    strict = [each for each in choices if each.mode not in (WORKSPACE, FULL_ACCESS)]
    # Codex takes one or the other, and even read-only would let it read what a profile denies.
    for other in strict[1:]:
        if (other.mode or other.value) != (strict[0].mode or strict[0].value):
            first = strict[0]
            message = (
                f"{first.source} sets {first.key} to {first.value}, and {other.source} sets "
                f"{other.key} to {other.value}; Codex can apply only one"
            )
            remedy = f"take {other.key} out of {other.source}, or give both the same value"
            raise restriction_lost(message, remedy)
    return (strict or [each for each in choices if each.mode == WORKSPACE] or choices)[0]


def require_allowed(sandbox: Sandbox) -> None:
    """In place of a profile that the organization does not allow, Codex takes its default one."""
    if sandbox.mode == FULL_ACCESS or (allowed := allowed_profiles()) is None:
        return
    name = ":read-only" if sandbox.mode == READ_ONLY else OUR_PROFILE
    if not allowed.get(name):
        message = f"your organization does not let Codex use the permission profile {name}"
        remedy = f'ask it to add `"{name}" = true` to allowed_permission_profiles'
        raise restriction_lost(message, remedy)


def as_profile(sandbox: Sandbox, persons: Json, directory: Path) -> Json:
    """A permission profile that allows what this sandbox does. A mode can have no exceptions."""
    if sandbox.key != "sandbox_mode":
        return {"extends": sandbox.value}
    options = part(persons, "sandbox_workspace_write")
    profile: Json = {"extends": ":workspace"}
    if options.get("network_access"):
        profile["network"] = {"enabled": True}
    if roots := options.get("writable_roots"):
        profile["workspace_roots"] = {str(_whole(each, directory)): True for each in roots}
    if excluded := [place for key, place in _TEMPORARY.items() if options.get(key)]:
        profile["filesystem"] = dict.fromkeys(excluded, "read")
    return profile


def exceptions(sandbox: Sandbox, persons: Json, directory: Path, location: Location) -> Json:
    """The rules that keep an agent from writing maps, settings and other tasks' worktrees.

    They name only what exists: for a missing path, Codex would put an empty file in the checkout.
    """
    if is_checkout(str(directory)):
        with suppress(OSError):
            (directory / FOLDER).mkdir(exist_ok=True)  # git does not see an empty folder
    writable = working_folders(location)
    paths = [each for each in off_limits(directory, location) if each not in writable]
    if sandbox.mode is None:
        # A rule to read must not open what a profile of the person's own keeps closed.
        here, ours = directory.resolve(), Path(location.folder).resolve()
        denied = list(_denied(_rules_of(sandbox.value, part(persons, "permissions")), here))
        denied_here = [each for each in denied if each.is_relative_to(here)]
        paths = [
            path
            for path in paths
            if path.is_relative_to(here) or path.is_relative_to(ours)
            if not any(map(path.is_relative_to, denied_here if here in path.parents else denied))
        ]
    return dict.fromkeys(map(str, paths), "read")


def _rules_of(name: str, profiles: Json) -> Json:
    if not (profile := part(profiles, name)):
        return {}
    others = {key: each for key, each in profiles.items() if key != name}
    return overlaid(_rules_of(str(profile.get("extends")), others), part(profile, "filesystem"))


def _denied(rules: Json, base: Path) -> Iterator[Path]:
    for name, access in rules.items():
        path = base if name in (":workspace_roots", ":project_roots") else _whole(name, base)
        if isinstance(access, dict):
            yield from _denied(access, path)
        elif access in ("deny", "none"):
            yield path


def _whole(path: str, base: Path) -> Path:
    return (base / os.path.expanduser(path)).resolve()


def narrowed(agent: Layer, persons: Json) -> Json:
    """The agent's settings, less its sandbox. Where the person set one too, the narrower one."""
    return {
        key: value if key in MANNER else _narrower([key], value, persons.get(key), agent)
        for key, value in agent.settings.items()
        if key not in SANDBOX_KEYS
    }


def _narrower(keys: list[str], agents: Any, persons: Any, agent: Layer) -> Any:
    if persons is None or persons == agents or keys[0].startswith("model_"):
        return agents
    if isinstance(agents, dict) and isinstance(persons, dict):
        return {
            key: _narrower([*keys, key], value, persons.get(key), agent)
            for key, value in agents.items()
        }
    if isinstance(agents, list) and isinstance(persons, list):
        if keys[-1] in ("disabled_tools", "exclude"):
            return persons + [each for each in agents if each not in persons]
        if keys[-1] in ("enabled_tools", "writable_roots"):
            return [each for each in agents if each in persons]
    order = _NARROWEST_FIRST.get(keys[-1], (False, True))
    if agents in order and persons in order:
        return min(agents, persons, key=order.index)
    name = ".".join(keys)
    message = f"{agent} and your Codex settings both set {name}, and either may be a restriction"
    raise restriction_lost(message, f"take {name} out of {agent}, or give both the same value")


def settings_for_agents(
    persons: Json, location: Location, identity: Iterable[tuple[str, str]], path: str | None
) -> Json:
    """What lets the runner's agent find `os-sdlc`, and the ledger, and keeps to the step's PATH."""
    inherited = os.environ.get("PATH", os.defpath)
    path = path or inherited
    policy = part(persons, "shell_environment_policy")
    theirs, inherits = part(policy, "set"), policy.get("inherit", "all")
    # Where the person chose the PATH, it gains our folder and no other.
    chosen = "PATH" in theirs or inherits == "none"
    variables = {
        **dict(identity),  # a policy that inherits little must not make the agent pass for a person
        "BASH_ENV": _RESTORE_PATH,
        "OS_SDLC_PATH": agents_path("" if chosen else path, path),
    }
    taken_off, added = _less(inherited, path), "" if chosen else _less(path, inherited)
    is_changed = bool(taken_off) or any(map(os.path.isdir, added.split(os.pathsep)))
    if is_changed:
        variables |= {"OS_SDLC_PATH_OFF": taken_off, "OS_SDLC_PATH_FIRST": added}
    earlier = theirs.get("BASH_ENV") or (inherits == "all" and os.environ.get("BASH_ENV"))
    if earlier and earlier != _RESTORE_PATH:
        variables["OS_SDLC_BASH_ENV"] = earlier
    # Only a URL's password is kept off the command line, so an inherited URL is the better one.
    if inherits != "all" or not location.shared:
        variables["OS_SDLC_DB"] = str(location)
    settings: Json = {"shell_environment_policy": {"set": variables}}
    if "PATH" in theirs:
        variables["PATH"] = agents_path(_less(str(theirs["PATH"]), taken_off), path)
    elif chosen or is_changed or not _login_shell_finds_us():
        # A snapshot of the login shell would put that shell's PATH back, after BASH_ENV.
        settings["features"] = {"shell_snapshot": False}
    if policy.get("include_only") or policy.get("filters"):  # these may drop what we set
        settings["allow_login_shell"] = False
    return settings


def _less(path: str, other: str) -> str:
    """The folders of one PATH that another lacks."""
    unwanted = set(other.split(os.pathsep))
    return os.pathsep.join(each for each in path.split(os.pathsep) if each not in unwanted)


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
