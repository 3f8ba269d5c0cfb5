"""Reading a host's JSON, in which any field may be absent or change its type."""

import json
from collections.abc import Iterator
from contextlib import suppress

from os_sdlc.cheap_typing import Any
from os_sdlc.model import Json


def part(value: Any, key: str) -> Json:
    """The object at `key`, or an empty one."""
    found = value.get(key) if isinstance(value, dict) else None
    return found if isinstance(found, dict) else {}


def text_at(value: Json, key: str) -> str:
    found = value.get(key)
    return found if isinstance(found, str) else ""


def json_lines(output: str) -> Iterator[Json]:
    for line in output.split("\n"):
        with suppress(ValueError, RecursionError):
            if isinstance(record := json.loads(line), dict):
                yield record


def total(record: Json, *keys: str) -> int | None:
    """The sum of the counts that the record has."""
    counts = [count for key in keys if isinstance(count := record.get(key), int)]
    return sum(counts) if counts else None
