"""The paths in a project that govern agents. No agent changes them without a person."""

from contextlib import suppress

from os_sdlc.errors import Problem
from os_sdlc.hosts import registry
from os_sdlc.ledger.folders import FOLDER


def settings_paths() -> list[str]:
    paths = [FOLDER]
    for name in registry.names():
        with suppress(Problem):  # a broken plug-in runs no agents
            host = registry.host_named(name)
            paths += filter(None, [host.settings_folder, *host.other_settings])
    return paths
