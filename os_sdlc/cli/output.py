"""Printing. All text passes through here, so none of it can act on a terminal."""

import json
import sys
from collections.abc import Mapping

from os_sdlc.errors import as_problem
from os_sdlc.text import printable


def _encodable(text: str) -> str:
    encoding = sys.stdout.encoding or "utf-8"
    return printable(text).encode(encoding, "replace").decode(encoding)


def say(text: str) -> None:
    print(_encodable(text), flush=True)


def warn(text: str) -> None:
    print(_encodable(text), file=sys.stderr, flush=True)


def print_json(data: Mapping[str, object]) -> None:
    print(json.dumps(data))


def report(as_json: bool, data: Mapping[str, object], text: str) -> None:
    if as_json:
        print_json(data)
    else:
        say(text)


def report_failure(error: Exception, *, as_json: bool) -> int:
    problem = as_problem(error)
    warn(str(problem) if problem.code == "invalid_map" else f"error: {problem}")
    if as_json:
        print_json({"error": problem.as_json()})
    return 1
