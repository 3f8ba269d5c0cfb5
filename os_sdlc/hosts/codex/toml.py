"""TOML as Codex takes it: in its files, and after `-c`."""

import json
import os
import re
import tempfile
import tomllib
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

from os_sdlc.errors import Problem
from os_sdlc.hosts.codex.server import answer_to
from os_sdlc.hosts.json_fields import part
from os_sdlc.model import Json


def read(path: Path) -> Json:
    """The file's tables, or none if it is missing."""
    try:
        return _parsed(path.read_text(encoding="utf-8-sig")) if path.exists() else {}
    except (OSError, ValueError) as error:
        message = f"can't read {path}: {error}"
        raise Problem("bad_settings", message, "mend that file, and run this again") from None


def _parsed(text: str) -> Json:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError:
        if (tables := _parsed_by_codex(text)) is None:
            raise
        return tables


@lru_cache(maxsize=256)
def _parsed_by_codex(text: str) -> Json | None:
    """Codex knows TOML 1.1, in which an inline table may have several lines. Python does not."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        Path(home, "config.toml").write_text(text, encoding="utf-8")
        environment = {**os.environ, "CODEX_HOME": home}
        answer = answer_to("config/read", {"includeLayers": True}, environment)
    layers = part(answer, "result").get("layers") or []
    return next((each["config"] for each in layers if each["name"]["type"] == "user"), None)


def from_option(assignment: str) -> Json:
    """The tables that `-c a.b=VALUE` sets. A value that is not TOML is a string."""
    key, _, text = assignment.partition("=")
    try:
        value: Any = tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        value = text.strip().strip("\"'")
    top, *inner = key.strip().split(".")
    for name in reversed(inner):
        value = {name: value}
    return {top: value}


def as_options(tables: Json, prefix: str = "") -> Iterator[str]:
    """One `-c` for each value: a whole table would replace what an earlier `-c` put in it."""
    for key, value in tables.items():
        # `-c` splits its key at each dot, quoted or not.
        if isinstance(value, dict) and all(re.fullmatch(r"[\w-]+", name) for name in value):
            yield from as_options(value, f"{prefix}{key}.")
        else:
            yield from ("-c", f"{prefix}{key}={_written(value)}")


def _written(value: Any) -> str:
    if isinstance(value, dict):
        pairs = (f"{_written(key)} = {_written(each)}" for key, each in value.items())
        return f"{{{', '.join(pairs)}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(_written, value))}]"
    # JSON's strings are TOML's, but for the delete character.
    return json.dumps(value, ensure_ascii=False, default=str).replace("\x7f", r"\u007f")


def overlaid(lower: Json, upper: Json) -> Json:
    """Tables are merged, and any other value of `upper` wins, as between Codex's layers."""
    result = dict(lower)
    for key, value in upper.items():
        result[key] = overlaid(part(lower, key), value) if isinstance(value, dict) else value
    return result
