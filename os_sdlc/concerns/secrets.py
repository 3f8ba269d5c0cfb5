"""Values from the files that `.worktreeinclude` copies in, which must stay out of the history."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from os_sdlc.system.git import Git
from os_sdlc.worktrees.byproducts import ByProducts
from os_sdlc.worktrees.furnish import included_in

_SHORTEST = 16
_LARGEST_FILE = 256 * 1024  # a larger one is data, and not settings
_KEY = re.compile(
    r"""
    "[^"]*"\s*:                                           # in JSON
    | ^\s*(?:export\s+)?[A-Z_0-9]+=\s*$                   # with no value
    | ^[\s\#-]*(?:export\s+)?[\w./:@-]+\s*=(?!=*\s*$)     # not the padding of base64
    | ^[\s-]*[\w.-]+:(?=\s|$)                             # in YAML
    """,
    re.VERBOSE,
)
_HOLDS_NO_VALUE = re.compile(r"\s*(-----|\[.*\]\s*$|[#;](?!\s*(export\s+)?\w+\s*=))")
_PASSWORD_IN_A_URL = re.compile(r"://[^/:@]*:([^/@]+)@")


class Secrets:
    def __init__(self, main_checkout: str, worktree: str | None) -> None:
        paths = [each for each in included_in(main_checkout) if "node_modules/" not in each]
        files = [(path, Path(main_checkout, path)) for path in paths]
        if paths and worktree and os.path.isdir(worktree):
            # The original may have changed since. A copy that an agent edited holds its values.
            unedited = ByProducts(worktree)
            files += [(path, Path(worktree, path)) for path in paths if path in unedited]
        self.file_of = {value: path for path, file in files for value in _values_in(file)}

    def new_in(self, text: str, git: Git, before: str) -> list[str]:
        """Those in the text that the commit `before` does not have, as in a .env.example."""
        search = ("grep", "--text", "--files-with-matches", "--fixed-strings", "-f", "-", before)
        # On stdin, since every user of the machine can see a command line.
        found = (each for each in self.file_of if each in text)
        return [each for each in found if not git.answer(*search, stdin=each)]

    def hidden(self, text: str, values: Iterable[str]) -> str:
        for value in sorted(values, key=len, reverse=True):
            text = text.replace(value, f"[a value from {self.file_of[value]}]")
        return text


def _values_in(file: Path) -> Iterator[str]:
    text = ""
    with suppress(OSError):
        if file.is_file() and file.stat().st_size <= _LARGEST_FILE:
            text = file.read_text("utf-8-sig", "replace")
    for line in () if "\0" in text else text.splitlines():
        if _HOLDS_NO_VALUE.match(line):
            continue
        values = _KEY.sub(" ", line).partition(" # ")[0].replace("\\n", " ")
        words = [each.rstrip(",;") for each in re.split(r"""[\s"']+""", values)]
        words += _PASSWORD_IN_A_URL.findall(values)
        yield from (each for each in words if len(each) >= _SHORTEST and "-----" not in each)
