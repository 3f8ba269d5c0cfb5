"""The built-in hosts' names, for the front ends' help and flags."""

from os_sdlc.hosts import registry

HOST_NAMES = tuple(registry.BUILT_IN)
DEFAULT_HOST = registry.DEFAULT
