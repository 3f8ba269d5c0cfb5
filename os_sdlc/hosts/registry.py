"""The hosts, by name. This is the only file outside a host's own folder that names one."""

from typing import TYPE_CHECKING

from os_sdlc.errors import Problem, instead_of

if TYPE_CHECKING:
    from os_sdlc.hosts.host import Host

BUILT_IN = {"claude": "os_sdlc.hosts.claude.host", "codex": "os_sdlc.hosts.codex.host"}
DEFAULT = "claude"


def is_known(name: str) -> bool:
    return name in BUILT_IN


def host_named(name: str) -> "Host":
    if not is_known(name):
        raise Problem(
            "unknown_host", f"there is no host {name}", f"use {instead_of(name, BUILT_IN)}"
        )
    from os_sdlc.hosts import host

    return host.host_named(name)
