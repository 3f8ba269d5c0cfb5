"""A directory that the caller names."""

import os

from os_sdlc.errors import Problem
from os_sdlc.ledger.connection import storable
from os_sdlc.text import quoted


def existing_directory(given: str) -> str:
    if not os.path.isdir(given):
        raise Problem("no_directory", f"{given} is not a directory", f"mkdir -p {quoted(given)}")
    if storable(path := os.path.realpath(given)) != path:
        raise Problem(
            "no_directory", f"the path {path} is not UTF-8, so it can't be stored", "rename it"
        )
    return path
