"""The commands that copy, check, draw and try maps."""

from collections.abc import Sequence

from os_sdlc.cli import parameters
from os_sdlc.cli.declaring import argument, command, flag, option
from os_sdlc.cli.output import report, say
from os_sdlc.client import Client
from os_sdlc.model import DEFAULT_MAP
from os_sdlc.text import one_line
from os_sdlc.views.wording import counted


@command(
    option("--map", "M", "The bundled map to copy.", default=DEFAULT_MAP, completes="maps"),
    examples=("init", "init --map bugfix"),
)
def init(client: Client, map: str, as_json: bool) -> None:
    """Copy a bundled map into .os-sdlc/maps, to edit and commit."""
    reply = client.init(map=map)
    path = reply["path"]
    what = (
        f"Wrote {path}." if reply["created"] else f"{path} exists already, and was left as it is."
    )
    report(as_json, reply, f"{what}\nEdit it, and check it with: os-sdlc validate {map}")


@command(
    argument("MAP", "map", completes="maps"),
    examples=("validate feature", "validate workflows/release.yaml"),
    ledger=False,
)
def validate(client: Client, map: str, as_json: bool) -> None:
    """Check a map, and report every problem at once."""
    from os_sdlc.api.maps import validate_map

    found = validate_map(client.context, map)
    count = counted(sum(not node["parent"] for node in found["nodes"]), "node")
    lines = [f"{found['path']} is valid: {count}, starting at {found['start']}."]
    lines += [f"  {one_line(node)} follows {path}" for node, path in found["submaps"].items()]
    report(as_json, found, "\n".join(lines))


def _language(typed: str) -> str:
    if typed not in ("text", "mermaid", "dot"):
        raise ValueError(f"{typed!r} is not text, mermaid or dot.")
    return typed


@command(
    argument("MAP", "map", completes="maps"),
    option(
        "--format",
        "text|mermaid|dot",
        "For the terminal, for Markdown, or for Graphviz.",
        convert=_language,
        default="text",
    ),
    examples=("graph feature", "graph feature --format dot | dot -Tsvg > feature.svg"),
    ledger=False,
)
def graph(client: Client, map: str, format: str, as_json: bool) -> None:
    """Draw a map, with its error edges and deadlines."""
    from os_sdlc.api.maps import draw_map

    found = draw_map(client.context, map, format)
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
    from os_sdlc.api.maps import map_schema

    say(map_schema())
