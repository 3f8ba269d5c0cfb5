"""Holding a checkout's index as git does, in a way that can be told from git's after a kill."""

import os
import shutil
import time
from contextlib import suppress

from os_sdlc.system.checkouts import git_folder
from os_sdlc.system.git import Git
from os_sdlc.system.locks import discard
from os_sdlc.text import quoted
from os_sdlc.worktrees.landing.journal import PAUSE_SECONDS
from os_sdlc.worktrees.landing.results import Blocked

PATIENCE_SECONDS = 10.0


class IndexLock:
    """`index.lock` is a hard link to a file of ours, which proves whose it is."""

    def __init__(self, checkout: str, owner: str) -> None:
        self.checkout = checkout
        self._index = os.path.join(git_folder(checkout), "index")
        self._lock = f"{self._index}.lock"
        self._proof = os.path.join(git_folder(checkout), f"os-sdlc-{owner}.proof")
        self._draft = os.path.join(git_folder(checkout), f"os-sdlc-{owner}.index")

    def take(self) -> None:
        """It may be ours already, from a landing that was killed."""
        open(self._proof, "a").close()
        give_up = time.monotonic() + PATIENCE_SECONDS
        while not self._is_ours():
            try:
                os.link(self._proof, self._lock)
            except FileExistsError:
                if time.monotonic() > give_up:
                    remedy = f"wait for it; or, if no git is running: rm {quoted(self._lock)}"
                    raise Blocked(f"another git is at work in {self.checkout}", remedy) from None
                time.sleep(PAUSE_SECONDS)

    def draft(self, git: Git) -> Git:
        """Git in the checkout, on a fresh copy of its index."""
        self._discard_draft()
        with suppress(FileNotFoundError):
            shutil.copy2(self._index, self._draft)
        git = git.at(self.checkout).with_variables(GIT_INDEX_FILE=self._draft)
        git.agrees("update-index", "-q", "--unmerged", "--ignore-submodules", "--refresh")
        return git

    def keep_draft(self) -> None:
        os.replace(self._draft, self._index)

    def release(self) -> None:
        self._discard_draft()
        if self._is_ours():
            os.unlink(self._lock)
        discard(self._proof)

    def _discard_draft(self) -> None:
        discard(self._draft)
        discard(f"{self._draft}.lock")

    def _is_ours(self) -> bool:
        with suppress(FileNotFoundError):
            return os.path.samefile(self._proof, self._lock)
        return False
