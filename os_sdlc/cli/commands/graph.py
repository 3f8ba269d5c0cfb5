"""`os-sdlc graph`."""

from os_sdlc.api.client import Client
from os_sdlc.cli.declaring import argument, command, option
from os_sdlc.cli.output import report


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
    from os_sdlc.api.maps import graph

    found = graph(client.context, map, format)
    report(as_json, found, found["drawing"])
