"""Reading the two files of settings. Every mistake in either is reported at once."""

import os
import re
import shlex
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import NamedTuple

from os_sdlc.errors import Problem, WrongUsage, nearest
from os_sdlc.hosts import registry
from os_sdlc.hosts.permissions import rules_in
from os_sdlc.mapfile import document
from os_sdlc.mapfile.document import InvalidMap, Mistakes
from os_sdlc.mapfile.fields import Fields
from os_sdlc.model import HISTORIES, MOST_JOBS
from os_sdlc.system.checkouts import is_within
from os_sdlc.system.inputs import length_of, read_bytes
from os_sdlc.text import one_line

# These widen what runs as the person, so a repository that they clone must not set them.
_PERSONAL = ("allow", "allow_all", "agent_command", "acp_command", "host_args", "fallback")
_GROUPS = ("vars", "host_args", "landing")


class Written(NamedTuple):
    value: object  # None, for `""`, takes back what a lower source has set
    source: str


Layer = dict[str, Written]  # by a name such as `jobs` or `vars.check`
Reader = Callable[[Fields, str], object]


class _Mistakes(Mistakes):
    subject, code = "file", "bad_setting"


def read_layers(personal: str, project: str, root: str) -> list[Layer]:
    """Lowest first: the person's, the project's, and the person's for the project at `root`."""
    everything = _Mistakes(project)
    yours, for_this_one, projects = Layer(), Layer(), Layer()
    try:
        top = _top_of(personal)
        yours, for_this_one = _layer(top, root, "projects"), _layer_for(top, root)
        top.mistakes.raise_any()
    except InvalidMap as invalid:
        everything.include(invalid)
    try:
        top = _top_of(project)
        _refuse_personal(top, personal)
        projects = _layer(top, root)
        top.mistakes.raise_any()
    except InvalidMap as invalid:
        everything.include(invalid)
    everything.raise_any()
    return [yours, projects, for_this_one]


def _top_of(path: str) -> Fields:
    mistakes = _Mistakes(path)
    try:
        data = read_bytes(path, document.MAX_BYTES, "settings") if os.path.lexists(path) else b""
    except Problem as problem:
        mistakes.stop(1, problem.message, "mend or remove it")
    return Fields(document.parse(data, mistakes), "the settings", mistakes)


def _refuse_personal(top: Fields, personal: str) -> None:
    for key in [key for key in top.entries if key in (*_PERSONAL, "projects")]:
        why = "widens what runs as you, so it " if key in _PERSONAL else ""
        top.report(key, f"'{key}' {why}can't be in the project's file", f"move it to {personal}")
        del top.entries[key]


def _layer_for(top: Fields, root: str) -> Layer:
    """The other projects' settings are checked too."""
    projects, found = top.mapping("projects", "projects"), dict[str, Layer]()
    for written in projects.entries:
        path = os.path.expanduser(written)
        if not os.path.isabs(path):
            message = f"the project '{one_line(written, 60)}' is not a whole path"
            projects.report(written, message, "write its main checkout's path, from / or ~")
        elif (path := os.path.realpath(path)) in found:
            projects.report(written, f"the project {path} is here twice", "join the two")
        found[path] = _layer(projects.mapping(written, f"the settings for {written}"), path)
    return found.get(root, {})


def _layer(fields: Fields, root: str, *other_keys: str) -> Layer:
    readers: dict[str, Reader] = {
        "map": partial(_map, root),
        "base": Fields.word,
        "worktree": Fields.flag,
        "prepare": Fields.word,
        "worktrees": partial(_worktrees, root),
        "jobs": _jobs,
        "share_directory": Fields.flag,
        "host": _host,
        "agent_command": Fields.word,
        "acp_command": Fields.word,
        "fallback": _hosts,
        "wait_for_limit": Fields.flag,
        "max_wait": _period,
        "max_cost": Fields.dollars,
        "allow": _commands,
        "allow_all": Fields.flag,
    }
    of_landing: dict[str, Reader] = {
        "history": partial(Fields.choice, choices=HISTORIES),
        "batch": Fields.count,
        "reruns": partial(Fields.count, least=0),
        "keep": _inner_paths,
        "protect": _patterns,
        "hold": _kinds_of_concern,
        "push": _remote,
    }
    vars, host_args, landing = (fields.mapping(key, key) for key in _GROUPS)
    fields.allow([*readers, *_GROUPS, *other_keys])
    landing.allow(of_landing)
    vars.refuse_cut_values()
    layer = {
        **dict(_read(fields, readers)),
        **dict(_read(vars, dict.fromkeys(vars.entries, Fields.word), "vars.")),
        **dict(_read(host_args, dict.fromkeys(host_args.entries, _arguments), "host_args.")),
        **dict(_read(landing, of_landing, "landing.")),
    }
    given = {name for name, each in layer.items() if each.value}
    for other in given & {"host", "acp_command"} if "agent_command" in given else ():
        message = f"agent_command plays every agent, so it can't go with {other}"
        fields.report("agent_command", message, "remove one of them")
    return layer


def _read(
    fields: Fields, readers: Mapping[str, Reader], prefix: str = ""
) -> Iterator[tuple[str, Written]]:
    for key, written in fields.entries.items():
        if key in readers and written.data is not None:
            source = f"{fields.mistakes.path}:{fields.line_of(key)}"
            value = None if written.data == "" else readers[key](fields, key)
            yield prefix + key, Written(value, source)


def _whole_path(root: str, written: str) -> str:
    return os.path.normpath(os.path.join(root, os.path.expanduser(written)))


def _map(root: str, fields: Fields, key: str) -> str | None:
    word = fields.word(key)
    is_a_path = word and ("/" in word or word.endswith((".yaml", ".yml", ".json")))
    return _whole_path(root, word) if word and is_a_path else word


def _worktrees(root: str, fields: Fields, key: str) -> str | None:
    if not (word := fields.word(key)):
        return None
    folder = os.path.realpath(_whole_path(root, word))
    if folder == root or is_within(folder, os.path.join(root, ".git")):
        trouble = "is the checkout itself, or in its git folder"
    elif os.path.isfile(folder):
        trouble = "is a file"
    elif "$" in word or not word.isprintable():
        trouble = "holds a $ or a line break; only ~ is expanded"
    else:
        return folder
    remedy = f"name a folder for them, such as ../{os.path.basename(root)}-work"
    fields.report(key, f"worktrees is '{one_line(word, 60)}', which {trouble}", remedy)
    return None


def _jobs(fields: Fields, key: str) -> int | None:
    if (jobs := fields.count(key)) and jobs > MOST_JOBS:
        fields.report(key, f"jobs is over the limit of {MOST_JOBS}", "write a smaller number")
    return jobs


def _host(fields: Fields, key: str) -> str | None:
    if name := fields.word(key):
        _require_host(fields, key, name)
    return name


def _hosts(fields: Fields, key: str) -> tuple[str, ...]:
    names = tuple(dict.fromkeys(name.strip() for _, name in fields.items(key)))
    for name in names:
        _require_host(fields, key, name)
    return names


def _require_host(fields: Fields, key: str, name: str) -> None:
    if not registry.is_known(name):
        unknown = registry.unknown(name)
        fields.report(key, unknown.message, unknown.remedy)


def _remote(fields: Fields, key: str) -> str | None:
    word = fields.word(key) or ""
    if word.lower() in ("none", "false", "no", "off"):
        return None
    if word.lower() in ("true", "yes", "on") or not re.fullmatch(r"(\w[^\s:]*)?", word):
        message = f"push is '{one_line(word, 60)}', which is not the name of a remote"
        fields.report(key, message, "write `push: origin`, or another name that `git remote` lists")
    return word or None


def _period(fields: Fields, key: str) -> str | None:
    if word := fields.word(key):
        try:
            length_of(word, key)
        except WrongUsage:
            fields.report(key, f"{key} is '{word}', not a length of time", "write 12h, 30m or 2d")
    return word


def _commands(fields: Fields, key: str) -> tuple[str, ...]:
    commands = list(fields.items(key))
    for line, command in commands:
        try:
            rules_in([command])
        except WrongUsage:
            message = f"`{one_line(command, 60)}` is not one plain command, and then perhaps ` *`"
            fields.mistakes.add(line, message, "list each command by itself, or use a script")
    return tuple(command for _, command in commands)


def _arguments(fields: Fields, host: str) -> tuple[str, ...]:
    """A list of words, or one text that is split as a shell would split it."""
    _require_host(fields, host, host)
    if not isinstance(text := fields.entries[host].data, str):
        return tuple(word for _, word in fields.items(host))
    try:
        return tuple(shlex.split(text))
    except ValueError as error:
        fields.report(host, f"the arguments for {host} can't be split: {error}", "write a list")
        return ()


def _paths(fields: Fields, key: str) -> Iterator[tuple[int, str]]:
    """Several in one text would be read as a single path, which matches nothing."""
    if isinstance(text := fields.entries[key].data, str) and re.search(r"[\s,]", text.strip()):
        fields.report(key, f"'{key}' must be a list of paths", f"write `{key}: [one, another]`")
    return fields.items(key)


def _inner_paths(fields: Fields, key: str) -> tuple[str, ...]:
    paths = []
    for line, written in _paths(fields, key):
        paths.append(path := os.path.normpath(written.strip()))
        if path.partition("/")[0] in ("", ".", "..", "~", ".git"):
            message = f"'{one_line(written, 60)}' is not a path inside the checkout"
            fields.mistakes.add(line, message, "write it from the top, as in target or web/dist")
    return tuple(dict.fromkeys(paths))


def _patterns(fields: Fields, key: str) -> tuple[str, ...]:
    from pathspec import GitIgnoreSpec

    patterns = []
    for line, written in _paths(fields, key):
        # Git would match nothing with ./ in front, and that would protect nothing.
        patterns.append(pattern := re.sub(r"^\./", "/", written.strip()))
        try:
            is_a_pattern = GitIgnoreSpec.from_lines([pattern]).patterns[0].include is not None
        except (ValueError, IndexError):
            is_a_pattern = False
        if not is_a_pattern or "\\" in pattern.replace("\\ ", ""):
            message = f"'{one_line(written, 60)}' is not a pattern of paths"
            fields.mistakes.add(line, message, "write it as in a .gitignore, such as migrations/")
    return tuple(patterns)


def _kinds_of_concern(fields: Fields, key: str) -> tuple[str, ...]:
    from os_sdlc.concerns import KINDS

    kinds = []
    for line, written in fields.items(key):
        kinds.append(kind := written.strip().lower().replace("-", "_"))
        if kind not in KINDS:
            meant = nearest(kind, list(KINDS))
            remedy = f"write {meant}" if meant else f"choose from {', '.join(KINDS)}"
            fields.mistakes.add(line, f"'{one_line(written, 60)}' is no kind of concern", remedy)
    return tuple(dict.fromkeys(kinds))
