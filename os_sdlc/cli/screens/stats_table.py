"""How each map's nodes have fared, for a terminal."""

from collections.abc import Iterator, Mapping

from rich.cells import cell_len
from rich.text import Text

from os_sdlc.cli.screens.terminal import fitted, note
from os_sdlc.model.rows import MapStats, NodeStats
from os_sdlc.text import duration
from os_sdlc.views import wording

_COLUMNS = {"VISITS": 8, "FAILED": 7, "MEDIAN": 7, "P95": 7, "DEADLINE": 9, "COST": 10, "TOKENS": 7}
_INDENT = " " * 4


def stats_lines(maps: list[MapStats], period: str, columns: int) -> Iterator[Text]:
    longest = max(cell_len(node["node"]) for map in maps for node in map["nodes"])
    node_width = max(4, min(max(longest, 20), columns - 2 - sum(_COLUMNS.values())))
    yield Text(f"Dispatches settled {period}", "dim")
    for map in maps:
        visits = wording.counted(map["visits"], "visit")
        totals = ", ".join(
            filter(None, (visits, f"{map['failed']} failed", wording.usage_words(map)))
        )
        name = fitted(map["map"], max(12, columns - 2 - len(totals)), "bold cyan")
        yield Text.assemble("\n", name, f"  {totals}")
        headings = "".join(f"{heading:>{width}}" for heading, width in _COLUMNS.items())
        yield Text(f"  {'NODE':{node_width}}{headings}", "dim")
        for node in map["nodes"]:
            yield Text.assemble(
                "  ", fitted(node["node"], node_width, "bold", pad=True), *_cells(node)
            )
            for words, style in _remarks(node):
                yield from note(words, columns, style, _INDENT)


def _cells(node: NodeStats) -> Iterator[tuple[str, str]]:
    tokens = [count for count in (node["input_tokens"], node["output_tokens"]) if count is not None]
    times = (node["median_seconds"], node["p95_seconds"], node["deadline_seconds"])
    values = (
        node["visits"],
        node["failed"] or "-",
        *("-" if seconds is None else duration(seconds) for seconds in times),
        "-" if node["cost_usd"] is None else wording.dollars(node["cost_usd"]),
        wording.rounded(sum(tokens)) if tokens else "-",
    )
    styles = {"FAILED": "red"} if node["failed"] else {}
    if node["deadline_too_tight"]:
        styles |= dict.fromkeys(("P95", "DEADLINE"), "yellow")
    for (heading, width), value in zip(_COLUMNS.items(), values, strict=True):
        yield f" {value:>{width - 1}}", styles.get(heading, "")


def _remarks(node: NodeStats) -> Iterator[tuple[str, str]]:
    if (host := node.get("host")) or node.get("model"):
        yield f"on {host or 'an unknown host'}, with {node['model'] or 'an unknown model'}", "cyan"
    if node["only_waits"]:
        yield "its time is spent waiting, and not working", "dim"
    if node["submaps"]:
        cost = node["children_cost_usd"]
        theirs = "" if cost is None else f", at {wording.dollars(cost)}"
        yield f"its children are counted under {', '.join(node['submaps'])}{theirs}", "dim"
    if node["verdicts"]:
        yield f"verdicts: {_listed(node['verdicts'])}", "dim"
    if node["causes"]:
        yield f"causes: {_listed(node['causes'])}", "red"
    if node["failed"]:
        yield f"failures: {_listed(node['failures'])}", "red"
        yield f"noticed by: {_listed(node['noticed_by'])}", "dim"
    if node["accepted_late"]:
        yield f"late handoffs accepted: {node['accepted_late']}", "dim"
    if node["never_started"]:
        yield f"never started: {node['never_started']} (more time won't help those)", "dim"
    if node["deadline_too_tight"] and node["p95_seconds"] and node["deadline_seconds"]:
        share = node["p95_seconds"] / node["deadline_seconds"]
        why = (
            f"{node['overran']} ran out of time" if node["overran"] else f"p95 is {share:.0%} of it"
        )
        remedy = f"deadline_minutes: {node['suggested_deadline_minutes']}"
        yield f"! deadline too tight: {why}. Try `{remedy}`", "yellow"


def _listed(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{name} {count}" for name, count in counts.items())
