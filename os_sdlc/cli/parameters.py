"""The arguments and options that several commands take."""

from collections.abc import Callable

import click

from os_sdlc.cli import completion
from os_sdlc.cli.declaring import ID, Function
from os_sdlc.mapfile import library

Decorator = Callable[[Function], Function]

implementation_argument: Decorator = click.argument(
    "implementation_id", metavar="IMPL", type=ID, shell_complete=completion.implementation_ids
)


def implementations_argument(metavar: str, *, required: bool = False) -> Decorator:
    return click.argument(
        "implementation_ids",
        metavar=metavar,
        nargs=-1,
        required=required,
        type=ID,
        shell_complete=completion.implementation_ids,
    )


def map_option(help: str) -> Decorator:
    return click.option(
        "--map",
        "map_name",
        default=library.DEFAULT,
        metavar="M",
        show_default=True,
        shell_complete=completion.map_names,
        help=help,
    )
