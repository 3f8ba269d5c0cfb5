"""The `.os-sdlc` folder: what git must ignore in it, and what must survive `git clean -fdx`.

`git clean` spares a nested repository, so `state/` is made to look like one, and holds the ledger.
The git folder would be spared too, but sandboxed agents can't write there.
"""

import os
import re
import stat
from collections.abc import Iterator
from contextlib import suppress

from os_sdlc.system.checkouts import checkout_of, common_git_folder, is_checkout, path_in

FOLDER, STATE, WORKTREES, LEDGER = ".os-sdlc", "state", "worktrees", "ledger.db"
ELSEWHERE = "worktrees-elsewhere"  # an empty folder, which says that the setting has been used
INCLUDED = "included"  # notes of the files whose values are hidden in what is logged or stored
_NAME_ELSEWHERE = r"\d+-[0-9a-f]{6}(-[0-9a-f]{4})?"  # the id, the ledger's tag, and any suffix
PRIVATE = ("handoffs", "hooks", "logs", WORKTREES, STATE)  # all that git must not see either
_IGNORED = (".gitignore", f"{LEDGER}*", *(f"{name}/" for name in sorted(PRIVATE)))
# The least that git takes for a repository. No folder is empty, since tidying would drop it.
_NESTED_REPOSITORY = {"objects/info/packs": "", "refs/.keep": "", "HEAD": "ref: refs/heads/main"}


def prepare(folder: str) -> None:
    """Make the folder, or whatever is missing of it. Git will see only maps and settings."""
    ignore, nested = os.path.join(folder, ".gitignore"), os.path.join(folder, STATE, ".git")
    wanted = _NESTED_REPOSITORY if os.path.basename(folder) == FOLDER else {}
    missing = [name for name in wanted if not os.path.exists(os.path.join(nested, name))]
    if missing or not os.path.exists(ignore):
        os.makedirs(folder, mode=0o777 if wanted else 0o700, exist_ok=True)
        _add_lines(ignore, [f"/{name}" for name in _IGNORED])
        exclude_nested_repositories(folder)
    if missing:
        os.makedirs(os.path.join(folder, STATE), mode=0o700, exist_ok=True)
        for name in PRIVATE:
            make_private(os.path.join(folder, name))
    for name in missing:
        _add_lines(os.path.join(nested, name), [wanted[name]])


def is_open_to_others(path: str) -> bool:
    """A link is not followed: it may lead to a folder that others need, such as /tmp."""
    try:
        status = os.lstat(path)
    except OSError:
        return False
    is_ours = status.st_uid == os.geteuid() and not stat.S_ISLNK(status.st_mode)
    return is_ours and bool(status.st_mode & 0o077)


def make_private(path: str) -> None:
    if is_open_to_others(path):
        with suppress(OSError):  # as in a sandbox; the next command outside it tries again
            os.chmod(path, stat.S_IMODE(os.stat(path).st_mode) & ~0o077)


def worktrees_elsewhere(checkout: str) -> Iterator[str]:
    """Those of its repository that are named as ours are, by git's own records."""
    records = os.path.join(common_git_folder(checkout), "worktrees")
    for name in os.listdir(records) if os.path.isdir(records) else ():
        if is_elsewhere(worktree := os.path.dirname(path_in(f"{records}/{name}/gitdir"))):
            yield worktree


def exclude_nested_repositories(folder: str) -> None:
    """`git clean` deletes our .gitignore and leaves these, on which `git add -A` would trip."""
    checkout, name = os.path.split(folder)
    if name == FOLDER and is_checkout(checkout):
        with suppress(OSError):  # as in a sandbox; the next `start` outside it tries again
            exclude = os.path.join(common_git_folder(checkout), "info", "exclude")
            _add_lines(exclude, [f"/{FOLDER}/{STATE}/", f"/{FOLDER}/{WORKTREES}/"])


def is_elsewhere(worktree: str) -> bool:
    """Whether it is named as ours are in a folder that the setting `worktrees` chose."""
    return bool(re.fullmatch(_NAME_ELSEWHERE, os.path.basename(worktree)))


def is_a_tasks_worktree(checkout: str) -> bool:
    return f"/{FOLDER}/{WORKTREES}/" in checkout or is_elsewhere(checkout)


def exclude_worktrees_like(worktree: str, repository: str) -> None:
    """If their folder is in the repository, hide them from git, and nothing else that is there."""
    folder, name = os.path.split(worktree)
    if checkout_of(folder) == repository:
        inside = re.sub(r"[][*?\\]", r"\\\g<0>", folder.removeprefix(repository))
        exclude = os.path.join(common_git_folder(repository), "info", "exclude")
        _add_lines(exclude, [f"{inside}/[0-9]*-{name.split('-')[1]}*/"])


def _add_lines(path: str, lines: list[str]) -> None:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(path, "a+", encoding="utf-8", errors="surrogateescape") as file:
        file.seek(0)
        text = file.read()
        if missing := [line for line in lines if line not in text.splitlines()]:
            unfinished = "\n" if text and not text.endswith("\n") else ""
            file.write(unfinished + "\n".join(missing) + "\n")
