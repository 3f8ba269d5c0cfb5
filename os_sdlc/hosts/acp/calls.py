"""An agent's tool calls. Each is told in pieces, and each agent puts the facts elsewhere."""

import re
import shlex
from collections.abc import Iterator
from typing import Any, NamedTuple

from os_sdlc.hosts.acp.profile import Profile
from os_sdlc.hosts.json_fields import part, text_at
from os_sdlc.model import Json

EXECUTE = "execute"
READING = ("read", "search")
EDITING = ("edit", "delete", "move")
_NAMES_A_PATH = re.compile(
    r"((file|move|absolute|dir|old|new|target)_?)?paths?|filename|destination", re.I
)
_NAMES_A_FOLDER = ("dir_path", "directory", "workdir", "cwd")


class Call(NamedTuple):
    kind: str = ""
    title: str = ""
    command: str = ""
    paths: tuple[str, ...] = ()
    folder: str = ""  # in which a command is to run

    def updated(self, news: "Call") -> "Call":
        return Call._make(new or old for new, old in zip(news, self, strict=True))

    def in_words(self) -> str:
        if self.command:
            return self.command
        if self.paths and self.kind in EDITING:
            return self.paths[0]
        return f"{self.kind} {self.paths[0]}" if self.paths else self.title or "(unnamed)"


def call_in(told: Json, profile: Profile) -> Call:
    kind, title, given = text_at(told, "kind"), text_at(told, "title"), told.get("rawInput")
    command = part(told, "rawInput").get("command")
    if isinstance(command, list):
        command = shlex.join(map(str, command))
    if kind == EXECUTE and profile.title_is_the_command:
        command = title
    paths = dict.fromkeys(_paths_in([told.get("locations"), told.get("content"), given]))
    folder = next(filter(None, (text_at(part(told, "rawInput"), e) for e in _NAMES_A_FOLDER)), "")
    return Call(kind, title, command if isinstance(command, str) else "", tuple(paths), folder)


def _paths_in(value: Any, depth: int = 6) -> Iterator[str]:
    """A patch may touch and rename more files than its call's `locations` show."""
    if isinstance(value, list) and depth:
        for each in value:
            yield from _paths_in(each, depth - 1)
    elif isinstance(value, dict) and depth:
        for key, each in value.items():
            if _NAMES_A_PATH.fullmatch(key):
                named = each if isinstance(each, list) else [each]
                yield from (path for path in named if isinstance(path, str) and path)
            yield from _paths_in(each, depth - 1)


def output_in(told: Json) -> str:
    raw, blocks = part(told, "rawOutput"), told.get("content")
    texts = (text_at(part(each, "content"), "text") for each in _listed(blocks))
    text = text_at(raw, "output") if "output" in raw else "\n".join(filter(None, texts))
    lines = (text or text_at(raw, "message")).strip("\n").split("\n")
    return "\n".join(line.rstrip() for line in lines)  # one that ran in a terminal is padded


def exit_status_in(told: Json) -> int | None:
    raw = part(told, "rawOutput")
    for each in (raw, part(raw, "metadata"), *_listed(raw.get("contents"))):
        for status in (each.get("exitCode"), each.get("exit")):
            if isinstance(status, int):
                return status
    return None


def _listed(value: Any) -> list[Json]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []
