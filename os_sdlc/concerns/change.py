"""A task's change, as the rules for concerns read it. Nothing here changes a ref or a file."""

import os
import re
import tempfile
from collections.abc import Iterable, Mapping
from functools import cached_property, lru_cache
from hashlib import sha256

from os_sdlc.system.checkouts import is_git_folder
from os_sdlc.system.git import Git
from os_sdlc.system.git import git as run_git
from os_sdlc.worktrees.landing.history import SUBMODULE, Difference, differences

LINK, FILE = "120000", "100644"


class Change:
    """What differs between two commits or trees. A path is from the top of the checkout."""

    def __init__(self, git: Git, before: str, after: str, ignoring: Iterable[str] = ()) -> None:
        self.git, self.before, self.after = git, before, after
        found = {each.path: each for each in differences(git, before, after)}
        self.files: dict[str, Difference] = {
            path: found[path] for path in sorted(found.keys() - set(ignoring))
        }

    @property
    def files_before(self) -> Mapping[str, str]:
        """The entry of every file that was there, changed or not."""
        return _files_in(self.git.directory, self.before)

    def old(self, path: str) -> str:
        """The file's text before the change. It is empty if there was no such file."""
        changed = self.files.get(path)
        return self._text(changed.old if changed else self.files_before.get(path))

    def new(self, path: str) -> str:
        changed = self.files.get(path)
        return self._text(changed.new) if changed else self.old(path)

    def added(self) -> list[str]:
        """The new files, but for those that only moved."""
        gone = {each.old for each in self.files.values() if not each.new}
        return [path for path, each in self.files.items() if not each.old and each.new not in gone]

    def size_of(self, entry: str | None) -> int:
        return self._sizes.get(entry or "", 0)

    def digest(self) -> str:
        """It stays the same when the same edits are made to a base that has moved."""
        patch = self.git("diff-tree", "-r", "-p", "-U1", "--full-index", self.before, self.after)
        headed = re.split(r"(?m)^(?=diff --git )", patch)[1:]
        # Git prints the files in the order that it lists them, and one whose type changes twice.
        paths = [
            each.path
            for each in differences(self.git, self.before, self.after)
            for _ in range(2 if _changes_type(each) else 1)
        ]
        own = (part for path, part in zip(paths, headed, strict=True) if path in self.files)
        return sha256(os.fsencode("\n".join(map(_without_places, own)))).hexdigest()

    def tree_with(self, put_back: Mapping[str, str | None]) -> str:
        """The new tree, in which each of these paths has this text; for None, its old entry."""
        lines = []
        for path, text in put_back.items():
            _, old, new = self.files.get(path) or Difference(path, self.files_before.get(path), "")
            if text is not None:
                blob = self.git("hash-object", "-w", "--stdin", stdin=text)
                old = f"{(old or new or FILE).split()[0]} {blob}"
            lines.append(f"{old or f'0 {self.after}'}\t{path}\0")  # a mode of 0 removes it
        with tempfile.TemporaryDirectory(prefix="os-sdlc-") as folder:
            git = self.git.with_variables(GIT_INDEX_FILE=os.path.join(folder, "index"))
            git("read-tree", self.after)
            git("update-index", "-z", "--index-info", stdin="".join(sorted(lines)))
            return git("write-tree")

    @cached_property
    def _sizes(self) -> dict[str, int]:
        both = {entry for each in self.files.values() for entry in (each.old, each.new)}
        entries = [each for each in both if each and not each.startswith(SUBMODULE)]
        ids = "".join(f"{each.split()[1]}\n" for each in entries)
        sizes = self.git("cat-file", "--batch-check=%(objectsize)", stdin=ids).split()
        return dict(zip(entries, map(int, sizes), strict=True))

    def _text(self, entry: str | None) -> str:
        if not entry or entry.startswith(SUBMODULE):
            return ""
        return _blob_in(self.git.directory, entry.split()[1])


def _git_in(folder: str) -> Git:
    return Git.in_git_folder(folder) if is_git_folder(folder) else Git(folder)


# The tasks of a batch have often begun at one commit, and the rules read some files twice.
@lru_cache(maxsize=16)
def _blob_in(repository: str, id: str) -> str:
    return run_git(repository, "cat-file", "blob", id, variables=_git_in(repository).variables)


@lru_cache(maxsize=2)
def _files_in(repository: str, commit: str) -> Mapping[str, str]:
    git = _git_in(repository)
    listed = (each.partition("\t") for each in git.entries("ls-tree", "-r", commit))
    return {path: " ".join(about.split()[::2]) for about, _, path in listed}


def _changes_type(difference: Difference) -> bool:
    _, old, new = difference
    return bool(old and new and old[:3] != new[:3])


def _without_places(patch: str) -> str:
    """One file's patch, less its line numbers and ids. A binary file has only the ids."""
    return (re.sub(r"(?m)^(index|@@) .*\n", "", patch) if "\n@@ " in patch else patch).rstrip("\n")
