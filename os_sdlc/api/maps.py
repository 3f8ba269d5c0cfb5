"""Finding, loading and trying the caller's maps: `init`, `validate`, `graph` and `simulate`."""

import shutil
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from os_sdlc import hosts
from os_sdlc.api.context import Context
from os_sdlc.api.replies import Initialised
from os_sdlc.errors import Problem, instead_of
from os_sdlc.hosts import registry
from os_sdlc.ledger.folders import FOLDER
from os_sdlc.ledger.location import locate
from os_sdlc.ledger.scratch import scratch
from os_sdlc.mapfile import loading, nesting
from os_sdlc.mapfile.nodes import Vocabulary
from os_sdlc.mapfile.template import Template
from os_sdlc.model import Json
from os_sdlc.model.replies import Walk
from os_sdlc.text import one_line
from os_sdlc.workflow.kinds import KINDS, kind_named
from os_sdlc.workflow.simulate import Script, nodes_by_name, verdicts_of


def _folders(context: Context) -> list[Path]:
    """This checkout's maps, then the main checkout's."""
    roots = (context.checkout, locate(None, context.directory).home)
    return [Path(root, FOLDER, "maps") for root in dict.fromkeys(roots)]


def named_maps(context: Context) -> dict[str, Path]:
    return nesting.named_maps(_folders(context))


def require_named(context: Context, name: str) -> str:
    """For a caller that may not have a file read: it can only choose among the maps."""
    if name not in (named := named_maps(context)):
        message = f"no map is named '{one_line(name, 60)}'"
        raise Problem("unknown_map", message, f"use {instead_of(name, named)}")
    return name


def _find(context: Context, wanted: str) -> str:
    return nesting.find(wanted, _folders(context), context.path(wanted))


def template_of(context: Context, wanted: str) -> Template:
    """The map as it is written. Nobody is told of its warnings."""
    return load_template(_find(context, wanted), _folders(context))


def load_map(context: Context, wanted: str, vars: Mapping[str, str]) -> Template:
    template = template_of(context, wanted).with_vars(vars)
    if wanted in named_maps(context):
        template = template.loaded_by(wanted)
    for warning in template.warnings:
        context.observer.warn(str(warning))
    return template


def init(context: Context, name: str) -> Initialised:
    bundled = nesting.named_maps([])
    if name not in bundled:
        remedy = f"use {instead_of(name, bundled)}"
        raise Problem("unknown_map", f"no bundled map is named '{name}'", remedy)
    folder = _folders(context)[0]
    with context.opened(create=True):
        path = nesting.named_maps([folder])[name]
        if created := path == bundled[name]:
            folder.mkdir(parents=True, exist_ok=True)
            path = Path(shutil.copyfile(path, folder / path.name))
    return {"map": name, "path": str(path), "created": created}


def validate_map(context: Context, wanted: str) -> Json:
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


def draw_map(context: Context, wanted: str, language: str) -> Json:
    from os_sdlc.views import drawings

    map = template_of(context, wanted).map
    draw = {"text": drawings.as_text, "mermaid": drawings.mermaid, "dot": drawings.dot}[language]
    return {**drawings.as_json(map), "format": language, "drawing": draw(map)}


def map_schema() -> str:
    return (nesting.BUNDLED / "map.schema.json").read_text(encoding="utf-8").rstrip()


def simulate(
    context: Context,
    wanted: str,
    verdicts: Mapping[str, str | Sequence[str]],
    vars: Mapping[str, str],
    with_briefs: bool,
) -> Walk:
    from os_sdlc.workflow.simulate import Simulation

    map = load_map(context, wanted, vars).fill({})
    listed = {name: [it] if isinstance(it, str) else it for name, it in verdicts.items()}
    script = Script(map, listed)
    with scratch(context.location) as tx:
        walk = Simulation(tx, script, with_briefs, context.now).walk(map, context.checkout)
    for name, left in script.unused().items():
        context.observer.warn(one_line(f"the walk ended before {name} gave: {', '.join(left)}"))
    return walk


def verdict_choices(context: Context, wanted: str) -> list[tuple[object, str]]:
    """What a shell may complete `--verdict` with."""
    nodes = nodes_by_name(template_of(context, wanted).map)
    return [
        (f"{name}={verdict}", "" if node.parent else node.target(verdict))
        for name, node in nodes.items()
        for verdict in verdicts_of(node)
    ]


def load_template(path: str, map_folders: Collection[Path] = ()) -> Template:
    written = [kind for kind in map(kind_named, KINDS) if kind.keys]
    return loading.load(path, Vocabulary(written, hosts.BUILT_IN, registry.is_known, map_folders))
