"""Clean checkouts: where the checks that decide a landing run.

Each repository has a small pool of them, in the user's cache folder. That is outside the
repository, so no tool finds the main checkout's packages by looking upward. They are worktrees of
the repository, so the user's settings, filters and LFS store apply there as they do at home.
"""

import os
import shutil
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from glob import escape, glob
from hashlib import sha256
from itertools import count
from tempfile import TemporaryDirectory, gettempdir

from os_sdlc.ledger.folders import make_private
from os_sdlc.system import checkouts
from os_sdlc.system.files import private_folder, private_path
from os_sdlc.system.git import Git, GitFailed
from os_sdlc.system.locks import discard, if_free
from os_sdlc.worktrees import furnish, registry
from os_sdlc.worktrees.commit import changes_in, for_bookkeeping
from os_sdlc.worktrees.landing.history import differences
from os_sdlc.worktrees.unsaved import submodule_folders

# Whatever part of the repository the user looks at, a fresh clone has all of it.
_WHOLE = ("core.sparseCheckout=false", "index.sparse=false", "submodule.recurse=false")
_LOCKS = "os-sdlc-checkouts"  # in git's folder, so that emptying the cache frees none of them
_MADE_AT = "refs/worktree/os-sdlc-made-at"
# When these change, git neither rewrites the line ends of other files nor empties a submodule.
_NEED_A_NEW_ONE = (":(glob)**/.gitattributes", ".gitmodules")


class CleanCheckout:
    """One of the pool, for whoever holds its lock."""

    def __init__(self, repository: Git, path: str, source: str, keep: Sequence[str]) -> None:
        """`source` is the user's checkout, which has the submodules and the files to include."""
        self.path, self.source = path, source
        self._repository, self._keep = repository, keep
        self.users_git = repository.at(path).with_settings(*_WHOLE)
        self.git = for_bookkeeping(self.users_git).with_settings("rerere.enabled=false")
        if self.exists():  # whoever left these has let go of the checkout, and so is dead
            for pattern in ("*.lock", "reftable/*.lock"):
                for lock in glob(os.path.join(escape(checkouts.git_folder(path)), pattern)):
                    discard(lock)

    def exists(self) -> bool:
        is_ours = checkouts.common_git_folder(self.path) == self._repository.directory
        return is_ours and registry.is_connected(self.path, None)

    def move_to(self, commit: str) -> None:
        """Hold the commit's files, and nothing else but what is to be kept."""
        if self.exists() and not self._overlooks_files():
            try:
                self.git("diff-tree", "-r", "--quiet", _MADE_AT, commit, "--", *_NEED_A_NEW_ONE)
                return self._reset(commit)
            except GitFailed as failure:  # a check may leave anything, such as a read-only folder
                if failure.was_killed:
                    raise
        return self.make_anew(commit)

    def furnish(self) -> None:
        """Add the submodules, and what `.worktreeinclude` names."""
        furnish.update_submodules(self.git, self.source)
        if checkouts.is_checkout(self.source):
            furnish.copy_included(self.source, self.path)

    def unfetchable_submodules_since(self, base: str) -> list[str]:
        """Of those that the work adds, or gives another URL. One of the base's may be private."""
        if not os.path.exists(os.path.join(self.path, ".gitmodules")):
            return []
        changed = differences(self.git, base, "HEAD")
        added = (each.path for each in changed if each.is_submodule and not each.old)
        empty = [path for path in added if not checkouts.is_checkout(os.path.join(self.path, path))]
        before = furnish.submodule_urls(self.git, base)
        # The user's checkout fills those that it has, whatever their URL says.
        untried = [
            path
            for path, url in furnish.submodule_urls(self.git, "HEAD").items()
            if url != before.get(path)
            and all(checkouts.is_checkout(f"{top}/{path}") for top in (self.source, self.path))
        ]
        return empty + [path for path in untried if not self._a_clone_can_fetch(path)]

    def _a_clone_can_fetch(self, submodule: str) -> bool:
        with TemporaryDirectory(prefix="os-sdlc-") as folder:
            clone = self.git.at(folder)
            clone("clone", "--quiet", "--shared", "--no-checkout", self._repository.directory, ".")
            # A relative URL starts from the project's own.
            origin = self.git.answer("config", "remote.origin.url") or self.source
            clone("config", "remote.origin.url", origin)
            paths = (".gitmodules", f":(literal){submodule}")
            clone("checkout", "--quiet", self.git("rev-parse", "HEAD"), "--", *paths)
            try:
                clone("submodule", "--quiet", "update", "--init")
            except GitFailed as failure:
                if failure.was_killed:
                    raise
                return False
        return True

    def modified(self) -> list[str]:
        """The tracked files that differ from the index."""
        return [each.path for each in changes_in(self.git) if each.is_unstaged]

    def staged_since(self, tree: str) -> list[str]:
        return self.git.entries("diff-index", "--cached", "--name-only", "--no-renames", tree, "--")

    def _overlooks_files(self) -> bool:
        """A script may have marked a file skip-worktree, and git would then never replace it."""
        return any(each[:1] not in "HM" for each in self.git.answer("ls-files", "-v").splitlines())

    def _reset(self, commit: str) -> None:
        self.git("checkout", "--quiet", "--force", "--detach", commit, "--")
        self.git("clean", "-ffdxq", *(f"--exclude={each}" for each in self._keep))
        _wipe_submodules(self.git)

    def make_anew(self, commit: str) -> None:
        _remove(self._repository, self.path)
        git = for_bookkeeping(self._repository).with_settings(*_WHOLE)
        # Forced twice, since git locks a worktree while it makes it, and may have been killed.
        registry.check_out(git, self.path, commit, "-ff", "--detach", "--no-checkout")
        self.git("update-ref", _MADE_AT, commit)
        self._reset(commit)


def _wipe_submodules(git: Git) -> None:
    """Not by `git submodule foreach`, which fails if .gitmodules lacks one of them."""
    if not os.path.exists(os.path.join(git.directory, ".gitmodules")):
        return
    for inner in map(git.at, filter(checkouts.is_checkout, submodule_folders(git))):
        inner("reset", "--quiet", "--hard")
        inner("clean", "-ffdxq")
        _wipe_submodules(inner)


@contextmanager
def clean_checkout(
    repository: Git, source: str, keep: Sequence[str] = ()
) -> Iterator[CleanCheckout]:
    """The first free one. `repository` is git in its common folder, and knows who commits."""
    pool = _pool_of(repository.directory, _writable_cache(source))
    # It has the project's own name, since some tools go by the name of their folder.
    name = os.path.basename(source).removesuffix(".git") or "repository"
    for number in map(str, count(1)):
        with if_free(os.path.join(repository.directory, _LOCKS, number)) as lock:
            if lock is not None:
                locked = repository._replace(locks=[*repository.locks, lock])
                yield CleanCheckout(locked, os.path.join(pool, number, name), source, keep)
                return


def remove_unused(git_folder: str, *, dry_run: bool = False) -> list[str]:
    """Remove the repository's clean checkouts that nobody is using, and return their paths."""
    removed = []
    pools = (_pool_of(git_folder, each) for each in (_cache(), private_path(gettempdir())))
    for path in sorted(path for pool in pools for path in glob(f"{escape(pool)}/*/*")):
        number = os.path.basename(os.path.dirname(path))
        with if_free(os.path.join(git_folder, _LOCKS, number)) as lock:
            if lock is not None:
                removed.append(path)
                if not dry_run:
                    _remove(Git.in_git_folder(git_folder), path)
                    shutil.rmtree(os.path.dirname(path), ignore_errors=True)
    return removed


def _cache() -> str:
    named = os.environ.get("XDG_CACHE_HOME", "")
    folder = named if os.path.isabs(named) else os.path.expanduser("~/.cache")
    return os.path.join(folder, "os-sdlc")


def _writable_cache(source: str) -> str:
    """A host's sandbox may let an orchestrator write only to the temporary folder."""
    if checkouts.is_within(os.path.realpath(_cache()), os.path.realpath(source)):  # as in some CI
        return private_folder(gettempdir())
    with suppress(OSError):
        os.makedirs(pools := f"{_cache()}/checkouts", mode=0o700, exist_ok=True)  # for secrets
        make_private(pools)
        if os.access(pools, os.W_OK):
            return _cache()
    return private_folder(gettempdir())


def _pool_of(git_folder: str, cache: str) -> str:
    name = sha256(os.fsencode(git_folder)).hexdigest()[:16]
    return os.path.join(os.path.realpath(cache), "checkouts", name)


def _remove(repository: Git, path: str) -> None:
    for folder, subfolders, _ in os.walk(path):
        for each in (os.path.join(folder, name) for name in subfolders):
            with suppress(OSError):
                if not os.path.islink(each):
                    os.chmod(each, stat.S_IRWXU)
    if os.path.lexists(path):
        shutil.rmtree(path)
    with registry.one_at_a_time(repository.directory):
        repository.answer("worktree", "remove", "--force", "--force", path)
