"""A host's JSON settings, written back in the style in which they were found."""

import json
import re
from pathlib import Path
from typing import Any

from os_sdlc.errors import Problem
from os_sdlc.model import Json
from os_sdlc.system import files
from os_sdlc.text import one_line


def _no_repeats(pairs: list[tuple[str, Any]]) -> Json:
    if len(dict(pairs)) < len(pairs):
        raise ValueError("a key is repeated, and one of its values would be lost")
    return dict(pairs)


class SettingsFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self._text = path.read_bytes().decode() if path.exists() else ""
            body = self._text.removeprefix("\ufeff").strip() or "{}"
            self.data: Json = json.loads(body, object_pairs_hook=_no_repeats)
            _check_shape(self.data)
        except (OSError, ValueError) as error:
            message = f"can't read {path}, so it was left untouched: {error}"
            raise Problem("bad_settings", message, "mend that file, and run this again") from None

    def write(self, data: Json) -> None:
        indented = re.search(r'\n([ \t]+)"', self._text)
        text = json.dumps(data, indent=indented[1] if indented else 2, ensure_ascii=False)
        text += "\n" if self._text.endswith("\n") or not self._text else ""
        text = text.replace("\n", "\r\n") if "\r\n" in self._text else text
        mark = "\ufeff" if self._text.startswith("\ufeff") else ""
        files.replace(self.path, (mark + text).encode(errors="backslashreplace"))


def settings_given(value: str, directory: str) -> Json:
    """What an option holds that takes either JSON, or a file's path from `directory`."""
    try:
        is_json = value.lstrip().startswith("{")
        text = value if is_json else Path(directory, value).read_text(encoding="utf-8-sig")
        data: Json = json.loads(text.strip() or "{}")
        _expect(data, dict, "the top level")
    except (OSError, ValueError) as error:
        message = f"can't read {one_line(value, 200)}: {error}"
        raise Problem("bad_settings", message, "mend it, and run this again") from None
    return data


def _check_shape(data: Any) -> None:
    """Check the parts that `setup` edits."""
    _expect(data, dict, "the top level")
    for section in ("hooks", "permissions", "env"):
        _expect(data.get(section, {}), dict, section)
    _expect(data.get("permissions", {}).get("allow", []), list, "permissions.allow")
    for event, groups in data.get("hooks", {}).items():
        _expect(groups, list, f"hooks.{event}")
        for group in groups:
            _expect(group, dict, f"an entry of hooks.{event}")
            _expect(group.get("hooks", []), list, f"a group's hooks in hooks.{event}")


def _expect(value: Any, kind: type, where: str) -> None:
    if not isinstance(value, kind):
        raise ValueError(f"{where} is not {'an object' if kind is dict else 'a list'}")
