"""Recognising a shell line that runs one program and nothing else. In doubt, it is not one."""

import re
import shlex
from typing import NamedTuple

# Nothing that a shell expands: bare safe characters, an escape, or quotes with no substitution.
_WORD = r"""(?:[\w@%+=:,./-]|\\[^\n]|'[^']*+'|"(?:[^"$`\\]|\\[^\n])*+")++"""
_PART = re.compile(
    rf"""[ \t]*+(?:
        2>&1(?=\s|\Z)
        | <<[ \t]*(?P<quote>['"])(?P<tag>[\w-]+)(?P=quote)(?=\s|\Z)
        | <[ \t]*{_WORD}
        | >>?[ \t]*(?P<output>{_WORD})
        | (?P<word>{_WORD})
    )""",
    re.VERBOSE,
)


class LoneCommand(NamedTuple):
    words: list[str]
    outputs: list[str]  # the files that it is redirected to


def lone_command(line: str) -> LoneCommand | None:
    """It may have plain redirections, and one quoted here-document."""
    line, at, parts = line.strip(" \t\n"), 0, []
    while part := _PART.match(line, at):
        parts.append(part)
        at = part.end()
    rest, *body = line[at:].split("\n")
    tags = [part["tag"] for part in parts if part["tag"]]
    # The shell runs whatever follows the first line that holds only the tag.
    if rest.strip(" \t") or tags != body[-1:] or set(tags) & set(body[:-1]):
        return None
    words, outputs = (
        [shlex.split(part[kind])[0] for part in parts if part[kind]] for kind in ("word", "output")
    )
    return LoneCommand(words, outputs) if words else None
