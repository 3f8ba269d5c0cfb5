"""The hosts' names, for the front ends' help and flags."""

from os_sdlc.errors import WrongUsage
from os_sdlc.hosts import registry

HOST_NAMES = tuple(registry.BUILT_IN)
HOSTS_WITH_HOOKS = registry.WITH_HOOKS
DEFAULT_HOST = registry.DEFAULT
BARE_HOOKS = registry.BARE_HOOKS


def require_known(name: str) -> None:
    if not registry.is_known(name):
        unknown = registry.unknown(name)
        raise WrongUsage(f"{unknown.message}; {unknown.remedy}.")
