"""This user's own temporary folder, which sandboxes can write."""

import os

from os_sdlc.errors import Problem
from os_sdlc.text import quoted


def private_path(temporary: str) -> str:
    return os.path.join(temporary, f"os-sdlc-{os.getuid()}")


def private_folder(temporary: str) -> str:
    """Make it inside `temporary`, and refuse one that another user could have filled."""
    folder = private_path(temporary)
    os.makedirs(folder, mode=0o700, exist_ok=True)
    if not is_private(folder):
        message = f"{folder} is not a private folder of yours"
        remedy = f"remove it (rm -r {quoted(folder)}), or set TMPDIR to another folder"
        raise Problem("unsafe_folder", message, remedy)
    return folder


def is_private(folder: str) -> bool:
    status = os.lstat(folder)
    return status.st_uid == os.getuid() and not status.st_mode & 0o077
