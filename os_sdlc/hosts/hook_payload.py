"""A hook's payload. Any field may be missing; one of the wrong type stops us before we act."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any, TypeVar

from os_sdlc.errors import Problem

if TYPE_CHECKING:
    T = TypeVar("T")


def _malformed(why: str) -> Problem:
    return Problem("bad_payload", f"the hook payload {why}", "check the hooks: os-sdlc doctor")


class Payload:
    def __init__(self, fields: Any) -> None:
        if not isinstance(fields, dict):
            raise _malformed("holds something else where a JSON object belongs")
        self.fields: dict[str, Any] = fields

    @classmethod
    def parse(cls, data: bytes) -> Payload:
        try:
            return cls(json.loads(data))
        except (ValueError, RecursionError):
            raise _malformed("is not JSON" if data.strip() else "is empty") from None

    def get(self, key: str, kind: type[T]) -> T | None:
        value = self.fields.get(key)
        if value is None or isinstance(value, kind):
            return value
        raise _malformed(f"has a {type(value).__name__} for {key}")

    def text(self, key: str) -> str:
        return self.get(key, str) or ""

    def part(self, key: str) -> Payload:
        return Payload(self.get(key, dict) or {})

    def parts(self, key: str) -> list[Payload]:
        return [Payload(each) for each in self.get(key, list) or []]
