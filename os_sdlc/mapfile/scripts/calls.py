"""What one simple command runs and sets, seen through wrappers such as `env` and `sh -c`."""

import os
import re
from collections.abc import Sequence
from itertools import pairwise, takewhile
from typing import NamedTuple

_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)\+?=")
_SHELLS = ("sh", "bash", "dash", "zsh", "ksh", "ash")
_SETTERS = ("export", "local", "readonly", "declare", "typeset")
_READERS = ("read", "getopts", "mapfile", "readarray")

# Programs that run the rest of their line, each with its options that take a value.
_WRAPPERS = {
    **dict.fromkeys(("command", "builtin", "nohup", "setsid", "chronic", ".", "source"), ""),
    **dict.fromkeys(("poetry run", "pipenv run", "bundle exec", "pnpm exec", "busybox"), ""),
    "caffeinate": "-t -w",
    "doas": "-u",
    "env": "-u -C --unset --chdir",
    "exec": "-a",
    "flock": "-w -E --timeout",
    "ionice": "-c -n",
    "nice": "-n --adjustment",
    "npx": "-p --package",
    "os-sdlc gate": "--db --dispatch",
    "stdbuf": "-i -o -e",
    "sudo": "-u -g -C -D -p --user --group",
    "taskset": "",
    "time": "-f -o --format --output",
    "timeout": "-s -k --signal --kill-after",
    "uv run": "-p --python --with --extra --group --project --directory --package",
    "xargs": "-a -d -E -I -L -n -P -s",
    "xvfb-run": "-n -s -e -f",
}
_WITH_AN_OPERAND = ("flock", "taskset", "timeout")  # a file, processors, a duration
_SCRIPT_OPTIONS = (("flock", "-c"), ("env", "-S"))


class Call(NamedTuple):
    assigned: list[str]  # the names set in front of it, for its own program only
    words: list[str]  # the program, past any wrappers, and its arguments
    script: str | None = None  # what it gives a shell to run
    options: Sequence[str] = ()  # of that shell
    reads_script: bool = False  # it is a shell that runs its stdin
    written: Sequence[str] = ()  # all its words, with the assignments and the wrappers

    @property
    def program(self) -> str:
        return self.words[0] if self.words else ""

    @property
    def sets(self) -> list[str]:
        """The names that it sets for the rest of the script."""
        if self.program in _SETTERS:
            return [found[1] for word in self.words if (found := _ASSIGNMENT.match(word))]
        if self.words[:2] == ["printf", "-v"]:
            return self.words[2:3]
        if self.program in _READERS:
            return self.words[1:]
        return [] if self.words or self.script is not None else self.assigned


def call_of(words: list[str]) -> Call:
    return _unwrapped(words)._replace(written=words)


def _unwrapped(words: list[str]) -> Call:
    assigned, at = [], 0
    while at < len(words):
        name = os.path.basename(words[at])
        pair = " ".join([name, *words[at + 1 : at + 2]])
        if assignment := _ASSIGNMENT.match(words[at]):
            assigned.append(assignment[1])
            at += 1
        elif name in _SHELLS:
            return _shell_call(assigned, words[at:])
        elif name in ("eval", "trap"):
            script = " ".join(words[at + 1 : at + 2 if name == "trap" else None])
            return Call(assigned, [name], script)
        elif name == "find" and (flags := {"-exec", "-execdir"}.intersection(words[at:])):
            at = words.index(min(flags), at) + 1
        elif pair in ("command -v", "command -V") or not {name, pair} & _WRAPPERS.keys():
            break
        else:
            wrapper = pair if pair in _WRAPPERS else name
            at = _past_options(wrapper, words, at + len(wrapper.split()))
            if at < len(words) and (wrapper, words[at]) in _SCRIPT_OPTIONS:
                return Call(assigned, [wrapper], " ".join(words[at + 1 :]))
    return Call(assigned, words[at:])


def _past_options(wrapper: str, words: list[str], at: int) -> int:
    operands = int(wrapper in _WITH_AN_OPERAND)
    while at < len(words) and (wrapper, words[at]) not in _SCRIPT_OPTIONS:
        if words[at].startswith("-"):
            at += words[at] in _WRAPPERS[wrapper].split()
        elif operands:
            operands -= 1
        else:
            break
        at += 1
    return at


def _shell_call(assigned: list[str], words: list[str]) -> Call:
    at = 1
    while at < len(words) and words[at].startswith(("-", "+")):
        at += 2 if re.fullmatch(r"[-+][a-zA-Z]*[oO]", words[at]) else 1
    options, operands = words[1:at], words[at:]
    if any(re.fullmatch(r"-[a-zA-Z]*c[a-zA-Z]*", option) for option in options):
        return Call(assigned, words[:1], "".join(operands[:1]), options)
    # Left with no file to run, a shell reads its empty stdin, and passes.
    return Call(assigned, operands or words[:1], options=options, reads_script=not operands)


def setting_of(options: Sequence[str], name: str, letter: str = "") -> bool | None:
    """Whether the options of a shell or of `set` turn one on or off. None if they leave it."""
    setting = None
    for option, following in pairwise([*takewhile("--".__ne__, options), ""]):
        if re.fullmatch(r"[-+][a-zA-Z]+", option) and (
            (letter and letter in option) or (option.endswith("o") and following == name)
        ):
            setting = option.startswith("-")
    return setting
