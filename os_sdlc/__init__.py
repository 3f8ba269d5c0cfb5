"""A dispatch ledger and workflow runner for coding agents.

The interface is the `os-sdlc` command and its JSON. In Python, only what `__all__` names is public.
"""

from os_sdlc.errors import Problem

TYPE_CHECKING = False  # as `typing` has it, which a hook with nothing to do need not import
if TYPE_CHECKING:
    from os_sdlc.api.client import Client
else:

    def __getattr__(name):
        """Every hook imports this package, so the Client is loaded only when it is wanted."""
        if name != "Client":
            raise AttributeError(f"module 'os_sdlc' has no attribute '{name}'")
        from os_sdlc.api.client import Client

        return Client


__all__ = ["Client", "Problem", "__version__"]

__version__ = "0.1.0"
