"""Which host's agent ran this command, and what ties that agent to its dispatch.

Each step asks, so a host is loaded only if one of its package's `IDENTITY_VARIABLES` is set.
"""

import os
from collections.abc import Mapping, Sequence
from importlib import import_module

from os_sdlc.hosts import WITH_HOOKS
from os_sdlc.hosts.protocol import Host, Identity
from os_sdlc.hosts.registry import host_named

_MARKER = "[os-sdlc dispatch "


def marker(dispatch_id: int) -> str:
    return f"{_MARKER}{dispatch_id}]"


def marked_dispatch(prompt: str) -> int | None:
    """The dispatch whose marker starts the prompt."""
    head = prompt.lstrip()[:40]
    number, closed, _ = head.removeprefix(_MARKER).partition("]")
    return int(number) if head.startswith(_MARKER) and closed and number.isdecimal() else None


def variables() -> list[str]:
    return [name for host in WITH_HOOKS for name in _variables_of(host)]


def _variables_of(host: str) -> Sequence[str]:
    names: Sequence[str] = import_module(f"os_sdlc.hosts.{host}").IDENTITY_VARIABLES
    return names


def _hosts_in(environment: Mapping[str, str]) -> list[Host]:
    return [host_named(host) for host in WITH_HOOKS if environment.keys() & _variables_of(host)]


def identities(environment: Mapping[str, str]) -> list[tuple[Host, Identity]]:
    """There are several when one host has started another. Those that name an agent come first."""
    found = [
        (host, each) for host in _hosts_in(environment) if (each := host.identity(environment))
    ]
    return sorted(found, key=lambda each: each[1].agent_id is None)


def agent_id(environment: Mapping[str, str]) -> str | None:
    return next((each.agent_id for _, each in identities(environment)), None)


def current_task() -> str | None:
    """The id of the host's shell task that we run in. Finding it can take seconds."""
    return next(filter(None, (host.current_task() for host in _hosts_in(os.environ))), None)
