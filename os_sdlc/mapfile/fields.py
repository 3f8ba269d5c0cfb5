"""Reading typed values out of a mapping. A bad value is reported, and reads as absent."""

import math
import os
from collections.abc import Callable, Collection, Iterator
from itertools import pairwise

from os_sdlc.errors import Problem, instead_of
from os_sdlc.mapfile.document import MAX_BYTES, Mistakes, Value
from os_sdlc.model import MAX_MINUTES
from os_sdlc.system.inputs import read_text

_FLAGS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


class Fields:
    def __init__(self, value: Value, what: str, mistakes: Mistakes) -> None:
        self.what = what
        self.line = value.key_line or value.line
        self.mistakes = mistakes
        self.entries = value.data if isinstance(value.data, dict) else {}
        if isinstance(value.data, str | list):
            remedy = "write `name: value` pairs, with a space after the colon and no leading dash"
            mistakes.add(value.line, f"{what} must be a mapping", remedy)

    def __contains__(self, key: str) -> bool:
        return key in self.entries

    def line_of(self, key: str) -> int:
        return self.entries[key].key_line if key in self else self.line

    def report(self, key: str, message: str, remedy: str) -> None:
        self.mistakes.add(self.line_of(key), message, remedy)

    def allow(self, known: Collection[str], elsewhere: Collection[str] = ()) -> None:
        for key in self.entries:
            if key in elsewhere and key not in known:
                self.report(key, f"'{key}' does not apply to {self.what}", "remove it")
            elif key not in known:
                message = f"unknown key '{key}' in {self.what}"
                self.report(key, message, f"use {instead_of(key, known)}, or remove it")

    def refuse_cut_values(self) -> None:
        """In {check: lint --select=E,W && test}, YAML ends the check at the comma."""
        for (earlier, cut), (key, rest) in pairwise(self.entries.items()):
            if cut.data and rest.lacks_its_colon:
                self.report(key, f"a comma cuts '{earlier}' short", "put its value in quotes")

    def mapping(self, key: str, what: str) -> "Fields":
        return Fields(self.entries.get(key, Value(self.line)), what, self.mistakes)

    def text(self, key: str) -> str | None:
        data = self.entries[key].data if key in self else None
        if isinstance(data, dict | list):
            self.report(key, f"'{key}' must be text", "write it as one value, in quotes")
            return None
        return data

    def word(self, key: str) -> str | None:
        return (self.text(key) or "").strip() or None

    def items(self, key: str) -> Iterator[tuple[int, str]]:
        """The texts of a list, with their lines. One text is a list of one."""
        value = self.entries.get(key, Value(self.line))
        items: list[Value] = value.data if isinstance(value.data, list) else [value]
        for item in items if value.data else ():
            if isinstance(item.data, str):
                yield item.line, item.data
            else:
                remedy = f"write `{key}: [one, another]`, and quote an item that holds a colon"
                self.mistakes.add(item.line, f"'{key}' must be a list of texts", remedy)

    def required(self, key: str, what: str) -> str:
        if not (word := self.word(key)):
            self.report(key, f"{self.what} has no {what}", f"write it after `{key}:`")
        return word or ""

    def file(self, key: str, what: str) -> str | None:
        """The text of the file that the key names, by a path from the map's folder."""
        if not (name := self.word(key)):
            return None
        path = os.path.join(os.path.dirname(self.mistakes.path), name)
        try:
            lines = read_text(path, MAX_BYTES, f"{what} file").strip().splitlines()
        except Problem as problem:
            self.report(key, problem.message, problem.remedy)
            return None
        if not lines:
            self.report(key, f"the {what} file {path} is empty", f"write the {what} in it")
        return "\n".join(lines)

    def choice(
        self, key: str, choices: Collection[str], also: Callable[[str], bool] = lambda word: False
    ) -> str | None:
        word = self.word(key)
        if word is None or word.lower() in choices or also(word.lower()):
            return word and word.lower()
        self.report(key, f"{key} can't be '{word}'", f"use {instead_of(word, choices)}")
        return None

    def flag(self, key: str) -> bool | None:
        return _FLAGS.get(self.choice(key, _FLAGS) or "")

    def count(self, key: str, least: int = 1) -> int | None:
        number = self._number(key)
        if number is None or (number >= least and number.is_integer()):
            return None if number is None else int(number)
        message = f"{key} is '{self.word(key)}', not a whole number from {least}"
        self.report(key, message, f"write a number such as `{key}: 1`")
        return None

    def minutes(self, key: str) -> float | None:
        number = self._number(key)
        if number is None or 0 < number <= MAX_MINUTES:
            return number
        message = f"{key} is '{self.word(key)}', not a number above 0 and up to a year"
        self.report(key, message, f"write plain minutes, such as 45 or 0.5, up to {MAX_MINUTES}")
        return None

    def dollars(self, key: str) -> float | None:
        number = self._number(key)
        if number is None or 0 < number < math.inf:
            return number
        message = f"{key} is '{self.word(key)}', not a number of dollars above 0"
        self.report(key, message, "write a plain number, such as 20 or 7.50")
        return None

    def _number(self, key: str) -> float | None:
        word = self.word(key)
        try:
            return None if word is None else float(word)
        except ValueError:
            return math.nan
