"""Splitting a shell command line, and finding os-sdlc in it. Nothing here runs a command."""

import os
import re
import shlex
from itertools import groupby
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

_PROGRAMS = ("os-sdlc", "os-sdlc-runner", "os_sdlc", "-mos_sdlc")
_SHELLS = ("sh", "bash", "zsh", "dash", "eval")
_ONLY_MENTION = ("echo", "printf", "grep", "rg", "man", "git", "cat", "tail", "ls", "pgrep")
_SEPARATORS = ";&|()\n"
# As in a shell, only the bare word ends a here-document; after `<<-`, tabs may come before it.
_HEREDOC = (
    r"(?sm)(?<!<)<<(?P<dash>-)?\s*['\"\\]?(?P<word>\w+)['\"]?(?P<rest>[^\n]*)\n"
    r".*?(?:^(?(dash)\t*)(?P=word)$|\Z)"
)


class PlainCommand(NamedTuple):
    words: list[str]
    inputs: list[str]  # the files that it is redirected from
    outputs: list[str]  # and to
    has_a_document: bool


def plain_commands(line: str) -> list[PlainCommand] | None:
    """The line's commands, or None if the shell would expand anything in it.

    They may be joined by `&&`, `||`, `|`, `;` or new lines, and have plain redirections. The last
    may have a quoted here-document.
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


def invocations(command: str) -> list[list[str]]:
    """The arguments of each os-sdlc call, by any spelling: `cd x && uv run os-sdlc gate` too."""
    found = []
    for words in simple_commands(command):
        names = [os.path.basename(word).partition("@")[0] for word in words]
        if names[0] in _ONLY_MENTION:
            continue
        for index, name in enumerate(names):
            if name in _SHELLS:
                scripts = (word for word in words[index + 1 :] if " " in word)
                found += invocations(next(scripts, ""))
            elif name in _PROGRAMS and _names_a_command(words[index + 1 :]):
                verb, *arguments = _without_db(words[index + 1 :])
                found.append([verb.replace("_", "-"), *arguments])
                if verb == "gate" and "--" in arguments:
                    found += invocations(shlex.join(arguments[arguments.index("--") + 1 :]))
                break
    return found


def _names_a_command(arguments: list[str]) -> bool:
    # In `uvx --from os-sdlc os-sdlc gate`, the first is the package.
    return bool(arguments) and os.path.basename(arguments[0]) not in _PROGRAMS


def _without_db(arguments: list[str]) -> list[str]:
    skipped = 2 if arguments[0] == "--db" else int(arguments[0].startswith("--db="))
    return arguments[skipped:] or [""]


def simple_commands(command: str) -> list[list[str]]:
    script = re.sub(_HEREDOC, r"\g<rest>", command).replace("\\\n", " ")
    script = script.replace("\n", "\n\n")  # shlex drops the newline that ends a comment
    lexer = shlex.shlex(script, posix=True, punctuation_chars=_SEPARATORS)
    lexer.whitespace, lexer.whitespace_split = " \t\r", True
    words = []
    try:
        for word in lexer:
            words.append(word)
    except ValueError:  # hosts cut long commands, perhaps inside a quote
        words.append(lexer.token)
    runs = groupby(words, key=lambda word: bool(word) and not word.strip(_SEPARATORS))
    return [list(run) for is_separator, run in runs if not is_separator]
