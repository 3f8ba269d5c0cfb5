"""Loading a map with the kinds of node and the hosts that there are. This imports PyYAML."""

from collections.abc import Collection
from pathlib import Path

from os_sdlc.hosts import registry
from os_sdlc.mapfile import loading
from os_sdlc.mapfile.nodes import Vocabulary
from os_sdlc.mapfile.template import Template
from os_sdlc.workflow.kinds import KINDS, kind_named


def load(path: str, map_folders: Collection[Path] = ()) -> Template:
    written = [kind for kind in map(kind_named, KINDS) if kind.keys]
    return loading.load(
        path, Vocabulary(written, registry.BUILT_IN, registry.is_known, map_folders)
    )
