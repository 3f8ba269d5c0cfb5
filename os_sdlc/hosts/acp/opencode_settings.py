"""OpenCode's settings that a worktree lacks. Its launcher lays them over the worktree's own."""

import json
import os
import re
from collections.abc import Iterator
from functools import reduce
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from os_sdlc.hosts.acp import settings_files as files
from os_sdlc.hosts.launch import Launch
from os_sdlc.hosts.records import json_lines, part
from os_sdlc.hosts.settings import files_under, folders_up_from, in_main_checkout, overlaid
from os_sdlc.model import Json

_NAMES = ("opencode.json", "opencode.jsonc")
_STRICTNESS = {"allow": 0, "ask": 1, "deny": 2}


class _Rule(NamedTuple):
    tool: str
    pattern: str
    strictness: int


def hidden_file(launch: Launch) -> str:
    """The path of a file of the main checkout's settings; empty if the directory has the same."""
    here = Path(launch.directory).resolve()
    if (main := in_main_checkout(here)) == here or not main.is_dir():
        return ""
    seen, hidden = _of_project(here), _of_project(main)
    plug_ins = [file.as_uri() for file in _plug_ins_lacking(here, main)]
    if not plug_ins and (not hidden or _as_if_in(main, here, seen) == json.dumps(hidden)):
        return ""
    _require_order(hidden, overlaid(seen, hidden), here, main)
    if plug_ins:
        hidden["plugin"] = files.gathered([hidden], "plugin") + plug_ins
    for section in ("provider", "mcp"):
        if section in hidden:
            hidden[section] = _by_reference(launch, hidden[section])
    return str(files.write_privately(launch, "opencode.json", json.dumps(hidden)))


def agents_of(launch: Launch) -> set[str]:
    """The names of those that the person has defined, in the project or for themselves."""
    here, variables = Path(launch.directory).resolve(), os.environ
    yours = Path(variables.get("XDG_CONFIG_HOME") or Path.home() / ".config", "opencode")
    layers = [_of_project(here), _of_project(in_main_checkout(here))]
    added = map(Path, filter(None, [variables.get("OPENCODE_CONFIG_DIR")]))
    for folder in (yours, Path.home() / ".opencode", *added):
        layers += [*(_read(folder / name) for name in _NAMES), *_agents_in(folder)]
    if file := variables.get("OPENCODE_CONFIG"):
        layers.append(_read(Path(file)))
    layers += json_lines(variables.get("OPENCODE_CONFIG_CONTENT", "").replace("\n", " "))
    return {name for layer in layers for key in ("agent", "mode") for name in part(layer, key)}


def _as_if_in(main: Path, here: Path, settings: Json) -> str:
    return json.dumps(settings).replace(str(here), str(main))


def _of_project(directory: Path) -> Json:
    """In the host's own order."""
    folders = folders_up_from(directory)
    layers = [_read(folder / name) for folder in reversed(folders) for name in _NAMES]
    for folder in (each / ".opencode" for each in folders):
        layers += [*(_read(folder / name) for name in _NAMES), *_agents_in(folder)]
    settings = reduce(overlaid, layers)
    settings.pop("$schema", None)  # the host adds it to whatever it reads
    return settings


def _read(path: Path) -> Json:
    """With its relative paths made absolute, since it is to be read elsewhere."""
    folder = json.dumps(str(path.parent))[1:-1]
    text = re.sub(r"\{file:(?![/~])", lambda _: f"{{file:{folder}/", json.dumps(files.read(path)))
    settings: Json = json.loads(text)
    if plug_ins := files.gathered([settings], "plugin"):
        settings["plugin"] = [_plug_in_from(path.parent, each) for each in plug_ins]
    return settings


def _plug_in_from(folder: Path, named: Any) -> Any:
    if isinstance(named, list) and named:  # with options
        return [_plug_in_from(folder, named[0]), *named[1:]]
    return (folder / named).as_uri() if str(named).startswith(".") else named


def _agents_in(folder: Path) -> Iterator[Json]:
    for subfolder in ("agent", "agents", "mode", "modes"):
        for file in files_under(folder / subfolder, ".md"):
            text = files.text_of(file)
            found = re.fullmatch(r"(?s)---\s*?\n(.*?)(?<=\n)---(.*)", text)
            head, prompt = found.groups() if found else ("", text)
            # The host takes a colon in a plain value, which YAML does not.
            head = re.sub(r"(?m)^(description:) *(?=[^\s\"'|>])", r"\1 |-\n  ", head)
            try:
                agent = json.loads(json.dumps({**(yaml.safe_load(head) or {})}, default=str))
            except (yaml.YAMLError, TypeError) as error:
                raise files.unreadable(file, error) from None
            name = agent.get("name") or str(file.relative_to(folder / subfolder).with_suffix(""))
            yield {subfolder.removesuffix("s"): {str(name): agent | {"prompt": prompt.strip()}}}


def _plug_ins_lacking(here: Path, main: Path) -> Iterator[Path]:
    """A plug-in may refuse tool calls."""
    for ours, theirs in zip(folders_up_from(here), folders_up_from(main), strict=False):
        for subfolder in ("plugin", "plugins"):
            for file in sorted(theirs.glob(f".opencode/{subfolder}/*.[jt]s")):
                if files.text_of(ours / file.relative_to(theirs)) != files.text_of(file):
                    yield file


def _by_reference(launch: Launch, value: Any) -> Any:
    """The settings go in a variable, which any command can print, and these may hold keys."""
    if isinstance(value, dict):
        return {key: _by_reference(launch, each) for key, each in value.items()}
    if isinstance(value, list):
        return [_by_reference(launch, each) for each in value]
    if isinstance(value, str) and value and not re.search(r"\{(env|file):", value):
        return f"{{file:{files.write_privately(launch, 'value', value)}}}"
    return value


def _require_order(hidden: Json, together: Json, here: Path, main: Path) -> None:
    """The last matching rule wins, and a rule that the worktree has too keeps its place there."""
    agents = part(together, "agent")
    pairs = [(each, agents[name]) for name, each in part(hidden, "agent").items()]
    for owner, merged in [(hidden, together), *pairs]:
        meant, rules = _rules_of(owner), _rules_of(merged)
        for place, rule in enumerate(meant):
            later = rules[rules.index(rule) + 1 :]
            if any(_loosens(each, rule) for each in later if each not in meant[place:]):
                raise files.lacked(f"a rule for {rule.tool}", main / "opencode.json", here)


def _rules_of(owner: Any) -> list[_Rule]:
    given = owner.get("permission", {}) if isinstance(owner, dict) else {}
    return [
        _Rule(tool, pattern, _STRICTNESS.get(str(action), 0))
        for tool, rules in (given if isinstance(given, dict) else {"*": given}).items()
        for pattern, action in (rules if isinstance(rules, dict) else {"*": rules}).items()
    ]


def _loosens(later: _Rule, rule: _Rule) -> bool:
    overlap = _may_overlap(later.tool, rule.tool) and _may_overlap(later.pattern, rule.pattern)
    return overlap and later.strictness < rule.strictness


def _may_overlap(*patterns: str) -> bool:
    one, other = (re.split(r" ?[*?]", each)[0] for each in patterns)
    return one.startswith(other) or other.startswith(one)
