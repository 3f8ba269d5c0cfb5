"""Walking a script's grammar, for the unset names that it runs and the failures that it ignores."""

import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field

from os_sdlc.mapfile.scripts.calls import Call, call_of, names_errexit
from os_sdlc.mapfile.scripts.tokens import MAX_DEPTH, SUBSTITUTED, Token, TooDeep, tokens_of

_LEADING_NAME = re.compile(r"(?:\$\{[A-Z_][A-Z\d_]*\}|\$[A-Z_][A-Z\d_]*)*\$\{(_*[a-z]\w*)\}")
_DEFAULT_ASSIGNED = re.compile(r"\$\{(\w+):?=")
_END_OF_CASE = (";;", ";&", ";;&")
_CLOSERS = ("then", "elif", "else", "fi", "do", "done", "esac", "}", ")", *_END_OF_CASE)
_NO_CHECKS = (
    *("", ":", "true", "echo", "printf", "set", "unset", "shift", "trap", "umask", "sleep"),
    *("export", "local", "readonly", "declare", "typeset", "exit", "return", "break", "continue"),
)


@dataclass
class Script:
    run_names: list[str] = field(default_factory=list)  # each `${name}` that stands as a command
    set_names: set[str] = field(default_factory=set)  # by the script, for all of it
    local_names: set[str] = field(default_factory=set)  # for one command, as in `a=b sh -c ...`
    ignored: list[str] = field(default_factory=list)  # commands whose failure a later line hides

    @property
    def unset_commands(self) -> list[str]:
        return [name for name in dict.fromkeys(self.run_names) if name not in self.set_names]


def read(text: str) -> Script:
    script = Script(set_names=set(_DEFAULT_ASSIGNED.findall(text)))
    with suppress(TooDeep):
        _Walk(tokens_of(text), script, depth=0, given=(), careful=False).everything()
    return script


class _Walk:
    """Each step returns the command whose failure would be its own status, if there is one."""

    def __init__(
        self, tokens: list[Token], script: Script, depth: int, given: Collection[str], careful: bool
    ) -> None:
        self._tokens = tokens
        self._script = script
        self._depth = depth
        self._given = given  # names that the command around this script set for it
        self._careful = careful  # `set -e` is on, or was turned off on purpose
        self._at = 0
        self._ignored: list[str] = []
        self._ignored_in_functions: list[str] = []

    def everything(self) -> None:
        while self._at < len(self._tokens):
            self._sequence()
            self._at += 1  # a closer with nothing to close
        # A function runs where it is called, which may be after a `set -e` below it.
        self._script.ignored += self._ignored + (
            [] if self._careful else self._ignored_in_functions
        )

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
            _Walk(tokens, self._script, self._depth + 1, self._given, self._careful).everything()
        return token

    def _sequence(self, *, repeats: bool = False) -> str | None:
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise TooDeep
        fallible, new_line = None, False
        self._skip_newlines()
        while self._next() not in (None, *_CLOSERS):
            if fallible and new_line and not self._reads_status():
                self._note(fallible)
            fallible = self._chain()
            fallible = None if self._skip("&") else fallible
            self._skip(";")
            new_line = self._skip_newlines()
        if fallible and new_line and repeats:
            self._note(fallible)
        self._depth -= 1
        return fallible

    def _note(self, command: str) -> None:
        if not self._careful:
            self._ignored.append(command)

    def _reads_status(self) -> bool:
        ahead = 0
        while (text := self._next(ahead)) not in (None, "\n"):
            if re.search(r"\$\{?(\?|PIPESTATUS)", text or ""):
                return True
            ahead += 1
        return False

    def _chain(self) -> str | None:
        fallible = self._command()
        while (operator := self._next()) in ("&&", "||", "|", "|&"):
            self._at += 1
            self._skip_newlines()
            following = self._command()
            fallible = (following or fallible) if operator == "&&" else following
        return fallible

    def _command(self) -> str | None:
        while self._skip("!") or (self._next(1) in ("{", "(", "!") and self._skip("time")):
            pass
        if self._skip("(", "{"):
            careful_outside = self._careful
            fallible = self._sequence()
            if self._skip(")"):  # a subshell's `set -e` ends with it
                self._careful = careful_outside
            else:
                self._skip("}")
        elif self._skip("if"):
            fallible = self._if()
        elif self._next() in ("for", "select", "while", "until"):
            fallible = self._loop()
        elif self._skip("case"):
            fallible = self._case()
        elif self._next() == "[[":
            fallible = " ".join(self._words_until("]]"))
        elif self._skip("function") or (self._next(1), self._next(2)) == ("(", ")"):
            return self._function()
        else:
            return self._simple()
        self._skip("]]")
        while self._redirection():
            pass
        return fallible

    def _if(self) -> str | None:
        fallible = None
        self._sequence()
        while (keyword := self._next()) in ("then", "elif", "else"):
            self._at += 1
            last = self._sequence()
            fallible = fallible if keyword == "elif" else fallible or last
        self._skip("fi")
        return fallible

    def _loop(self) -> str | None:
        if self._skip("while", "until"):
            self._sequence()
        else:
            self._script.set_names.update(self._words_until("do")[1:2])
        self._skip("do")
        fallible = self._sequence(repeats=True)
        self._skip("done")
        return fallible

    def _case(self) -> str | None:
        fallible = None
        while self._next() is not None:
            self._words_until(")", "esac")
            if not self._skip(")"):
                break
            fallible = self._sequence() or fallible
            self._skip(*_END_OF_CASE)
        self._skip("esac")
        return fallible

    def _function(self) -> str | None:
        self._at += 1
        if (self._next(), self._next(1)) == ("(", ")"):
            self._at += 2
        self._skip_newlines()
        if self._next() in ("{", "("):
            outside, self._ignored = self._ignored, self._ignored_in_functions
            self._command()
            self._ignored = outside
        return None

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

    def _simple(self) -> str | None:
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
        self._note_call(call := call_of(words), stdin)
        return None if call.program in _NO_CHECKS else " ".join(words).replace(SUBSTITUTED, "$(…)")

    def _note_call(self, call: Call, stdin: str | None) -> None:
        self._script.set_names.update(call.sets)
        self._script.local_names.update(call.assigned)
        if (name := _LEADING_NAME.match(call.program)) and name[1] not in self._given:
            self._script.run_names.append(name[1])
        if call.program == "set" and names_errexit(call.words):
            self._careful = True
        text = stdin if call.reads_script else call.script
        if text:
            same_shell = call.program in ("eval", "trap")
            careful = call.stops_at_failure or call.reads_script or (same_shell and self._careful)
            tokens, given = tokens_of(text, self._depth), {*self._given, *call.assigned}
            _Walk(tokens, self._script, self._depth + 1, given, careful).everything()
