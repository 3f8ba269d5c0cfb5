"""The `.os-sdlc` folder: what git must ignore in it, and what must survive `git clean -fdx`.

`git clean` spares a nested repository, so `state/` is made to look like one, and holds the ledger.
The git folder would be spared too, but sandboxed agents can't write there.
"""

import os
from contextlib import suppress

from os_sdlc.system.checkouts import common_git_folder, is_checkout

FOLDER, STATE, WORKTREES, LEDGER = ".os-sdlc", "state", "worktrees", "ledger.db"
_IGNORED = (".gitignore", f"{LEDGER}*", "handoffs/", "hooks/", "logs/", "state/", "worktrees/")


def prepare(folder: str) -> None:
    """Make the folder, or whatever is missing of it. Git will see only the maps there."""
    ignore, head = os.path.join(folder, ".gitignore"), os.path.join(folder, STATE, ".git", "HEAD")
    is_new = os.path.basename(folder) == FOLDER and not os.path.exists(head)
    if is_new or not os.path.exists(ignore):
        _add_lines(ignore, [f"/{name}" for name in _IGNORED])
        exclude_nested_repositories(folder)
    if is_new:
        for name in ("objects", "refs"):
            os.makedirs(os.path.join(os.path.dirname(head), name), exist_ok=True)
        _add_lines(head, ["ref: refs/heads/main"])


def exclude_nested_repositories(folder: str) -> None:
    """`git clean` deletes our .gitignore and leaves these, on which `git add -A` would trip."""
    checkout, name = os.path.split(folder)
    if name == FOLDER and is_checkout(checkout):
        with suppress(OSError):  # as in a sandbox; the next `start` outside it tries again
            exclude = os.path.join(common_git_folder(checkout), "info", "exclude")
            _add_lines(exclude, [f"/{FOLDER}/{STATE}/", f"/{FOLDER}/{WORKTREES}/"])


def _add_lines(path: str, lines: list[str]) -> None:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(path, "a+", encoding="utf-8", errors="surrogateescape") as file:
        file.seek(0)
        text = file.read()
        if missing := [line for line in lines if line not in text.splitlines()]:
            unfinished = "\n" if text and not text.endswith("\n") else ""
            file.write(unfinished + "\n".join(missing) + "\n")
