"""Loading a command, a host or a kind of node from its table, so that a step loads only its own."""

from os_sdlc.cheap_typing import Any


def load(reference: str) -> Any:
    """What `module:name` refers to. `importlib` would do the same, but must itself be imported."""
    module, _, name = reference.partition(":")
    return getattr(__import__(module, fromlist=[name]), name)
