"""The settings: what the person's file and the project's say, over the defaults."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from os_sdlc.hosts import ANY_AGENT
from os_sdlc.ledger.folders import FOLDER
from os_sdlc.model import DEFAULT_MAP, LandingSettings

_FILE = "config.yaml"
_WHO_PLAYS = ("host", "agent_command", "acp_command")


class Settings(NamedTuple):
    """Each default stands here and nowhere else. Above this, None means "not given"."""

    map: str = DEFAULT_MAP  # a name, or a whole path
    base: str | None = None
    worktree: bool = False
    vars: Mapping[str, str] = {}
    prepare: str | None = None
    worktrees: str | None = None  # a whole path; None for the folder beside the ledger
    jobs: int = 1
    share_directory: bool = False
    host: str | None = None
    agent_command: str | None = None
    acp_command: str | None = None
    fallback: Sequence[str] = ()
    wait_for_limit: bool = False
    max_wait: str = "12h"
    max_cost: float | None = None
    allow: Sequence[str] = ()
    allow_all: bool = False
    host_args: Mapping[str, Sequence[str]] = {}
    landing: LandingSettings = LandingSettings()
    # The file and line of each that is set, by a name such as `jobs` or `vars.check`.
    sources: Mapping[str, str] = {}

    def under(self, flags: Mapping[str, Any]) -> "Settings":
        """With these in place of its own, as the highest source."""
        return self._replace(**{**dict.fromkeys(_replaced_by(flags)), **flags})

    def by_name(self) -> dict[str, object]:
        """Each value, by its name in `sources`."""
        values: dict[str, object] = {}
        for name, value in self._replace(sources={})._asdict().items():
            group = value._asdict() if isinstance(value, LandingSettings) else value
            if isinstance(group, Mapping):
                values |= {f"{name}.{key}": each for key, each in group.items()}
            else:
                values[name] = value
        return values


def project_file(main_checkout: str) -> str:
    return os.path.join(main_checkout, FOLDER, _FILE)


def personal_file() -> str:
    folder = os.environ.get("XDG_CONFIG_HOME", "")
    folder = folder if os.path.isabs(folder) else os.path.expanduser("~/.config")
    return os.path.join(folder, "os-sdlc", _FILE)


def load_settings(main_checkout: str) -> Settings:
    """Read both files afresh. Raise `bad_setting`, with all the mistakes of both."""
    root = os.path.realpath(main_checkout)
    personal, project = personal_file(), project_file(root)
    if not (os.path.lexists(personal) or os.path.lexists(project)):
        return Settings()
    from os_sdlc.settings.reading import Layer, read_layers  # it loads PyYAML

    chosen: Layer = {}
    for layer in read_layers(personal, project, root):
        for name in _replaced_by({name: each.value for name, each in layer.items()}):
            chosen.pop(name, None)
        chosen |= layer
    chosen = {name: each for name, each in chosen.items() if each.value is not None}
    settings = _from_names({name: each.value for name, each in chosen.items()})
    return settings._replace(sources={name: each.source for name, each in chosen.items()})


def _replaced_by(higher: Mapping[str, object]) -> Sequence[str]:
    """Who plays the agents is one choice. `host: acp` makes it, and still needs its command."""
    if all(higher.get(name) is None for name in _WHO_PLAYS):  # `""` only undoes its own key
        return ()
    return ("agent_command",) if higher.get("host") == ANY_AGENT else _WHO_PLAYS


def _from_names(values: Mapping[str, Any]) -> Settings:
    fields: dict[str, Any] = {"landing": {}}
    for name, value in values.items():
        group, dot, key = name.partition(".")
        if dot:
            fields.setdefault(group, {})[key] = value
        else:
            fields[name] = value
    fields["landing"] = LandingSettings(**fields["landing"])
    return Settings(**fields)
