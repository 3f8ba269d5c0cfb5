"""Shell completion of ids, verdicts, nodes and map names."""

from collections.abc import Callable, Iterable

import click
from click.shell_completion import CompletionItem

from os_sdlc.cli.declaring import map_folders
from os_sdlc.cli.opening import opened
from os_sdlc.errors import Problem
from os_sdlc.ledger import dispatches, implementations, maps
from os_sdlc.ledger.connection import Transaction
from os_sdlc.model import ERROR, Worker
from os_sdlc.text import one_line
from os_sdlc.workflow.settling import node_of

Choices = Iterable[tuple[object, str]]
Completer = Callable[[click.Context, click.Parameter, str], list[CompletionItem]]


def _from_the_ledger(choices: Callable[[Transaction, int], Choices]) -> Completer:
    """`choices` also gets the id that is already on the line, or 0."""

    def complete(context: click.Context, _: click.Parameter, typed: str) -> list[CompletionItem]:
        # While an option lacks its value, click leaves the arguments unparsed.
        ids = (int(word) for word in context.args if word.isdecimal())
        id = context.params.get("dispatch_id") or next(ids, 0)
        try:
            with opened(context.params.get("db")) as (ledger, _now), ledger.reading() as tx:
                found = [(one_line(str(value)), help) for value, help in choices(tx, id)]
        except Problem:
            return []
        return [
            CompletionItem(value, help=one_line(help, 60))
            for value, help in found
            if value.startswith(typed)
        ]

    return complete


def open_dispatches(*workers: Worker) -> Completer:
    return _from_the_ledger(
        lambda tx, _: [
            (each.id, each.node) for each in dispatches.pending(tx) if each.worker in workers
        ]
    )


@_from_the_ledger
def implementation_ids(tx: Transaction, id: int) -> Choices:
    shown = [*implementations.active(tx), *implementations.finished(tx, 20)]
    return [(each.id, f"{each.state}: {each.task}") for each in shown]


@_from_the_ledger
def verdicts(tx: Transaction, id: int) -> Choices:
    node = node_of(tx, dispatch := dispatches.get(tx, id))
    names = node.verdicts if dispatch.worker == Worker.PERSON else [*node.verdicts, ERROR]
    return [(name, node.edges.get(name, "")) for name in names]


@_from_the_ledger
def nodes(tx: Transaction, id: int) -> Choices:
    return [(node.name, node.kind) for node in maps.of(tx, implementations.get(tx, id)).stops]


def map_names(context: click.Context, _: click.Parameter, typed: str) -> list[CompletionItem]:
    from os_sdlc.mapfile.library import named_maps

    names = [CompletionItem(name) for name in named_maps(map_folders()) if name.startswith(typed)]
    return names or [CompletionItem(typed, type="file")]
