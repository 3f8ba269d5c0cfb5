"""A shell script as words and operators. Bad syntax is left for the shell to refuse."""

import re
from dataclasses import dataclass, field

MAX_DEPTH = 40
SUBSTITUTED = "$_"  # stands in a word for what a command substitution or arithmetic gives
ARITHMETIC_TEST = "((…))"

_BLANKS = re.compile(r"(?:[ \t\r]|\\\n)*(?:#[^\n]*)?")
_OPERATOR = re.compile(r"\d*(?:<<<|<<-|<<|>>|[<>]&|<>|>\||[<>](?!\())|&&|\|[|&]|;;&?|;&|[;&|()\n]")
_ARITHMETIC = re.compile(r"\$?\(\((?:[^()]|\((?:[^()]|\([^()]*+\))*+\))*+\)\)")
_ARRAY = re.compile(r"\([^()]*+\)")
_SINGLE_QUOTED = re.compile(r"'([^']*)'?")
_BACKQUOTED = re.compile(r"`((?:[^`\\]|\\.)*+)`?", re.DOTALL)
_LITERAL = re.compile(r"\$\{[^${}`\"']*+\}|[^\s;&|()<>'\"`$\\]+|.", re.DOTALL)


class TooDeep(Exception):
    """The script nests further than anyone writes by hand."""


@dataclass
class Token:
    text: str  # without its quotes
    is_operator: bool = False
    substitutions: list[list["Token"]] = field(default_factory=list)
    document: str | None = None  # on the word after `<<`: the here-document
    line: int = 1


def tokens_of(script: str, depth: int = 0, line: int = 1) -> list[Token]:
    """`line` is where the script begins, if it is inside another."""
    return _Lexer(script, depth, line).tokens(nested=False)


class _Lexer:
    def __init__(self, script: str, depth: int, line: int) -> None:
        self._script = script
        self._depth = depth
        self._at = 0
        self._lines, self._counted_to = line, 0

    def _line(self) -> int:
        self._lines += self._script.count("\n", self._counted_to, self._at)
        self._counted_to = self._at
        return self._lines

    def _take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if found := pattern.match(self._script, self._at):
            self._at = found.end()
        return found

    def _skip(self, text: str) -> bool:
        found = self._script.startswith(text, self._at)
        self._at += len(text) if found else 0
        return found

    def tokens(self, *, nested: bool) -> list[Token]:
        """Read to the end; or if `nested`, to the bracket that closes a `$(`."""
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise TooDeep
        tokens: list[Token] = []
        delimiters: list[tuple[Token, bool]] = []
        open_brackets = 0
        while self._take(_BLANKS) and self._at < len(self._script):
            start, line = self._at, self._line()
            if self._take(_ARITHMETIC) and self._script[start] == "(":
                tokens.append(Token(ARITHMETIC_TEST, line=line))
                continue
            self._at = start
            if operator := self._take(_OPERATOR):
                text = operator[0].lstrip("0123456789")
                open_brackets += {"(": 1, ")": -1}.get(text, 0)
                if nested and open_brackets < 0:
                    break
                tokens.append(Token(text, is_operator=True, line=line))
                while text == "\n" and delimiters:
                    self._read_document(*delimiters.pop(0))
                continue
            word = self._word()
            if tokens and tokens[-1].is_operator and tokens[-1].text in ("<<", "<<-"):
                delimiters.append((word, self._script[start : self._at] == word.text))
            tokens.append(word)
        self._depth -= 1
        return tokens

    def _word(self) -> Token:
        word, parts = Token("", line=self._line()), []
        while self._at < len(self._script):
            if self._skip("<(") or self._skip(">("):
                word.substitutions.append(self.tokens(nested=True))
                parts.append(SUBSTITUTED)
            elif parts and parts[-1].endswith("=") and self._take(_ARRAY):
                parts.append(SUBSTITUTED)
            elif self._script[self._at] in " \t\r\n;&|()<>":
                break
            elif quoted := self._take(_SINGLE_QUOTED):
                parts.append(quoted[1])
            elif self._skip('"'):
                while self._at < len(self._script) and not self._skip('"'):
                    parts.append(self._part(word, escapable='$`"\\'))
            else:
                parts.append(self._part(word, escapable=None))
        word.text = "".join(parts)
        return word

    def _part(self, word: Token, escapable: str | None) -> str:
        """The next piece of a word. With `escapable`, a backslash quotes only those characters."""
        if self._skip("\\\n"):
            return ""
        if self._skip("\\"):
            character = self._script[self._at : self._at + 1]
            self._at += 1
            return character if escapable is None or character in escapable else f"\\{character}"
        if self._script[self._at] == "$" and self._take(_ARITHMETIC):
            return SUBSTITUTED
        if self._skip("$("):
            word.substitutions.append(self.tokens(nested=True))
            return SUBSTITUTED
        if backquoted := self._take(_BACKQUOTED):
            inner = backquoted[1].replace("\\`", "`")
            word.substitutions.append(tokens_of(inner, self._depth, word.line))
            return SUBSTITUTED
        literal = self._take(_LITERAL)
        return literal[0] if literal else ""

    def _read_document(self, delimiter: Token, expands: bool) -> None:
        last_line = re.compile(rf"(?m)^\t*{re.escape(delimiter.text)}$\n?|\Z")
        end = last_line.search(self._script, self._at)
        start, stop = end.span() if end else (self._at, self._at)
        delimiter.document, self._at = self._script[self._at : start], stop
        if expands:
            body, parts = _Lexer(delimiter.document, self._depth, delimiter.line + 1), []
            while body._at < len(body._script):
                parts.append(body._part(delimiter, escapable="$`\\"))
            delimiter.document = "".join(parts)
