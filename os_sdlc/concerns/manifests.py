"""Files that hold several things, such as pyproject.toml: comparing and restoring one section."""

import json
import re
import tomllib
from collections.abc import Callable, Iterable
from configparser import Error as BadIni
from configparser import RawConfigParser
from fnmatch import fnmatchcase
from io import StringIO
from typing import NamedTuple

import tomli_w

from os_sdlc.model import Json

Keys = tuple[str, ...]  # the way to a section, from the top of its file


class _Format(NamedTuple):
    parse: Callable[[str], Json]
    write: Callable[[Json], str]


def _parse_ini(text: str) -> Json:
    parser = RawConfigParser(strict=False, default_section="")
    parser.read_string(text)
    return {name: dict(parser[name]) for name in parser.sections()}


def _write_ini(sections: Json) -> str:
    parser, text = RawConfigParser(default_section=""), StringIO()
    parser.read_dict(sections)
    parser.write(text)
    return text.getvalue()


_FORMATS = {
    "toml": _Format(tomllib.loads, tomli_w.dumps),
    "json": _Format(json.loads, lambda data: f"{json.dumps(data, indent=2, ensure_ascii=False)}\n"),
    "cfg": _Format(_parse_ini, _write_ini),
}


class Manifest:
    """The two versions of one file. A section is named as in `tool.pytest`, or `coverage:*`."""

    def __init__(self, path: str, old: str, new: str) -> None:
        self._format = _FORMATS[path.rpartition(".")[2]]
        self._texts = old, new

    def differs_in(self, sections: Iterable[str]) -> bool:
        """If either version can't be parsed, we can't tell that it doesn't."""
        old, new = map(self._parsed, self._texts)
        return old is None or new is None or _found(old, sections) != _found(new, sections)

    def narrows(self, section: str) -> bool:
        """Whether this list of patterns has lost one, or gained one that excludes."""
        lists = (_found(self._parsed(text) or {}, [section]) for text in self._texts)
        old, new = (set(re.findall(r'"(.*?)"', json.dumps([*each.values()]))) for each in lists)
        return bool(old - new) or any(each.startswith("!") for each in new - old)

    def with_old(self, sections: Iterable[str]) -> str | None:
        """The new text, with these sections as they were. None if that is the old file itself."""
        old, new = map(self._parsed, self._texts)
        if old is None or new is None or not self._texts[1]:
            return None
        for *way, last in _found(new, sections):
            del _table_at(new, way)[last]
        for (*way, last), value in _found(old, sections).items():
            _table_at(new, way)[last] = value
        return None if _leaves(new) == _leaves(old) else self._format.write(new)

    def _parsed(self, text: str) -> Json | None:
        try:
            data = self._format.parse(text.removeprefix("\ufeff")) if text.strip() else {}
        except (ValueError, BadIni):
            return None
        return data if isinstance(data, dict) else None


def _found(data: Json, sections: Iterable[str]) -> dict[Keys, object]:
    found: dict[Keys, object] = {}
    for section in sections:
        reached: dict[Keys, object] = {(): data}
        for pattern in section.split("."):
            reached = {
                (*way, key): value
                for way, table in reached.items()
                if isinstance(table, dict)
                for key, value in table.items()
                if fnmatchcase(key, pattern)
            }
        found |= reached
    return found


def _table_at(data: Json, way: Iterable[str]) -> Json:
    for key in way:
        if not isinstance(data.get(key), dict):
            data[key] = {}
        data = data[key]
    return data


def _leaves(data: Json) -> Json:
    """Less the tables that have been emptied."""
    pruned = {key: _leaves(each) if isinstance(each, dict) else each for key, each in data.items()}
    return {key: each for key, each in pruned.items() if each != {}}


_ATTRIBUTES = r"(?:\#\[[^\]]*\]\s*|///[^\n]*\n)*"
# As rustfmt lays it out: it ends at a brace in the first column, before another item or the end.
_RUST_TESTS = re.compile(
    rf"^({_ATTRIBUTES}#\[cfg\((?:all\((?:[^()]*, )?)?test[,)][^\]]*\]\s*{_ATTRIBUTES}"
    r"(?:pub\S* )?mod (\w+)(?:;| \{\}| \{.*?(?:^\}|\}(?=\s*\Z))"
    r"(?=\s*(?:\Z|#\[|//|(?:pub|fn|impl|mod|use|struct|enum|trait|const|static|type|async)\b))))"
    r"(\s*)",
    re.MULTILINE | re.DOTALL,
)


def rust_tests_in(source: str) -> list[str]:
    """Its `#[cfg(test)]` modules, which is where a Rust project keeps most of its tests."""
    return [module for module, _, _ in _RUST_TESTS.findall(source)]


def with_old_rust_tests(old: str, new: str) -> str:
    """Each in the place of its namesake, since the check may test the layout too."""
    left = _RUST_TESTS.findall(old)

    def as_it_was(now: re.Match[str]) -> str:
        index = next((at for at, each in enumerate(left) if each[1] == now[2]), None)
        return "" if index is None else f"{left.pop(index)[0]}{now[3]}"

    code = _RUST_TESTS.sub(as_it_was, new)
    return "\n\n".join([code.rstrip(), *(module for module, _, _ in left)]) + "\n"
