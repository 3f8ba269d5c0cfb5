"""Commands for writing maps."""

import shutil
from pathlib import Path

import click

from os_sdlc.cli import completion
from os_sdlc.cli.declaring import command, map_folders
from os_sdlc.cli.opening import opened
from os_sdlc.cli.output import report, say, warn
from os_sdlc.cli.parameters import map_option
from os_sdlc.errors import Problem, instead_of
from os_sdlc.mapfile import library
from os_sdlc.views.wording import counted


@command("init", "init --map bugfix")
@map_option("The bundled map to copy.")
def init(map_name: str, db: str | None, as_json: bool) -> None:
    """Copy a bundled map into .os-sdlc/maps, to edit and commit."""
    bundled = library.named_maps([])
    if map_name not in bundled:
        raise Problem(
            "unknown_map",
            f"no bundled map is named '{map_name}'",
            f"use {instead_of(map_name, bundled)}",
        )
    folder = map_folders()[0]
    with opened(db, create=True):
        path = library.named_maps([folder])[map_name]
    if created := path == bundled[map_name]:
        folder.mkdir(parents=True, exist_ok=True)
        path = Path(shutil.copyfile(path, folder / path.name))
    what = f"Wrote {path}." if created else f"{path} exists already, and was left as it is."
    text = f"{what}\nEdit it, and check it with: os-sdlc validate {map_name}"
    report(as_json, {"map": map_name, "path": str(path), "created": created}, text)


@command("validate feature", "validate workflows/release.yaml", ledger=False)
@click.argument("name", metavar="MAP", shell_complete=completion.map_names)
def validate(name: str, as_json: bool) -> None:
    """Check a map, and report every problem at once."""
    from os_sdlc.workflow.map_loading import load

    path = library.find(name, map_folders())
    template = load(path)
    for warning in template.warnings:
        warn(str(warning))
    map, warnings = template.map, [each._asdict() for each in template.warnings]
    data = {
        "valid": True,
        "path": path,
        **map.as_json(),
        "vars": template.vars,
        "warnings": warnings,
    }
    count = counted(len(map.stops), "node")
    report(as_json, data, f"{path} is valid: {count}, starting at {map.start}.")


@command("graph feature", "graph feature --format dot | dot -Tsvg > feature.svg", ledger=False)
@click.argument("name", metavar="MAP", shell_complete=completion.map_names)
@click.option(
    "--format",
    "language",
    type=click.Choice(["text", "mermaid", "dot"]),
    default="text",
    show_default=True,
    help="For the terminal, for Markdown, or for Graphviz.",
)
def graph(name: str, language: str, as_json: bool) -> None:
    """Draw a map, with its error edges and deadlines."""
    from os_sdlc.views.drawings import diagrams, outline, text_drawing
    from os_sdlc.workflow.map_loading import load

    map = load(library.find(name, map_folders())).map
    draw = {"text": text_drawing.draw, "mermaid": diagrams.mermaid, "dot": diagrams.dot}[language]
    drawing = draw(map)
    report(as_json, {**outline.as_json(map), "format": language, "drawing": drawing}, drawing)


@command("schema > .os-sdlc/maps/map.schema.json", ledger=False)
def schema(as_json: bool) -> None:
    """Print the JSON Schema of maps, for an editor."""
    say((library.BUNDLED / "map.schema.json").read_text(encoding="utf-8").rstrip())
