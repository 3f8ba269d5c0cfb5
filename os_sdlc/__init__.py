"""A dispatch ledger and workflow runner for coding agents.

The interface is the `os-sdlc` command and its JSON. In Python, only what `__all__` names is public.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from os_sdlc.errors import Problem

if TYPE_CHECKING:
    from os_sdlc.client import Client
    from os_sdlc.hosts.session import Report

_LOADED_ON_USE = {"Client": "os_sdlc.client", "Report": "os_sdlc.hosts.session"}


def __getattr__(name: str) -> Any:
    """Every hook imports this package, and most of them need neither of these."""
    if name not in _LOADED_ON_USE:
        raise AttributeError(f"module 'os_sdlc' has no attribute '{name}'")
    return getattr(import_module(_LOADED_ON_USE[name]), name)


__all__ = ["Client", "Problem", "Report", "__version__"]

__version__ = "0.1.0"
