"""The board, for a terminal.

Users' text goes in only as `Text`, through `one_line` or `printable`: never as markup or escapes.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from typing import NamedTuple

from rich.cells import cell_len
from rich.console import Console
from rich.live import Live
from rich.text import Text

from os_sdlc.client import Client
from os_sdlc.model.phrases import counted, size_of, with_excerpt
from os_sdlc.model.replies import Concern, Diffstat, Why
from os_sdlc.model.rows import Board, GateRow, Overview, QueueRow, RedBaseRow, Row
from os_sdlc.text import duration, one_line, printable
from os_sdlc.views import board_rules, wording

STYLES = {
    "complete": "green",
    "landed": "green",
    "failed": "red",
    "running": "cyan",
    "cancelled": "dim",
    "asking": "yellow",
    "paused": "yellow",
    "reverted": "yellow",
    "checking": "cyan",
    "rejected": "yellow",
}
_HEADINGS = {
    board_rules.NEEDS_YOU: "bold yellow",
    board_rules.FAILED: "bold red",
    board_rules.READY_TO_LAND: "bold green",
    board_rules.ACTIVE: "bold cyan",
}
_INDENT = " " * 6
_UNDER_A_PARENT = "↳ "
_BESIDE_A_PATH = 26  # the indent, and the counts of lines
_OTHER_COLUMNS = 58  # the indent, the age, the deadline and the longest state


class _Table(NamedTuple):
    """What all the board's tasks are drawn with."""

    client: Client
    columns: int
    node_width: int
    id_width: int
    repositories: dict[str | None, str]
    gates: list[GateRow]
    stopped_by_a_base: set[int]

    def narrowed(self, depth: int) -> "_Table":
        lost = depth * len(_UNDER_A_PARENT)
        return self._replace(columns=self.columns - lost, node_width=max(2, self.node_width - lost))


def show(lines: Iterable[Text]) -> None:
    # Never wrap: the only lines still too long are commands, which must paste whole.
    Console().print(Text("\n").join(lines), soft_wrap=True)


def width() -> int:
    return max(Console().width, 60)


def fitted(text: str, cells: int, style: str = "", *, pad: bool = False) -> Text:
    line = Text(one_line(text, cells + 1))
    line.truncate(cells, overflow="ellipsis", pad=pad)
    line.stylize(style)
    return line


def note(text: str, columns: int, style: str = "dim", indent: str = _INDENT) -> Iterator[Text]:
    text = one_line(text, 600)
    paths = (cell_len(word) for word in text.split() if word.startswith("/"))
    room = max([columns - len(indent), *paths])  # a path that is broken can't be copied
    for line in Text(text).wrap(Console(), room):
        yield Text(indent + line.plain.rstrip(), style)


def board_lines(
    board: Board, client: Client, columns: int, *, whole: bool = False
) -> Iterator[Text]:
    """Unless it is to be `whole`, all but a few waiting tasks are only counted."""
    rows = board["implementations"]
    repositories = wording.repository_names(rows, client.repository)
    found = board_rules.sections(rows)
    widths = (
        cell_len(row["node"] or row["current_node"] or "") + item.depth * len(_UNDER_A_PARENT)
        for trees in found.values()
        for item in board_rules.items(trees, whole=True)
        for row in item.rows
    )
    longest = max(widths, default=0)
    id_width = max([2, *(len(str(row["dispatch_id"] or "")) for row in rows)])
    node_width = max(4, min(longest, max(12, columns - id_width - _OTHER_COLUMNS)))
    if board["ledger_paused"]:
        lift = client.command("unpause")
        yield Text(printable(f"The whole ledger is paused. To go on: {lift}"), "yellow")
    for red in board["red_bases"]:
        yield from _red_base_lines(red, client.repository, columns)
    if rows:
        header = f"{'NODE':{node_width}} {'ID':>{id_width}} {'AGE':>6} {'DEADLINE':>8}  STATE"
        yield Text(f"IMPL  {header}", "dim")
    stopped = board_rules.stopped_by_a_base(board)
    table = _Table(client, columns, node_width, id_width, repositories, board["gates"], stopped)
    for heading, trees in found.items():
        yield Text(f"\n{heading} ({len(trees)})", _HEADINGS.get(heading, "bold"))
        shown, left_out = (trees, 0) if whole else board_rules.shortened(trees)
        for item in board_rules.items(shown, whole=whole):
            yield from _nested(_item_lines(item, table.narrowed(item.depth)), item)
        if heading == board_rules.PAUSED and not board["ledger_paused"]:
            lift = client.command("unpause", *(tree.id for tree in shown))
            yield Text(printable(f"{_INDENT}{lift}"), "bold")
        if heading == board_rules.FAILED:
            yield Text(f"{_INDENT}These stay here until you resume or cancel them.", "dim")
        if left_out:
            state = "paused" if heading == board_rules.PAUSED else "waiting"
            see = client.command("status", "--state", state)
            yield Text(printable(f"{_INDENT}and {left_out:,} more that wait: {see}"), "dim")
    for queue in board_rules.queues(board):
        yield from _queue_lines(queue, client.repository, columns)
    if board["gates"]:
        yield Text(f"\nGates ({len(board['gates'])})", "bold")
    for gate in board["gates"]:
        facts = f"{gate['gate_id']:>4}  {gate['gate_state']} for {duration(gate['age_seconds'])}: "
        yield Text(facts) + fitted(gate["command"], columns - len(facts))
        yield Text(_INDENT + printable(gate["log"]), "dim")


def _red_base_lines(red: RedBaseRow, here: str, columns: int) -> Iterator[Text]:
    style = "bold red" if red["is_red"] else "bold yellow"
    yield from note(wording.red_base_words(red, here), columns, style, indent="")
    if red["is_red"]:
        yield from note(red["gist"] or "", columns, "")
    yield from pointer_lines([("log", red["log"])] if red["log"] else [])
    if red["is_red"]:
        yield from note(f"fix: {wording.RED_BASE_REMEDY}", columns)
    if red["command"]:
        yield from note(wording.stopped_words(red), columns, "")
        yield Text(_INDENT + printable(red["command"]), "bold")
    yield Text()


def _queue_lines(queue: list[QueueRow], here: str, columns: int) -> Iterator[Text]:
    yield Text(f"\nLanding queue of {wording.base_words(queue[0], here)} ({len(queue)})", "bold")
    for row in queue:
        stage = fitted(wording.stage_words(row), columns // 2, STYLES.get(row["stage"], "dim"))
        task = fitted(wording.headline(row["task"]), columns - len(_INDENT) - stage.cell_len - 2)
        yield Text.assemble(f"{row['implementation_id']:>4}  ", task, "  ", stage)


def _item_lines(item: board_rules.Item, table: _Table) -> Iterator[Text]:
    if not item.rows:
        see = table.client.command("implementation-status", item.parent_id)
        yield Text(printable(f"{_INDENT}and {item.left_out:,} more: {see}"), "dim")
        return
    first, columns = item.rows[0], table.columns
    yield title(first, columns)
    if item.is_brief:
        return
    waits = [wording.waiting_words(first)] if first["waits_for"] else []
    labels = wording.labels(first, table.repositories, nested=bool(item.depth))
    if about := ", ".join(filter(None, (*waits, wording.children_words(first), *labels))):
        yield from note(about, columns)
    if first["implementation_id"] in table.stopped_by_a_base:
        yield from note(wording.STOPPED_BY_ITS_BASE, columns)
        return
    for row in item.rows:
        # With neither, it was cancelled before any work.
        if (row["node"] or row["current_node"]) and not waits:
            yield _dispatch_line(row, table.node_width, table.id_width, table.client.now)
    yield from _remarks(item.rows, table.gates, columns)


def _nested(lines: Iterable[Text], item: board_rules.Item) -> Iterator[Text]:
    """Indent all but the id. Only the title is marked, so that commands still paste whole."""
    if not item.depth:
        yield from lines
        return
    mark, gutter = _UNDER_A_PARENT, len(_INDENT)
    for line in lines:
        indent = mark.rjust(item.depth * len(_UNDER_A_PARENT))
        yield Text.assemble(line[:gutter], (indent, "dim"), line[gutter:])
        mark = ""


def title(row: Overview, columns: int) -> Text:
    state = wording.state_word(row)
    tag = f"  {one_line(row['map'], 20)}, "
    room = columns - len(_INDENT) - cell_len(tag) - len(state)
    task = fitted(row["task"].lstrip().partition("\n")[0], room, "bold")
    number = f"{row['implementation_id']:>4}  "
    return Text.assemble((number, "bold"), task, (tag, "dim"), (state, STYLES.get(state, "dim")))


def _dispatch_line(row: Row, node_width: int, id_width: int, now: datetime) -> Text:
    node = fitted(row["node"] or row["current_node"] or "", node_width, pad=True)
    age, deadline = duration(row["age_seconds"]), wording.deadline_words(row, now)
    numbers = f" {row['dispatch_id'] or '-':>{id_width}} {age:>6} {deadline:>8}  "
    tone = wording.tone(row)
    led_to_failure = tone == "complete" and row["implementation_state"] == "failed"
    style = "" if led_to_failure else STYLES.get(tone, "")
    return Text.assemble(_INDENT, node, numbers, fitted(wording.state_words(row, now), 33, style))


def _remarks(group: list[Row], gates: list[GateRow], columns: int) -> Iterator[Text]:
    yield from explanation(board_rules.why_on_board(group[0]), columns)
    for remark in board_rules.remarks(group):
        yield from note(remark, columns)
    yield from pointer_lines(board_rules.logs_to_name(group, gates))
    for concern in group[0]["concerns"]:
        yield from concern_lines(concern, columns)
    yield from question_lines(board_rules.leading_row(group), columns)


def explanation(deciding: list[Why], columns: int) -> Iterator[Text]:
    for why in deciding:
        yield from note(with_excerpt(why), columns)
        yield from pointer_lines(wording.pointers(why))


def concern_lines(concern: Concern, columns: int, failing: Iterable[str] = ()) -> Iterator[Text]:
    yield from note(f"concern, {wording.concern_words(concern)}", columns, "yellow")
    for line in failing:
        yield Text(f"{_INDENT}│ ") + fitted(line, columns - len(_INDENT) - 2, "dim")
    yield from pointer_lines([("log", concern["log"])] if concern["log"] else [])


def pointer_lines(pointers: list[tuple[str, str]], indent: str = _INDENT) -> Iterator[Text]:
    for label, target in pointers:
        yield Text(f"{indent}{label}: {printable(target)}", "dim")


def diffstat_lines(diffstat: Diffstat, columns: int) -> Iterator[Text]:
    files = diffstat["files"]
    yield Text(
        f"{_INDENT}It changes {size_of(diffstat) if files else 'no file'}{':' if files else '.'}",
        "dim",
    )
    longest = max((cell_len(one_line(each["path"])) for each in files), default=0)
    for each in files:
        path = fitted(each["path"], min(longest, columns - _BESIDE_A_PATH), pad=True)
        counts = [(f"+{each['added']}", "green"), (f" -{each['removed']}", "red")]
        size = [("binary", "dim")] if each["added"] is None else counts
        yield Text.assemble(f"{_INDENT}  ", path, "  ", *size)
    if more := diffstat["files_changed"] - len(files):
        yield Text(f"{_INDENT}  and {counted(more, 'more file')}", "dim")


def question_lines(row: Overview, columns: int) -> Iterator[Text]:
    """Its change, and what a person can do about it."""
    if row["diffstat"]:
        yield from diffstat_lines(row["diffstat"], columns)
    if landing := wording.landing_words(row):
        yield from note(landing, columns, "" if row["not_landed"] else "dim")
    if row["question"]:
        yield from note(row["question"], columns, "")
    for command in row["commands"]:
        yield Text(f"{_INDENT}{printable(command)}", "bold")


@contextmanager
def live_board(when_empty: str) -> Iterator[Callable[[Board, Client], None]]:
    """Yields the function that redraws the board. Ctrl-C ends it quietly."""
    console = Console()
    drawn = None

    def draw(board: Board, client: Client) -> None:
        nonlocal drawn
        lines = list(board_lines(board, client, width())) or [Text(when_empty)]
        shown = (
            [
                (
                    row["dispatch_id"],
                    row["activity"],
                    row["action"],
                    row["landing"],
                    row["waits_for"],
                )
                for row in board["implementations"]
            ],
            [(row["implementation_id"], row["stage"]) for row in board["queue"]],
            board["red_bases"],
        )
        if console.is_terminal:
            display.update(Text("\n").join(lines), refresh=True)
        elif shown != drawn:  # a pipe gets a new table whenever something has happened
            show([*lines, Text()])
        drawn = shown

    live = Live(
        Text(when_empty),
        console=console,
        auto_refresh=False,
        screen=console.is_terminal,
        transient=True,
    )
    with suppress(KeyboardInterrupt), live as display:
        yield draw
