"""Where a new task's worktree will start, and the branch that it will land on."""

import os
from typing import NamedTuple

from os_sdlc.model import Place
from os_sdlc.system.git import git_or_nothing
from os_sdlc.worktrees import making

_BRANCHES = "refs/heads/"


class Origin(NamedTuple):
    checkout: str
    subfolder: str  # where the work is done, from the top
    base: str | None  # the local branch that it lands on
    start_ref: str


def origin_of(place: Place, ref: str | None) -> Origin:
    """For a worktree of the place's repository, from `ref` or else from what is checked out."""
    checkout = place.checkout or place.directory
    subfolder = os.path.relpath(place.directory, checkout)
    if ref is None:
        name = git_or_nothing(checkout, "rev-parse", "--symbolic-full-name", "HEAD", "--")
        name = name.partition("\n")[0]
    else:
        name = _BRANCHES + ref.removeprefix(_BRANCHES)
        name = name if git_or_nothing(checkout, "show-ref", "--verify", name) else ""
    if name.startswith(_BRANCHES):
        base = name.removeprefix(_BRANCHES)
        return Origin(checkout, subfolder, base, base)
    making.require_a_commit(checkout)
    commit = making.commit_at(checkout, ref or "HEAD")
    # A tag or a remote's branch is looked up again when the worktree is made. HEAD~2 is not.
    is_named = ref and ref != "HEAD" and git_or_nothing(checkout, "show-ref", "--", ref)
    return Origin(checkout, subfolder, None, str(ref) if is_named else commit)
