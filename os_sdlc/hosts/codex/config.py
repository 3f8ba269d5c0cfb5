"""The person's Codex configuration: its TOML, and its layers, of which the earlier wins."""

import json
import os
import re
import signal
import subprocess
import tempfile
import threading
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache, reduce
from pathlib import Path
from typing import Any, NamedTuple

from os_sdlc import __version__
from os_sdlc.errors import Problem
from os_sdlc.hosts.codex import home
from os_sdlc.hosts.launch import last_value, restriction_lost, take
from os_sdlc.hosts.records import json_lines, part, text_at
from os_sdlc.hosts.settings import (
    files_under,
    folders_up_from,
    in_main_checkout,
    is_copy,
    overlaid,
    version_of,
)
from os_sdlc.model import Json
from os_sdlc.text import quoted

_TIMEOUT_SECONDS = 20
_GREETING = (
    {
        "id": 1,
        "method": "initialize",
        "params": {"clientInfo": {"name": "os-sdlc", "version": __version__}},
    },
    {"method": "initialized"},
)

ARGUMENTS, PROJECT, USER, SYSTEM = "arguments", "project", "user", "system"
PROFILE_SUFFIX = ".config.toml"
_SYSTEM_FOLDER = Path("/etc/codex")


def answer_to(method: str, params: Json, environment: Mapping[str, str] | None = None) -> Json:
    """The answer, which has a `result` or an `error`. It is empty if Codex gives none."""
    requests = (*_GREETING, {"id": 2, "method": method, "params": params})
    with (
        suppress(OSError),
        subprocess.Popen(
            ["codex", "app-server"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            encoding="utf-8",
            errors="replace",
            env=environment,
            start_new_session=True,
        ) as server,
    ):
        assert server.stdin and server.stdout
        # The whole group: a wrapper's child would keep the pipe open.
        timeout = threading.Timer(_TIMEOUT_SECONDS, os.killpg, (server.pid, signal.SIGKILL))
        timeout.daemon = True
        timeout.start()
        try:
            # It stops answering once its input closes, so that stays open until the answer.
            print(*map(json.dumps, requests), sep="\n", file=server.stdin, flush=True)
            messages = (message for line in server.stdout for message in json_lines(line))
            answer = next((each for each in messages if each.get("id") == 2), {})
            server.communicate()
            return answer
        finally:
            timeout.cancel()
    return {}


def read_toml(path: Path) -> Json:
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


def as_toml(tables: Json) -> str:
    return "".join(f"{_written(key)} = {_written(value)}\n" for key, value in tables.items())


def _written(value: Any) -> str:
    if isinstance(value, dict):
        pairs = (f"{_written(key)} = {_written(each)}" for key, each in value.items())
        return f"{{{', '.join(pairs)}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(_written, value))}]"
    # JSON's strings are TOML's, but for the delete character.
    return json.dumps(value, ensure_ascii=False, default=str).replace("\x7f", r"\u007f")


class Layer(NamedTuple):
    kind: str
    settings: Json
    file: Path | None = None
    loaded: bool = True  # Codex passes over a project that it does not trust

    def __str__(self) -> str:
        return str(self.file or f"your {self.kind}")


def combined(layers: Sequence[Layer]) -> Json:
    loaded = (layer.settings for layer in reversed(layers) if layer.loaded)
    return reduce(overlaid, loaded, {})


def persons_layers(directory: Path, arguments: Sequence[str]) -> list[Layer]:
    """All that `codex exec` would read in `directory`, given those arguments."""
    layers = _stored_layers(directory)
    if "--ignore-user-config" in arguments:  # which also holds the trust in projects
        layers = [each._replace(loaded=each.kind not in (USER, PROJECT)) for each in layers]
    if profile := last_value(arguments, "-p", "--profile"):
        # The app server takes no profile.
        file = Path(home(), profile + PROFILE_SUFFIX)
        below = next((at for at, each in enumerate(layers) if each.kind == USER), 0)
        layers.insert(below, Layer(USER, read_toml(file), file))
    assignments, _ = take(arguments, "-c", "--config")
    assignments += [f"features.{name}=false" for name in take(arguments, "--disable")[0]]
    given = [Layer(ARGUMENTS, from_option(each)) for each in reversed(assignments)]
    return [*given, *layers]


def layers_in_files(directory: Path | None) -> list[Layer]:
    """What we can tell without Codex: not whether it trusts the project, nor what a server sets."""
    return [
        Layer(kind, read_toml(file), file, loaded=kind != PROJECT)
        for kind, file in _files(directory)
    ]


def _files(directory: Path | None) -> list[tuple[str, Path]]:
    users = Path(home())
    projects = (each / ".codex" for each in (folders_up_from(directory) if directory else []))
    folders = [(PROJECT, each) for each in projects if each.is_dir() and each != users]
    folders += [(USER, users), (SYSTEM, _SYSTEM_FOLDER)]
    return [(kind, folder / "config.toml") for kind, folder in folders]


def allowed_profiles() -> Json | None:
    """The permission profiles that the person's organization allows; None if it allows all."""
    if not _is_set_up():
        return None
    requirements = _requirements(version_of([_SYSTEM_FOLDER / "requirements.toml"]))
    allowed = requirements.get("allowedPermissionProfiles")
    return allowed if isinstance(allowed, dict) else None


@lru_cache(maxsize=1)
def _requirements(version: object) -> Json:
    return part(part(answer_to("configRequirements/read", {}), "result"), "requirements")


def _is_set_up() -> bool:
    """If not, Codex trusts no project, and no organization has given it settings."""
    users = Path(home())
    return any(map(Path.exists, (users / "config.toml", users / "auth.json", _SYSTEM_FOLDER)))


def _stored_layers(directory: Path) -> list[Layer]:
    files = _files(directory)
    if not _is_set_up():
        return layers_in_files(directory)
    # Worktrees with no `.codex` of their own share one answer.
    project = next((file.parent.parent for kind, file in files if kind == PROJECT), None)
    answer = _asked(project, version_of(file for _, file in files))
    if "failed to read" in (error := text_at(part(answer, "error"), "message")):
        raise Problem("bad_settings", f"Codex {error}", "mend that file, and run this again")
    layers = part(answer, "result").get("layers")
    return list(map(_layer, layers)) if layers else layers_in_files(directory)


@lru_cache(maxsize=1024)
def _asked(project: Path | None, version: object) -> Json:
    return answer_to("config/read", {"includeLayers": True, "cwd": project and str(project)})


def _layer(reported: Json) -> Layer:
    source = part(reported, "name")
    folder, file = text_at(source, "dotCodexFolder"), text_at(source, "file")
    path = Path(folder, "config.toml") if folder else Path(file) if file else None
    kind = text_at(source, "type")
    return Layer(kind, part(reported, "config"), path, not reported.get("disabledReason"))


def hidden_layers(directory: Path, arguments: Sequence[str]) -> list[Layer]:
    """The main checkout's layers. Those that the worktree has a copy of come with no settings."""
    main = in_main_checkout(directory)
    if main == directory.resolve():
        return []
    hidden = []
    for layer in persons_layers(main, arguments):
        if layer.kind == PROJECT and layer.file:
            copy = Path(os.path.normpath(directory / os.path.relpath(layer.file, main)))
            if layer.loaded and "--ignore-rules" not in arguments:
                _require_rules(layer.file.parent / "rules", copy.parent / "rules")
            hidden.append(layer._replace(settings={}) if is_copy(copy, layer.file) else layer)
    return hidden


def _require_rules(main: Path, here: Path) -> None:
    """No option gives Codex a rules file, so one that forbids something must be in the worktree."""
    for file in files_under(main, ".rules"):
        copy = here / file.relative_to(main)
        restricts = re.search(rb"""["'](forbidden|prompt)["']""", file.read_bytes())
        if restricts and not is_copy(copy, file):
            message = f"Codex would not see the rules in {file} from {here.parent.parent}"
            source, folder = quoted(str(file)), quoted(str(copy.parent))
            raise restriction_lost(message, f"mkdir -p {folder} && cp {source} {folder}")
