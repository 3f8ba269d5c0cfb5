"""`os-sdlc simulate`."""

from collections.abc import Sequence

from os_sdlc.api.client import Client
from os_sdlc.cli import parameters
from os_sdlc.cli.declaring import argument, command, flag, option
from os_sdlc.cli.output import report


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
