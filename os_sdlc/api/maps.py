"""Finding, loading and copying the caller's maps: `init`, `validate`, `graph` and `schema`."""

import shutil
from collections.abc import Mapping
from pathlib import Path

from os_sdlc.api.context import Context
from os_sdlc.api.replies import Initialised
from os_sdlc.errors import Problem, instead_of
from os_sdlc.ledger.folders import FOLDER
from os_sdlc.ledger.location import locate
from os_sdlc.mapfile import library
from os_sdlc.mapfile.template import Template
from os_sdlc.model import Json
from os_sdlc.text import one_line
from os_sdlc.workflow.map_loading import load


def _folders(context: Context) -> list[Path]:
    """This checkout's maps, then the main checkout's."""
    roots = (context.checkout, locate(None, context.directory).home)
    return [Path(root, FOLDER, "maps") for root in dict.fromkeys(roots)]


def named_maps(context: Context) -> dict[str, Path]:
    return library.named_maps(_folders(context))


def require_named(context: Context, name: str) -> str:
    """For a caller that may not have a file read: it can only choose among the maps."""
    if name not in (named := named_maps(context)):
        message = f"no map is named '{one_line(name, 60)}'"
        raise Problem("unknown_map", message, f"use {instead_of(name, named)}")
    return name


def _find(context: Context, wanted: str) -> str:
    return library.find(wanted, _folders(context), context.path(wanted))


def template_of(context: Context, wanted: str) -> Template:
    """The map as it is written. Nobody is told of its warnings."""
    return load(_find(context, wanted), _folders(context))


def load_map(context: Context, wanted: str, vars: Mapping[str, str]) -> Template:
    template = template_of(context, wanted).with_vars(vars)
    if wanted in named_maps(context):
        template = template.loaded_by(wanted)
    for warning in template.warnings:
        context.observer.warn(str(warning))
    return template


def init(context: Context, name: str) -> Initialised:
    bundled = library.named_maps([])
    if name not in bundled:
        remedy = f"use {instead_of(name, bundled)}"
        raise Problem("unknown_map", f"no bundled map is named '{name}'", remedy)
    folder = _folders(context)[0]
    with context.opened(create=True):
        path = library.named_maps([folder])[name]
        if created := path == bundled[name]:
            folder.mkdir(parents=True, exist_ok=True)
            path = Path(shutil.copyfile(path, folder / path.name))
    return {"map": name, "path": str(path), "created": created}


def validate(context: Context, wanted: str) -> Json:
    template = load_map(context, wanted, {})
    return {
        "valid": True,
        "path": _find(context, wanted),
        **template.map.as_json(),
        "prepare": template.map.prepare,
        "vars": template.vars,
        "submaps": {node: each.path for node, each in template.submaps.items()},
        "warnings": [each._asdict() for each in template.warnings],
    }


def graph(context: Context, wanted: str, language: str) -> Json:
    from os_sdlc.views.drawings import diagrams, outline, text_drawing

    map = template_of(context, wanted).map
    draw = {"text": text_drawing.draw, "mermaid": diagrams.mermaid, "dot": diagrams.dot}[language]
    return {**outline.as_json(map), "format": language, "drawing": draw(map)}


def schema() -> str:
    return (library.BUNDLED / "map.schema.json").read_text(encoding="utf-8").rstrip()
