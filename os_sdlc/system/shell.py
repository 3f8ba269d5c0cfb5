"""Recognising os-sdlc in a shell command line. This reads commands; it never runs one."""

import os
import re
import shlex
from itertools import groupby

_PROGRAMS = ("os-sdlc", "os-sdlc-runner", "os_sdlc", "-mos_sdlc")
_SHELLS = ("sh", "bash", "zsh", "dash", "eval")
_ONLY_MENTION = ("echo", "printf", "grep", "rg", "man", "git", "cat", "tail", "ls", "pgrep")
_SEPARATORS = ";&|()\n"
# As in a shell, only the bare word ends a here-document; after `<<-`, tabs may come before it.
_HEREDOC = (
    r"(?sm)(?<!<)<<(?P<dash>-)?\s*['\"\\]?(?P<word>\w+)['\"]?(?P<rest>[^\n]*)\n"
    r".*?(?:^(?(dash)\t*)(?P=word)$|\Z)"
)


def invocations(command: str) -> list[list[str]]:
    """The arguments of each os-sdlc call, by any spelling: `cd x && uv run os-sdlc gate` too."""
    found = []
    for words in _simple_commands(command):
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


def _simple_commands(command: str) -> list[list[str]]:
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
