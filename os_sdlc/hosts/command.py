"""The person's own `--agent-command`, which is typed in one folder and runs in another."""

import os
import re
import shlex
from collections.abc import Iterator

from os_sdlc.errors import Problem
from os_sdlc.hosts.launch import Launch
from os_sdlc.hosts.protocol import Host
from os_sdlc.hosts.session import PlainSession, Report, Session, explain
from os_sdlc.ledger.handoffs import Usage
from os_sdlc.system.logs import plain
from os_sdlc.text import one_line, quoted

_WORD = re.compile(r"""[ \t]*((?:[^\s;&|<>()'"\\]|\\.|'[^']*'|"[^"]*")+)""")
# Programs whose arguments name what they run. Any other's may be files that it writes.
_RUNS_ANOTHER = re.compile(
    r"(ba|da|z)?sh|python[\d.]*|node|deno|bun|ruby|perl|php|uv|npx|tsx|env|exec|nice|time|timeout"
)
_COST_LINE = re.compile(r"(?im)^[ \t]*cost_usd[ \t]*:(.*)")
_DOLLARS = re.compile(r"\$?(([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?)")
_LONGEST_COST_LINE = 200
_MOST_DOLLARS = 1e6


class ShellCommand(Host):
    name = title = "--agent-command"
    works_in_a_sandbox = reports_cost = True

    def __init__(self, command: str, flag: str = name) -> None:
        self._command, self._flag = command, flag

    def argv(self, launch: Launch) -> list[str]:
        return ["/bin/sh", "-c", _runnable_in(launch.directory, self._command)]

    def session(self, launch: Launch, brief: str) -> Session:
        launch.location.subfolder("handoffs")  # the brief names a file there
        return CommandSession(brief)

    def explain_exit(self, report: Report, status: int, stderr_tail: str) -> Report:
        """A cost that it prints last must not hide its error, or the time of a reset."""
        return explain(report, status, _COST_LINE.sub("", stderr_tail))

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


class CommandSession(PlainSession):
    """It also reads the cost from stderr. Each such line is the total so far."""

    def __init__(self, brief: str) -> None:
        super().__init__(brief)
        self._unfinished = b""  # the start of the latest line
        self._cost: float | None = None
        self.complaint: str | None = None  # of the last such line, if it can't be read

    def feed_stderr(self, data: bytes) -> None:
        lines, _, rest = (self._unfinished + data).replace(b"\r", b"\n").rpartition(b"\n")
        self._unfinished = rest[: _LONGEST_COST_LINE + 1]
        for line in _COST_LINE.finditer(plain(lines)):
            written = len(line[0]) <= _LONGEST_COST_LINE and _DOLLARS.fullmatch(line[1].strip())
            if written and float(written[1]) <= _MOST_DOLLARS:
                self._cost, self.complaint = float(written[1]), None
            else:
                wanted = f"a number of dollars from 0 to {_MOST_DOLLARS:,.0f}, as in 0.12"
                self.complaint = f"`{one_line(line[0], 60)}` was not counted: write {wanted}"

    def report(self) -> Report:
        return super().report()._replace(usage=Usage(self._cost))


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
