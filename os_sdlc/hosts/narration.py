"""Putting what an agent printed into words that are alike on every host."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple, Unpack

from os_sdlc.hosts.records import objects_in
from os_sdlc.model import Json
from os_sdlc.model.replies import Details, EntryKind
from os_sdlc.text import excerpt, one_line

_MOST_REMEMBERED = 50
# The arguments that say most about a call to a tool.
_TELLING = ("file_path", "path", "pattern", "query", "url", "description", "command", "skill")


class Deed(NamedTuple):
    kind: EntryKind
    text: str
    details: Details


def deed(kind: EntryKind, text: str, **details: Unpack[Details]) -> Deed:
    return Deed(kind, text, details)


class Narrator:
    """Reads one log or transcript. This one owns no record, so each line is what the agent said.

    A host that prints JSON Lines overrides `owns` and `narrate`.
    """

    chatters_on_stderr = False  # if so, its stderr is shown only when the step has failed

    def __init__(self) -> None:
        # Keep all state here: it is saved with the reader's position.
        self.memory: dict[str, str] = {}

    def owns(self, record: Json) -> bool:
        """Whether a file that has this record is in the host's format."""
        return False

    def narrate(self, record: Json) -> Iterator[Deed]:
        """What the record tells a person, which is often nothing. The reader trims long texts."""
        return iter(())

    def remember(self, key: str, text: str) -> None:
        self.memory[key] = excerpt(text)
        if len(self.memory) > _MOST_REMEMBERED:  # calls that never ended
            del self.memory[next(iter(self.memory))]

    def error(self, message: str) -> Deed:
        self.remember("error", message)
        return deed(EntryKind.ERROR, message)

    def closing_error(self, message: str) -> Iterator[Deed]:
        """The error that ended a turn, unless it has just been told."""
        if self.memory.pop("error", None) != excerpt(message):
            yield deed(EntryKind.ERROR, message)


def tool_call(name: str, arguments: Any) -> Deed:
    """A tool's name, with what it was used on."""
    if isinstance(arguments, dict):
        telling = [arguments[key] for key in _TELLING if isinstance(arguments.get(key), str)]
        arguments = " ".join(telling) or (arguments and json.dumps(arguments, ensure_ascii=False))
    return deed(EntryKind.TOOL, one_line(f"{name} {arguments or ''}"))


def text_in(content: Any) -> str:
    """The words of a string, or of a list of blocks."""
    if isinstance(content, str):
        return content
    texts = (block.get("text") for block in objects_in(content))
    return "\n".join(text for text in texts if isinstance(text, str))
