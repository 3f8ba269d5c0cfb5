"""Finding, loading and trying the caller's maps: `validate`, `graph` and `simulate`."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from os_sdlc import hosts
from os_sdlc.api.context import Context
from os_sdlc.errors import Problem, instead_of
from os_sdlc.hosts import registry
from os_sdlc.ledger import dispatches, families, landings, maps, tasks
from os_sdlc.ledger.connection import Ledger, Transaction, scratch
from os_sdlc.ledger.folders import FOLDER
from os_sdlc.mapfile import loading, nesting
from os_sdlc.mapfile.nodes import Vocabulary
from os_sdlc.mapfile.template import Template
from os_sdlc.model import QUESTION, Cause, Json, Node, Task
from os_sdlc.model.replies import Walk
from os_sdlc.settings import Settings
from os_sdlc.text import one_line
from os_sdlc.workflow.kinds import KINDS, kind_named
from os_sdlc.workflow.simulate import Script, Simulation, nodes_by_name, verdicts_of


def _folders(context: Context) -> list[Path]:
    """This checkout's maps, then the main checkout's."""
    roots = (context.checkout, context.home)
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


def template_of(context: Context, wanted: str, settings: Settings | None = None) -> Template:
    """The map as it is written, with the vars of the settings. Nobody is told of its warnings."""
    settings = settings or context.settings()
    try:
        path = _find(context, wanted)
    except Problem as problem:
        if wanted == settings.map and "map" in settings.sources:
            problem.message += f", which is the map in {settings.sources['map']}"
        raise
    return load_template(path, _folders(context), settings.vars)


def load_map(
    context: Context, wanted: str, vars: Mapping[str, str], settings: Settings | None = None
) -> Template:
    template = template_of(context, wanted, settings).with_vars(vars)
    if wanted in named_maps(context):
        template = template.loaded_by(wanted)
    for warning in template.warnings:
        context.observer.warn(str(warning))
    return template


def usual_map(context: Context, settings: Settings, repository: str | None) -> str:
    """The map that the settings choose. Another repository's may mean one of that one's own."""
    if repository in (None, context.home):
        return settings.map
    theirs = nesting.named_maps([Path(str(repository), FOLDER, "maps")]).get(settings.map)
    return str(theirs) if theirs and theirs.parent != nesting.BUNDLED else settings.map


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

    def target(node: Node, verdict: str) -> str:
        if node.parent:
            return ""
        return node.edges.get(QUESTION, "a person") if verdict == QUESTION else node.target(verdict)

    return [
        (f"{name}={verdict}", target(node, verdict))
        for name, node in nodes.items()
        for verdict in verdicts_of(node)
    ]


def load_template(
    path: str, map_folders: Collection[Path] = (), vars: Mapping[str, str] | None = None
) -> Template:
    written = [kind for kind in map(kind_named, KINDS) if kind.keys]
    known = Vocabulary(written, hosts.BUILT_IN, registry.is_known, map_folders, vars or {})
    return loading.load(path, known)


def take_up_a_mended_prepare(context: Context, ledger: Ledger, ids: Sequence[int]) -> None:
    """Those that a red base stopped get the setting `prepare` anew: it is the likely remedy."""
    with ledger.reading() as tx:
        stopped = [each for each in tasks.with_ids(tx, ids) if _met_a_red_base(tx, each)]
        owners = list(filter(None, (families.worktree_owner(tx, each) for each in stopped)))
    for owner in owners:
        usual = context.settings(owner.repository).prepare
        with ledger.transaction() as tx:
            map = maps.of(tx, tasks.get(tx, owner.id, lock=True))
            if map.prepare != usual and (map.prepare_is_a_setting or not map.prepare):
                maps.refreeze(tx, owner.id, map.with_usual_prepare(usual))


def _met_a_red_base(tx: Transaction, task: Task) -> bool:
    attempt = landings.attempt_of(tx, task.id)
    causes = [each.cause for each in dispatches.leading_up_to(tx, task)]
    return Cause.BASE_RED in (*causes, attempt and attempt.cause)
