"""The layers of the person's Codex configuration. In each list, the earlier layer wins."""

from collections.abc import Sequence
from functools import lru_cache, reduce
from pathlib import Path
from typing import NamedTuple

from os_sdlc.errors import Problem
from os_sdlc.hosts.arguments import last_value, take
from os_sdlc.hosts.codex import home, toml
from os_sdlc.hosts.codex.server import answer_to
from os_sdlc.hosts.json_fields import part, text_at
from os_sdlc.hosts.project_files import folders_up_from, version_of
from os_sdlc.model import Json

ARGUMENTS, PROJECT, USER, SYSTEM = "arguments", "project", "user", "system"
_SYSTEM_FOLDER = Path("/etc/codex")


class Layer(NamedTuple):
    kind: str
    settings: Json
    file: Path | None = None
    loaded: bool = True  # Codex passes over a project that it does not trust

    def __str__(self) -> str:
        return str(self.file or f"your {self.kind}")


def combined(layers: Sequence[Layer]) -> Json:
    loaded = (layer.settings for layer in reversed(layers) if layer.loaded)
    return reduce(toml.overlaid, loaded, {})


def persons_layers(directory: Path, arguments: Sequence[str]) -> list[Layer]:
    """All that `codex exec` would read in `directory`, given those arguments."""
    layers = _stored_layers(directory)
    if "--ignore-user-config" in arguments:  # which also holds the trust in projects
        layers = [each._replace(loaded=each.kind not in (USER, PROJECT)) for each in layers]
    if profile := last_value(arguments, "-p", "--profile"):
        # The app server takes no profile.
        file = Path(home(), f"{profile}.config.toml")
        below = next((at for at, each in enumerate(layers) if each.kind == USER), 0)
        layers.insert(below, Layer(USER, toml.read(file), file))
    assignments, _ = take(arguments, "-c", "--config")
    assignments += [f"features.{name}=false" for name in take(arguments, "--disable")[0]]
    given = [Layer(ARGUMENTS, toml.from_option(each)) for each in reversed(assignments)]
    return [*given, *layers]


def layers_in_files(directory: Path | None) -> list[Layer]:
    """What we can tell without Codex: not whether it trusts the project, nor what a server sets."""
    return [
        Layer(kind, toml.read(file), file, loaded=kind != PROJECT)
        for kind, file in _files(directory)
    ]


def _files(directory: Path | None) -> list[tuple[str, Path]]:
    users = Path(home())
    projects = (each / ".codex" for each in (folders_up_from(directory) if directory else []))
    folders = [(PROJECT, each) for each in projects if each.is_dir() and each != users]
    folders += [(USER, users), (SYSTEM, _SYSTEM_FOLDER)]
    return [(kind, folder / "config.toml") for kind, folder in folders]


def _stored_layers(directory: Path) -> list[Layer]:
    users, files = Path(home()), _files(directory)
    # With none of these, Codex trusts no project, and no organization has given it settings.
    if not any(map(Path.exists, (users / "config.toml", users / "auth.json", _SYSTEM_FOLDER))):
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
