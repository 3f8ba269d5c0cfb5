"""Reading a shell line in which the shell would expand nothing. In doubt, it is not one."""

import re
import shlex
from typing import NamedTuple

# Nothing that a shell expands: bare safe characters, an escape, or quotes with no substitution.
_WORD = r"""(?:[\w@%+=:,./-]|\\[^\n]|'[^']*+'|"(?:[^"$`\\]|\\[^\n])*+")++"""
_PART = re.compile(
    rf"""[ \t]*+(?:
        2>&1(?=[\s;|&]|\Z)
        | <<[ \t]*(?P<quote>['"])(?P<tag>[\w-]+)(?P=quote)(?=\s|\Z)
        | <[ \t]*(?P<input>{_WORD})
        | >>?[ \t]*(?P<output>{_WORD})
        | (?P<word>{_WORD})
    )""",
    re.VERBOSE,
)
_SEPARATOR = re.compile(r"[ \t]*+(?:&&|\|\|?|;|\n)[ \t\n]*+")


class PlainCommand(NamedTuple):
    words: list[str]
    inputs: list[str]  # the files that it is redirected from
    outputs: list[str]  # and to
    has_a_document: bool


def plain_commands(line: str) -> list[PlainCommand] | None:
    """They may be joined by `&&`, `||`, `|`, `;` or new lines, and have plain redirections. The
    last may have a quoted here-document.
    """
    line, at, found = line.strip(" \t\n"), 0, []
    while True:
        parts = []
        while part := _PART.match(line, at):
            parts.append(part)
            at = part.end()
        words, inputs, outputs = (
            [shlex.split(part[kind])[0] for part in parts if part[kind]]
            for kind in ("word", "input", "output")
        )
        tags = [part["tag"] for part in parts if part["tag"]]
        if not words:
            return None
        found.append(PlainCommand(words, inputs, outputs, bool(tags)))
        if tags or not (separator := _SEPARATOR.match(line, at)):
            break
        at = separator.end()
    rest, *body = line[at:].split("\n")
    # The shell runs whatever follows the first line that holds only the tag.
    if rest.strip(" \t") or tags != body[-1:] or set(tags) & set(body[:-1]):
        return None
    return found


def lone_command(line: str) -> PlainCommand | None:
    found = plain_commands(line)
    return found[0] if found and len(found) == 1 else None
