"""Filling a worktree's submodules, which `git worktree add` leaves empty."""

import os
from collections.abc import Sequence

from os_sdlc.system.checkouts import is_checkout
from os_sdlc.system.git import GitFailed, git, git_or_nothing


def fill(worktree: str, source: str, locks: Sequence[int] = ()) -> list[str]:
    """Check each out at its recorded commit. Return a warning for each that stays empty.

    Those that the checkout `source` has are cloned from there: that needs no network, and has the
    commits that were never pushed. Without `--init`, the repository's settings stay as they are.
    """
    warnings = []
    for name, path in _declared(worktree).items():
        there, here = os.path.join(source, path), os.path.join(worktree, path)
        if not os.path.isdir(here):  # it is left out by a sparse checkout, or only declared
            continue
        borrowed = is_checkout(there) and not is_checkout(here)
        settings = ["-c", f"submodule.{name}.active=true"]
        if borrowed:
            settings += ["-c", f"submodule.{name}.url={there}", "-c", "protocol.file.allow=always"]
        try:
            git(worktree, *settings, "submodule", "--quiet", "update", "--", path, locks=locks)
        except GitFailed as failure:
            warnings.append(f"the submodule {path} was not filled: {failure.message}")
        if is_checkout(here):
            if borrowed and (origin := git_or_nothing(there, "config", "remote.origin.url")):
                git(here, "config", "remote.origin.url", origin)
            warnings += fill(here, there, locks)
    return warnings


def _declared(checkout: str) -> dict[str, str]:
    """Each submodule's path, by its name."""
    if not os.path.isfile(os.path.join(checkout, ".gitmodules")):
        return {}
    query = ("config", "-z", "--file", ".gitmodules", "--get-regexp", r"^submodule\..*\.path$")
    entries = (each.partition("\n") for each in git_or_nothing(checkout, *query).split("\0"))
    return {
        key.removeprefix("submodule.").removesuffix(".path"): path
        for key, _, path in entries
        if path
    }
