"""A dispatch ledger and workflow runner for coding agents.

The interface is the `os-sdlc` command and its JSON. In Python, only what `__all__` names is public.
"""

__all__ = ["__version__"]

__version__ = "0.1.0"
