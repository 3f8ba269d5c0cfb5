"""Which host's agent ran this command. Only those with hooks are asked: each step does this."""

from collections.abc import Mapping

from os_sdlc.hosts.host import Host, Identity
from os_sdlc.hosts.registry import with_hooks


def variables() -> list[str]:
    return [name for host in with_hooks() for name in host.identity_variables]


def identities(environment: Mapping[str, str]) -> list[tuple[Host, Identity]]:
    """There are several when one host has started another. Those that name an agent come first."""
    found = [(host, each) for host in with_hooks() if (each := host.identity(environment))]
    return sorted(found, key=lambda each: each[1].agent_id is None)


def agent_id(environment: Mapping[str, str]) -> str | None:
    return next((each.agent_id for _, each in identities(environment)), None)


def current_task() -> str | None:
    """The id of the host's shell task that we run in. Finding it can take seconds."""
    return next(filter(None, (host.current_task() for host in with_hooks())), None)
