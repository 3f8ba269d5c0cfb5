"""Commands for writing maps."""

import shutil
from pathlib import Path

import click

from os_sdlc.cli import completion
from os_sdlc.cli.declaring import command, map_folders
from os_sdlc.cli.opening import opened
from os_sdlc.cli.output import report
from os_sdlc.errors import Problem
from os_sdlc.mapfile import library
from os_sdlc.mapfile.findings import instead_of


@command("init", "init --map bugfix")
@click.option(
    "--map",
    "name",
    default=library.DEFAULT,
    metavar="M",
    show_default=True,
    shell_complete=completion.map_names,
    help="The bundled map to copy.",
)
def init(name: str, db: str | None, as_json: bool) -> None:
    """Copy a bundled map into .os-sdlc/maps, to edit and commit."""
    bundled = library.named_maps([])
    if name not in bundled:
        raise Problem(
            "unknown_map", f"no bundled map is named '{name}'", f"use {instead_of(name, bundled)}"
        )
    folder = map_folders()[0]
    with opened(db, create=True):
        path = library.named_maps([folder])[name]
    if created := path == bundled[name]:
        folder.mkdir(parents=True, exist_ok=True)
        path = Path(shutil.copyfile(path, folder / path.name))
    what = f"Wrote {path}." if created else f"{path} exists already, and was left as it is."
    text = f"{what}\nEdit it, and check it with: os-sdlc validate {name}"
    report(as_json, {"map": name, "path": str(path), "created": created}, text)


@command("validate feature", "validate workflows/release.yaml", ledger=False)
@click.argument("name", metavar="MAP", shell_complete=completion.map_names)
def validate(name: str, as_json: bool) -> None:
    """Check a map, and report every problem at once."""
    from os_sdlc.mapfile.loading import load

    path = library.find(name, map_folders())
    map, variables = load(path)
    nodes = [node._asdict() for node in map.nodes.values()]
    data = {"valid": True, "path": path, **map._asdict(), "vars": variables, "nodes": nodes}
    count = f"{len(map.stops)} node{'s' if len(map.stops) > 1 else ''}"
    report(as_json, data, f"{path} is valid: {count}, starting at {map.start}.")
