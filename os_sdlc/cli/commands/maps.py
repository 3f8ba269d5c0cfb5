"""The commands that copy, check, draw and try maps."""

from collections.abc import Iterator, Sequence

from os_sdlc.api.replies import Initialised
from os_sdlc.cli import parameters
from os_sdlc.cli.declaring import argument, command, flag, option
from os_sdlc.cli.output import report, say
from os_sdlc.client import Client
from os_sdlc.model import DEFAULT_MAP
from os_sdlc.text import one_line
from os_sdlc.views.wording import counted


@command(
    option("--map", "M", f"The bundled map to copy.  [default: {DEFAULT_MAP}]", completes="maps"),
    examples=("init", "init --map bugfix"),
)
def init(client: Client, map: str | None, as_json: bool) -> None:
    """Copy a bundled map into .os-sdlc/maps, and write the settings, to edit and commit."""
    reply = client.init(map=map)
    lines = [
        _written(reply["path"], reply["created"]),
        f"Edit it, and check it with: os-sdlc validate {reply['map']}",
        _written(reply["settings_path"], reply["settings_created"]),
        *_about_the_settings(reply),
    ]
    report(as_json, reply, "\n".join(lines))


def _written(path: str, created: bool) -> str:
    return f"Wrote {path}." if created else f"{path} exists already, and was left as it is."


def _about_the_settings(reply: Initialised) -> Iterator[str]:
    if reply["detected"]:
        prepare = f", and `{reply['prepare']}` prepares a worktree" if reply["prepare"] else ""
        yield f"Found {reply['detected']}: the check is `{reply['check']}`{prepare}."
    elif reply["settings_created"]:
        yield f"Found no way to run tests. The check there is `{reply['check']}`: put yours in."
    if reply["settings_created"] and not reply["created"]:
        yield "For that check to count, leave `check` empty in the map."
    if reply["default_map"] != reply["map"]:
        yield f"Without --map {reply['map']}, `start` follows {reply['default_map']}."


@command(
    argument("MAP", "map", completes="maps"),
    examples=("validate feature", "validate workflows/release.yaml"),
    ledger=False,
)
def validate(client: Client, map: str, as_json: bool) -> None:
    """Check a map, and report every problem at once."""
    found = client.validate(map)
    count = counted(sum(not node["parent"] for node in found["nodes"]), "node")
    lines = [f"{found['path']} is valid: {count}, starting at {found['start']}."]
    lines += [f"  {one_line(node)} follows {path}" for node, path in found["submaps"].items()]
    report(as_json, found, "\n".join(lines))


@command(
    argument("MAP", "map", completes="maps"),
    option(
        "--format",
        "text|mermaid|dot",
        "For the terminal, for Markdown, or for Graphviz.",
        convert=parameters.one_of("text", "mermaid", "dot"),
        default="text",
    ),
    examples=("graph feature", "graph feature --format dot | dot -Tsvg > feature.svg"),
    ledger=False,
)
def graph(client: Client, map: str, format: str, as_json: bool) -> None:
    """Draw a map, with its error edges and deadlines."""
    found = client.graph(map, format)
    report(as_json, found, found["drawing"])


def _verdicts(typed: str) -> tuple[str, list[str]]:
    node, _, listed = typed.partition("=")
    if not (verdicts := [each for each in listed.split(",") if each.strip()]):
        raise ValueError(f"{typed!r} is not NODE=VERDICT, or NODE=V1,V2.")
    return node.strip(), verdicts


@command(
    argument("MAP", "map", completes="maps"),
    option(
        "--verdict",
        "NODE=V1,V2",
        "What a node says, visit by visit. After that, it takes its first edge.",
        convert=_verdicts,
        many=True,
        completes="node verdicts",
    ),
    parameters.SET,
    flag("--briefs", "Also print the brief that each agent would get."),
    examples=(
        "simulate ship --verdict check=fail,fail --verdict land=conflict",
        "simulate epic --verdict build/review=error --briefs",
    ),
    ledger=False,
)
def simulate(
    client: Client,
    map: str,
    verdict: Sequence[tuple[str, list[str]]],
    vars: Sequence[tuple[str, str]],
    briefs: bool,
    as_json: bool,
) -> None:
    """Walk a map with the verdicts that you choose, and run nothing."""
    from os_sdlc.cli.screens.walk import walk_text

    listed: dict[str, list[str]] = {}
    for node, verdicts in verdict:
        listed.setdefault(node, []).extend(verdicts)
    walk = client.simulate(map, verdict=listed, vars=dict(vars), briefs=briefs)
    report(as_json, walk, walk_text(walk))


@command(examples=("schema > .os-sdlc/maps/map.schema.json",), ledger=False)
def schema(client: Client, as_json: bool) -> None:
    """Print the JSON Schema of maps, for an editor."""
    say(client.schema())
