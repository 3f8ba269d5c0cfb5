"""What is in a worktree, and is not the task's work: by-products, and noise.

A by-product is a new file that `prepare`, the check or a read-only step made, or that we copied in.
Noise is a change that `prepare` makes to a tracked file even on the untouched base, as some
installers do to a lock file. Either becomes the task's work once someone edits it, and a by-product
also once it is staged.

The records are in the worktree's own git folder, so they go when it does. Paths are from the top of
the worktree, and one that ends in a slash stands for all that is in that folder.
"""

import hashlib
import json
import os
import stat
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from glob import escape, glob

from os_sdlc.system.checkouts import git_folder
from os_sdlc.system.files import BEAT_SECONDS, keeping_fresh
from os_sdlc.system.git import Git, GitFailed, git_entries
from os_sdlc.system.locks import discard

# The time of the list is when its files were last seen as a script had left them.
_LIST, _DIGESTS, _NOISE = "os-sdlc-byproducts", "os-sdlc-digests", "os-sdlc-noise"
# An ignored folder, which may hold a hundred thousand files, is listed as one entry.
_STATUS = ("--porcelain", "--no-renames", "--untracked-files=all", "--ignored=matching")
_DRAFT = "draft"  # in the place of a digest, so that no content matches it
_SURELY_DEAD_SECONDS = 10


class ByProducts:
    """Ask with `in` whether an untracked file is one."""

    def __init__(self, worktree: str) -> None:
        self._worktree = worktree
        self._made_by: dict[str, float] = {}  # for each entry, a time by which it had been made
        for note in _notes(worktree):  # of a script that still runs, or whose gate was killed
            with suppress(FileNotFoundError):
                alive_until = os.path.getmtime(note) + 3 * BEAT_SECONDS
                self._add(untracked(worktree) - _read_paths(note), alive_until)
        with suppress(FileNotFoundError):
            listed = _record(worktree, _LIST)
            self._add(_read_paths(listed), os.path.getmtime(listed))
        self._digests = _read_digests(worktree, _DIGESTS)

    def _add(self, paths: Iterable[str], made_by: float) -> None:
        self._made_by |= {path: max(made_by, self._made_by.get(path, 0)) for path in paths}

    def __contains__(self, path: str) -> bool:
        folders = (path[: end + 1] for end, character in enumerate(path) if character == "/")
        times = [self._made_by[each] for each in (path, *folders) if each in self._made_by]
        if not times or path.endswith("/"):
            return bool(times)
        with suppress(OSError):
            if os.lstat(os.path.join(self._worktree, path)).st_ctime <= max(times):
                return True
        return self._digests.get(path) == digest_of(self._worktree, path)


@contextmanager
def noting_byproducts(worktree: str) -> Iterator[None]:
    """Record the files that appear while the block runs. It may also rewrite those on record."""
    known = ByProducts(worktree)
    others = {path for path in untracked(worktree) if path not in known}
    note = _record(worktree, f"{_LIST}-before-{os.urandom(4).hex()}")
    _write(note, _encoded(others))
    try:
        with keeping_fresh(note):
            yield
    finally:
        with suppress(GitFailed, OSError):  # the block may have removed the worktree
            _record_all(worktree, untracked(worktree) - others)
            for each in _notes(worktree):
                if each == note or os.path.getmtime(each) < time.time() - _SURELY_DEAD_SECONDS:
                    discard(each)


def add_byproducts(worktree: str, paths: Iterable[str]) -> None:
    """Put a read-only step's files on record. Whoever writes one again, even alike, means it."""
    known = ByProducts(worktree)
    _record_all(worktree, {path for path in untracked(worktree) if path in known}, paths)


def _record_all(worktree: str, made: set[str], drafts: Iterable[str] = ()) -> None:
    earlier = _read_digests(worktree, _DIGESTS)
    digests = {
        path: _DRAFT if earlier.get(path) == _DRAFT else digest_of(worktree, path)
        for path in made
        if not path.endswith("/")
    }
    digests |= dict.fromkeys(drafts, _DRAFT)
    made = made.union(digests)
    _write(_record(worktree, _DIGESTS), json.dumps(digests).encode())
    _write(_record(worktree, _LIST), _encoded(made))


def untracked(worktree: str) -> set[str]:
    """The paths that git does not track, ignored ones too."""
    entries = git_entries(worktree, "status", *_STATUS, "--ignore-submodules")
    return {entry[3:] for entry in entries if entry[0] in "?!"}


def ignored_work(worktree: str) -> list[str]:
    """What the task made and git ignores. No commit has it, so no clean check sees it."""
    entries = git_entries(worktree, "status", *_STATUS, "--ignore-submodules")
    known = ByProducts(worktree)
    return [entry[3:] for entry in entries if entry[0] == "!" and entry[3:] not in known]


@contextmanager
def noting_noise(
    worktree: str, committed: Callable[[], set[str]], *, is_untouched: bool = False
) -> Iterator[None]:
    """Record what `prepare` does to tracked files in the block.

    Once the task has done work, only a file that was noise before can be told for noise, and
    only if the task has not edited it. `committed` gives the paths that its commits change.
    """
    known = _read_digests(worktree, _NOISE)
    if not (known or is_untouched):
        yield
        return
    edited = set() if is_untouched else (edited_in(worktree) | committed()) - {*noise_in(worktree)}
    yield
    changed = edited_in(worktree) - edited
    if noise := changed if is_untouched else changed & known.keys():
        known |= {path: digest_of(worktree, path) for path in noise}
        _write(_record(worktree, _NOISE), json.dumps(known).encode())


def noise_in(worktree: str) -> list[str]:
    """The tracked files that are still as `prepare` left them."""
    known = _read_digests(worktree, _NOISE)
    return sorted(path for path, digest in known.items() if digest == digest_of(worktree, path))


def undo_noise(git: Git) -> None:
    """Git merges into no file that has uncommitted changes."""
    if noise := noise_in(git.directory):
        git.restore(noise, "HEAD")


def edited_in(checkout: str) -> set[str]:
    """The tracked paths that have uncommitted changes, staged or not."""
    only_tracked = ("--porcelain", "--no-renames", "--untracked-files=no", "--ignore-submodules")
    return {entry[3:] for entry in git_entries(checkout, "status", *only_tracked)}


def digest_of(worktree: str, path: str) -> str:
    """Of all that git would store of the file."""
    whole = os.path.join(worktree, path)
    with suppress(OSError):
        mode = os.lstat(whole).st_mode
        if stat.S_ISLNK(mode):
            return f"link to {os.readlink(whole)}"
        if stat.S_ISREG(mode):
            with open(whole, "rb") as file:
                return f"{mode & stat.S_IXUSR} {hashlib.file_digest(file, 'sha256').hexdigest()}"
    return "no file"


def _notes(worktree: str) -> list[str]:
    """Each lists what else was there as a script began. Its time is when that last showed life."""
    return glob(f"{escape(_record(worktree, _LIST))}-before-*")


def _record(worktree: str, name: str) -> str:
    return os.path.join(git_folder(worktree), name)


def _read_paths(record: str) -> set[str]:
    with open(record, "rb") as file:
        return set(os.fsdecode(file.read()).split("\0")[:-1])


def _read_digests(worktree: str, name: str) -> dict[str, str]:
    with suppress(FileNotFoundError), open(_record(worktree, name), "rb") as file:
        return dict(json.load(file))
    return {}


def _encoded(paths: Iterable[str]) -> bytes:
    return b"".join(os.fsencode(path) + b"\0" for path in sorted(paths))


def _write(record: str, content: bytes) -> None:
    """All at once, since the branches of a node may read and write it at the same time."""
    draft = os.path.join(os.path.dirname(record), f"os-sdlc-draft-{os.urandom(4).hex()}")
    with open(draft, "wb") as file:
        file.write(content)
    os.replace(draft, record)
