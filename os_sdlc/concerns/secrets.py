"""Values from the files that `.worktreeinclude` copies in, which must stay out of the history."""

import os
from collections.abc import Iterable

from os_sdlc.system.git import Git
from os_sdlc.system.secret_values import label_for, values_in
from os_sdlc.text import hide
from os_sdlc.worktrees.byproducts import ByProducts
from os_sdlc.worktrees.furnish import holding_secrets_in


class Secrets:
    def __init__(self, main_checkout: str, worktree: str | None) -> None:
        paths = holding_secrets_in(main_checkout)
        files = [(path, os.path.join(main_checkout, path)) for path in paths]
        if paths and worktree and os.path.isdir(worktree):
            # The original may have changed since. A copy that an agent edited holds its values.
            unedited = ByProducts(worktree)
            files += [(path, os.path.join(worktree, path)) for path in paths if path in unedited]
        self.file_of = {value: path for path, file in files for value in values_in(file)}

    def new_in(self, text: str, git: Git, before: str, base: str) -> list[str]:
        """Those in the text, but for any that the project has already, as in a .env.example.

        `before` is where the change begins. That may hold a predecessor's work, which may never
        land, so the base must have the value too.
        """

        def has(commit: str, value: str) -> bool:
            # On stdin, since every user of the machine can see a command line.
            search = ("grep", "--text", "--files-with-matches", "--fixed-strings", "-f", "-")
            return bool(git.answer(*search, commit, stdin=value))

        found = (each for each in self.file_of if each in text)
        return [each for each in found if not (has(before, each) and has(base, each))]

    def hidden(self, text: str, values: Iterable[str]) -> str:
        return hide(text, {value: label_for(self.file_of[value]) for value in values})
