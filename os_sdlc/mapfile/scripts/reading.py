"""Walking a script's grammar, for the unset names that it runs and the failures that it hides."""

import os
import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from os_sdlc.mapfile.scripts.calls import Call, call_of, setting_of
from os_sdlc.mapfile.scripts.tokens import (
    ARITHMETIC_TEST,
    MAX_DEPTH,
    SUBSTITUTED,
    Token,
    TooDeep,
    tokens_of,
)

_LEADING_NAME = re.compile(r"(?:\$\{[A-Z_][A-Z\d_]*\}|\$[A-Z_][A-Z\d_]*)*\$\{(_*[a-z]\w*)\}")
_DEFAULT_ASSIGNED = re.compile(r"\$\{(\w+):?=")
_END_OF_CASE = (";;", ";&", ";;&")
_CLOSERS = ("then", "elif", "else", "fi", "do", "done", "esac", "}", ")", *_END_OF_CASE)
_NO_CHECKS = (
    *("", ":", "true", "echo", "printf", "set", "unset", "shift", "trap", "umask", "sleep"),
    *("export", "local", "readonly", "declare", "typeset", "exit", "return", "break", "continue"),
)
_TESTS = ("test", "[", "[[", ARITHMETIC_TEST)


class Way(Enum):
    """How a failure gets past `set -e`."""

    AND = auto()  # `a && b`
    NOT = auto()  # `! a`
    NOT_TEST = auto()  # `! test a`
    GROUP = auto()  # `{ a; b; } && c`
    INNER_SHELL = auto()  # `sh -c 'a; b'`
    PIPE = auto()  # `sh -c 'a | b'`


class Hidden(NamedTuple):
    """A command that can fail while its script passes."""

    line: int
    command: str
    way: Way


class _Failure(NamedTuple):
    """A command whose failure would be the status of what has just been read."""

    line: int
    command: str
    is_test: bool
    way: Way | None = None  # None if `set -e` stops at it


class _Shell(NamedTuple):
    stops: bool = True  # `set -e` is on
    pipefail: bool = True  # or it was turned off on purpose
    goes_on_by_choice: bool = False  # as after `set +e`, or in a trap


@dataclass
class Script:
    lines: list[str] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)
    run_names: list[str] = field(default_factory=list)  # each `${name}` that stands as a command
    set_names: set[str] = field(default_factory=set)  # by the script, for all of it
    local_names: set[str] = field(default_factory=set)  # for one command, as in `a=b sh -c ...`
    hidden: list[Hidden] = field(default_factory=list)

    @property
    def unset_commands(self) -> list[str]:
        return [name for name in dict.fromkeys(self.run_names) if name not in self.set_names]


def read(text: str) -> Script:
    """Read it as it is run: under `set -e`."""
    script = Script(text.split("\n"), set_names=set(_DEFAULT_ASSIGNED.findall(text)))
    with suppress(TooDeep):
        _Walk(tokens_of(text), script, depth=0, given=(), shell=_Shell()).everything()
    first_of_each = {(each.line, each.way): each for each in reversed(script.hidden)}
    script.hidden = sorted(first_of_each.values(), key=lambda each: each.line)
    return script


class _Walk:
    """Each step returns the failures that would be its own status."""

    def __init__(
        self, tokens: list[Token], script: Script, depth: int, given: Collection[str], shell: _Shell
    ) -> None:
        self._tokens = tokens
        self._script = script
        self._depth = depth
        self._given = given  # names that the command around this script set for it
        self._shell = shell
        self._at = 0
        self._stopping: list[_Failure] = []  # those that only `set -e` keeps from being hidden

    def everything(self) -> None:
        while self._at < len(self._tokens):
            self._sequence()
            self._at += 1  # a closer with nothing to close

    def _next(self, ahead: int = 0) -> str | None:
        at = self._at + ahead
        return self._tokens[at].text if at < len(self._tokens) else None

    def _skip(self, *texts: str) -> bool:
        found = self._next() in texts
        self._at += found
        return found

    def _skip_newlines(self) -> bool:
        start = self._at
        while self._skip("\n"):
            pass
        return self._at > start

    def _words_until(self, *ends: str) -> list[str]:
        """Pass over words that are no command, though a substitution in them may hold one."""
        words = []
        while self._next() not in (None, *ends):
            words.append(self._word().text)
        return words

    def _word(self) -> Token:
        token = self._tokens[self._at]
        self._at += 1
        for tokens in token.substitutions:
            _Walk(tokens, self._script, self._depth + 1, self._given, self._shell).everything()
        return token

    def _sequence(self, *, repeats: bool = False) -> list[_Failure]:
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise TooDeep
        failures: list[_Failure] = []
        self._skip_newlines()
        while self._next() not in (None, *_CLOSERS):
            if failures and not self._reads_status():
                self._pass_over(failures)
            failures = self._chain()
            failures = [] if self._skip("&") else failures
            self._skip(";")
            self._skip_newlines()
        if repeats:
            self._pass_over(failures)
        self._depth -= 1
        return failures

    def _pass_over(self, failures: list[_Failure]) -> None:
        """Another command follows, whose status will replace theirs."""
        for each in failures:
            if way := each.way or (None if self._shell.stops else Way.INNER_SHELL):
                self._note(each, way)
            else:
                self._stopping.append(each)

    def _note(self, failure: _Failure, way: Way) -> None:
        if not self._shell.goes_on_by_choice:
            self._script.hidden.append(Hidden(failure.line, failure.command, way))

    def _reads_status(self) -> bool:
        if self._next() in ("exit", "return") and self._next(1) in (None, "\n", ";", ")"):
            return True
        ahead = 0
        while (text := self._next(ahead)) not in (None, "\n", ";"):
            if re.search(r"\$\{?(\?|PIPESTATUS)", text or ""):
                return True
            ahead += 1
        return False

    def _chain(self) -> list[_Failure]:
        since = len(self._stopping)
        before: list[_Failure] = []
        last = self._pipeline()
        while (operator := self._next()) in ("&&", "||"):
            self._at += 1
            self._skip_newlines()
            if not (operator == "||" and self._next() in ("true", ":")):
                for each in self._stopping[since:]:
                    self._note(each, Way.GROUP)
            del self._stopping[since:]
            if operator == "&&":  # `test a && b` is a way to write `if`
                before += (each._replace(way=Way.AND) for each in last if not each.is_test)
            else:
                before = []
            last = self._pipeline()
        return before + last

    def _pipeline(self) -> list[_Failure]:
        is_negated = False
        while self._next() == "!" or (self._next() == "time" and self._next(1) in ("{", "(", "!")):
            is_negated ^= self._next() == "!"
            self._at += 1
        start = self._at
        failures = self._command()
        while self._skip("|", "|&"):
            self._skip_newlines()
            if not self._shell.pipefail:
                for each in failures:
                    self._note(each, Way.PIPE)
            failures = _as_one_command(failures[:1] + self._command())
        if not is_negated:
            return failures
        # What can't fail by itself does once it is negated.
        failures = failures or [
            _Failure(it.line, it.text, False) for it in self._tokens[start : self._at]
        ]
        return [
            each._replace(
                command=f"! {each.command}", way=Way.NOT_TEST if each.is_test else Way.NOT
            )
            for each in sorted(failures, key=lambda each: each.is_test)[:1]
        ]

    def _command(self) -> list[_Failure]:
        if self._skip("(", "{"):
            outside = self._shell
            failures = self._sequence()
            if self._skip(")"):  # a subshell's `set` ends with it
                self._shell, failures = outside, _as_one_command(failures)
            else:
                self._skip("}")
        elif self._skip("if"):
            failures = self._if()
        elif self._next() in ("for", "select", "while", "until"):
            failures = self._loop()
        elif self._skip("case"):
            failures = self._case()
        elif self._next() == "[[":
            line = self._tokens[self._at].line
            failures = [_Failure(line, " ".join([*self._words_until("]]"), "]]"]), is_test=True)]
        elif self._skip("function") or (self._next(1), self._next(2)) == ("(", ")"):
            return self._function()
        else:
            return self._simple()
        self._skip("]]")
        while self._redirection():
            pass
        return failures

    def _condition(self) -> None:
        """Its failure is an answer, and hides nothing."""
        outside, since = self._shell, len(self._stopping)
        self._shell = outside._replace(goes_on_by_choice=True)
        self._sequence()
        self._shell = outside
        del self._stopping[since:]

    def _if(self) -> list[_Failure]:
        failures = []
        self._condition()
        while (keyword := self._next()) in ("then", "elif", "else"):
            self._at += 1
            if keyword == "elif":
                self._condition()
            else:
                failures += self._sequence()
        self._skip("fi")
        return failures

    def _loop(self) -> list[_Failure]:
        if self._skip("while", "until"):
            self._condition()
        else:
            self._script.set_names.update(self._words_until("do")[1:2])
        self._skip("do")
        failures = self._sequence(repeats=True)
        self._skip("done")
        return failures

    def _case(self) -> list[_Failure]:
        failures = []
        while self._next() is not None:
            self._words_until(")", "esac")
            if not self._skip(")"):
                break
            failures += self._sequence()
            self._skip(*_END_OF_CASE)
        self._skip("esac")
        return failures

    def _function(self) -> list[_Failure]:
        self._at += 1
        if (self._next(), self._next(1)) == ("(", ")"):
            self._at += 2
        self._skip_newlines()
        if self._next() in ("{", "("):
            # It runs where it is called, which may be after a `set -e` below it.
            outside, self._shell = self._shell, self._shell._replace(stops=True)
            self._command()
            self._shell = outside
        return []

    def _redirection(self) -> Token | None:
        """Pass over one, and return its target."""
        if self._at + 1 >= len(self._tokens):
            return None
        operator = self._tokens[self._at]
        if not (operator.is_operator and operator.text[0] in "<>"):
            return None
        self._at += 1
        target = self._word()
        return Token("", document=target.text) if operator.text == "<<<" else target

    def _simple(self) -> list[_Failure]:
        start, words, stdin = self._at, [], None
        while self._at < len(self._tokens):
            if target := self._redirection():
                stdin = target.document or stdin
            elif self._tokens[self._at].is_operator:
                break
            else:
                words.append(self._word().text)
        if self._at == start and self._next() not in _CLOSERS:
            self._at += 1  # an operator out of place
        if not words:
            return []
        call, line = call_of(words), self._tokens[start].line
        self._note_call(call, stdin, line)
        substitutes = any(token.substitutions for token in self._tokens[start : self._at])
        # An assignment has the status of its `$(...)`.
        if call.program in _NO_CHECKS and (call.program or not substitutes):
            return []
        command = " ".join(words).replace(SUBSTITUTED, "$(…)")
        return [_Failure(line, command, os.path.basename(call.program) in _TESTS)]

    def _note_call(self, call: Call, stdin: str | None, line: int) -> None:
        self._script.calls.append(call)
        self._script.set_names.update(call.sets)
        self._script.local_names.update(call.assigned)
        if (name := _LEADING_NAME.match(call.program)) and name[1] not in self._given:
            self._script.run_names.append(name[1])
        if call.program == "set":
            self._shell = _with_options(self._shell, call.words)
        if text := stdin if call.reads_script else call.script:
            tokens = tokens_of(text, self._depth, line + call.reads_script)
            given = {*self._given, *call.assigned}
            _Walk(tokens, self._script, self._depth + 1, given, self._shell_of(call)).everything()

    def _shell_of(self, call: Call) -> _Shell:
        if call.program == "eval":
            return self._shell
        if call.program == "trap":
            return _Shell(goes_on_by_choice=True)
        return _with_options(_Shell(False, False, self._shell.goes_on_by_choice), call.options)


def _with_options(shell: _Shell, options: Sequence[str]) -> _Shell:
    if (stops := setting_of(options, "errexit", "e")) is not None:
        shell = shell._replace(stops=stops, goes_on_by_choice=not stops)
    return shell._replace(pipefail=shell.pipefail or setting_of(options, "pipefail") is not None)


def _as_one_command(failures: list[_Failure]) -> list[_Failure]:
    """`set -e` stops at a subshell or a pipeline that fails, whatever failed inside it."""
    return [each._replace(way=None) for each in failures]
