"""A dispatch ledger and workflow runner for coding agents.

The interface is the `os-sdlc` command and its JSON. In Python, only what `__all__` names is public.
"""

from os_sdlc.cheap_typing import TYPE_CHECKING
from os_sdlc.errors import Problem

if TYPE_CHECKING:
    from os_sdlc.api.client import Client
    from os_sdlc.hosts.session import Report
else:

    def __getattr__(name):
        """Every hook imports this package, so these are loaded only when they are wanted."""
        if name == "Report":
            from os_sdlc.hosts.session import Report

            return Report
        if name != "Client":
            raise AttributeError(f"module 'os_sdlc' has no attribute '{name}'")
        from os_sdlc.api import client, replies

        client.replies = replies  # so that `typing.get_type_hints` can read its annotations
        return client.Client


__all__ = ["Client", "Problem", "Report", "__version__"]

__version__ = "0.1.0"
