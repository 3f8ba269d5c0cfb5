"""A host's files in a project: finding them, and putting our part into its JSON settings.

A settings file is written back in the style in which it was found.
"""

import json
import os
import re
import shutil
from collections.abc import Collection, Iterable
from copy import deepcopy
from pathlib import Path
from typing import Any

from os_sdlc.errors import Problem
from os_sdlc.hosts.records import part
from os_sdlc.ledger.location import locate, workplace
from os_sdlc.model import Json
from os_sdlc.text import one_line

_KINDS_OF_RULE = ("allow", "ask")  # those that `setup` adds to


def folders_up_from(directory: Path) -> list[Path]:
    """`directory` and its parents, as far as the top of its checkout."""
    top = Path(workplace(str(directory)))
    directory = directory.resolve()
    return [each for each in (directory, *directory.parents) if each.is_relative_to(top)]


def in_main_checkout(directory: Path) -> Path:
    """The same folder in the main checkout, which alone has the person's uncommitted files."""
    inside = directory.resolve().relative_to(workplace(str(directory)))
    return Path(locate(None, str(directory)).root, inside)


def files_under(folder: Path, suffix: str) -> list[Path]:
    """At any depth, and through links: people keep their agents with their dotfiles."""
    found: list[Path] = []
    visited = set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        if (real := os.path.realpath(parent)) in visited:
            folders.clear()
            continue
        visited.add(real)
        folders.sort()
        found += (Path(parent, name) for name in sorted(names) if name.endswith(suffix))
    return [path for path in found if path.is_file() and os.access(path, os.R_OK)]


def is_copy(copy: Path, file: Path) -> bool:
    return copy.is_file() and file.is_file() and copy.read_bytes() == file.read_bytes()


def overlaid(lower: Json, upper: Json) -> Json:
    """Objects are merged, and any other value of `upper` wins. A key keeps its place."""
    result = dict(lower)
    for key, value in upper.items():
        result[key] = overlaid(part(lower, key), value) if isinstance(value, dict) else value
    return result


def version_of(files: Iterable[Path]) -> object:
    """A key for a cache, which changes when one of the files does."""
    return tuple((file, file.is_file() and file.stat().st_mtime_ns) for file in files)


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
        replace_file(self.path, (mark + text).encode(errors="backslashreplace"))


def is_json(value: str) -> bool:
    """For the value of an option that takes either JSON or a file's path."""
    return value.lstrip().startswith("{")


def settings_given(value: str, directory: str) -> Json:
    """What such an option holds. A path begins at `directory`."""
    try:
        text = value if is_json(value) else Path(directory, value).read_text(encoding="utf-8-sig")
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
    for kind in _KINDS_OF_RULE:
        _expect(data.get("permissions", {}).get(kind, []), list, f"permissions.{kind}")
    for event, groups in data.get("hooks", {}).items():
        _expect(groups, list, f"hooks.{event}")
        for group in groups:
            _expect(group, dict, f"an entry of hooks.{event}")
            _expect(group.get("hooks", []), list, f"a group's hooks in hooks.{event}")


def _expect(value: Any, kind: type, where: str) -> None:
    if not isinstance(value, kind):
        raise ValueError(f"{where} is not {'an object' if kind is dict else 'a list'}")


def is_our_hook(hook: Any) -> bool:
    command = hook.get("command") if isinstance(hook, dict) else None
    program = r"('[^']*/os-sdlc'|(\S*/)?os-sdlc|('[^']*'|\S+) -m os_sdlc)"
    return isinstance(command, str) and bool(re.fullmatch(rf"{program} hook [\w-]+", command))


def our_groups(groups: list[Json]) -> list[Json]:
    return [group for group in groups if any(map(is_our_hook, group.get("hooks", [])))]


def _without_our_hooks(groups: list[Json]) -> list[Json]:
    kept = []
    for group in groups:
        others = [hook for hook in group.get("hooks", []) if not is_our_hook(hook)]
        if not our_groups([group]):
            kept.append(group)
        elif others:
            kept.append({**group, "hooks": others})
    return kept


def with_ours(settings: Json, ours: Json) -> Json:
    result = deepcopy(settings)
    hooks = result.setdefault("hooks", {})
    for event, wanted in ours["hooks"].items():
        # A correct hook is not moved: a host may remember its trust in a hook by its position.
        if our_groups(hooks.get(event, [])) != wanted:
            hooks[event] = _without_our_hooks(hooks.get(event, [])) + wanted
    for kind in _KINDS_OF_RULE:
        for rule in _rules(ours, kind):
            if rule not in result.setdefault("permissions", {}).setdefault(kind, []):
                result["permissions"][kind].append(rule)
    for name, value in ours.get("env", {}).items():
        result.setdefault("env", {}).setdefault(name, value)
    return result


def already_there(settings: Json, ours: Json) -> list[str]:
    """The person's empty sections, and their rules that equal ours. `without_ours` keeps both."""
    sections = {**settings, **settings.get("hooks", {}), **settings.get("permissions", {})}
    empty = [name for name, value in sections.items() if value in ({}, [])]
    wanted = ((kind, rule) for kind in _KINDS_OF_RULE for rule in _rules(ours, kind))
    return empty + [rule for kind, rule in wanted if rule in _rules(settings, kind)]


def without_ours(settings: Json, ours: Json, keep: Collection[str]) -> Json:
    def put(section: Json, name: str, remaining: Collection[Any]) -> None:
        if name in section and section[name] != remaining:
            section[name] = remaining
            if not remaining and name not in keep:
                del section[name]

    result = dict(settings)
    hooks, permissions = dict(settings.get("hooks", {})), dict(settings.get("permissions", {}))
    for event in list(hooks):
        put(hooks, event, _without_our_hooks(hooks[event]))
    put(result, "hooks", hooks)
    for kind in _KINDS_OF_RULE:
        added = [rule for rule in _rules(ours, kind) if rule not in keep]
        put(permissions, kind, [rule for rule in _rules(settings, kind) if rule not in added])
    put(result, "permissions", permissions)
    variables = settings.get("env", {}).items()
    put(result, "env", dict(each for each in variables if each not in ours.get("env", {}).items()))
    return result


def _rules(settings: Json, kind: str) -> list[Any]:
    return list(settings.get("permissions", {}).get(kind, []))


def replace_file(path: Path, data: bytes) -> None:
    """Write all of `data` or none. A symlink stays a symlink, and the file keeps its mode."""
    target = Path(os.path.realpath(path))
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{target.name}.{os.getpid()}")
    try:
        with draft.open("wb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
