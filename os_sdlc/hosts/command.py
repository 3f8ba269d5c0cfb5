"""The person's own `--agent-command`, which is typed in one folder and runs in another."""

import os
import re
import shlex
from collections.abc import Iterator

from os_sdlc.errors import Problem
from os_sdlc.hosts.launch import Launch
from os_sdlc.hosts.protocol import Host
from os_sdlc.text import quoted

_WORD = re.compile(r"""[ \t]*((?:[^\s;&|<>()'"\\]|\\.|'[^']*'|"[^"]*")+)""")
# Programs whose arguments name what they run. Any other's may be files that it writes.
_RUNS_ANOTHER = re.compile(
    r"(ba|da|z)?sh|python[\d.]*|node|deno|bun|ruby|perl|php|uv|npx|tsx|env|exec|nice|time|timeout"
)


class ShellCommand(Host):
    name = title = "--agent-command"
    works_in_a_sandbox = True

    def __init__(self, command: str, flag: str = name) -> None:
        self._command, self._flag = command, flag

    def argv(self, launch: Launch) -> list[str]:
        return ["/bin/sh", "-c", _runnable_in(launch.directory, self._command)]

    def check_launch(self, launch: Launch) -> None:
        """Raise if the command begins with a path that can't be run."""
        directory = launch.directory
        program = next((word for _, word in _words(_runnable_in(directory, self._command))), "")
        if "/" not in program:
            return  # only the shell knows its functions, keywords and PATH
        path = os.path.normpath(os.path.join(directory, program))
        if not os.path.isfile(path):
            message = f"{self._flag} runs {program}, which is neither here nor in {directory}"
            raise Problem("bad_agent_command", message, f"give {self._flag} its whole path")
        if not os.access(path, os.X_OK):
            message = f"{self._flag} runs {path}, which is not executable"
            raise Problem("bad_agent_command", message, f"chmod +x {quoted(path)}")


def _runnable_in(directory: str, command: str) -> str:
    """The command, with the whole path of a script that is here and that `directory` lacks."""
    for typed, word in reversed(list(_leading_words(command))):
        if os.path.isfile(word) and not os.path.exists(os.path.join(directory, word)):
            whole = quoted(os.path.abspath(word))
            command = command[: typed.start(1)] + whole + command[typed.end(1) :]
    return command


def _words(command: str) -> Iterator[tuple[re.Match[str], str]]:
    """The first simple command's words, as typed and as meant, up to one that the shell expands."""
    position = 0
    while (typed := _WORD.match(command, position)) and not re.search(r"[$`*?~#]", typed[1]):
        position = typed.end()
        if not re.match(r"\w+=", typed[1]):
            yield typed, "".join(shlex.split(typed[1]))


def _leading_words(command: str) -> Iterator[tuple[re.Match[str], str]]:
    """The words that may name the script: a program's path, or what an interpreter is given."""
    for index, (typed, word) in enumerate(_words(command)):
        if _RUNS_ANOTHER.fullmatch(os.path.basename(word)):
            if "/" in word:
                yield typed, word
        elif index == 0 or os.path.isfile(word):
            if index or "/" in word:
                yield typed, word
            return
