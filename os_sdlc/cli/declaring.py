"""What every command's declaration shares."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from os_sdlc.ledger.folders import FOLDER
from os_sdlc.ledger.location import locate, workplace

Function = Callable[..., int | None]
ID = click.IntRange(min=1)


class Number(click.FloatRange):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        number = super().convert(value, param, ctx)
        return number if math.isfinite(number) else self.fail(f"{value} is no number.", param, ctx)


def _own_or_the_groups(context: click.Context, _: click.Parameter, db: str | None) -> str | None:
    return db or context.find_root().params.get("db")


DB_HELP = "The ledger: a path or a database URL.  [env: OS_SDLC_DB]"


def command(
    *examples: str,
    kind: type[click.Command] = click.Command,
    ledger: bool = True,
    reports: bool = True,
) -> Callable[[Function], click.Command]:
    """Declare a command. Its function may return an exit status."""

    def declare(function: Function) -> click.Command:
        epilog = "\b\nExample:\n" + "\n".join(f"  os-sdlc {example}" for example in examples)
        declared = click.command(function.__name__.replace("_", "-"), kind, epilog=epilog)(function)
        if reports:
            help = "Print one JSON object."
            declared.params.append(click.Option(["--json", "as_json"], is_flag=True, help=help))
        if ledger:
            option = click.Option(["--db"], metavar="DB", help=DB_HELP, callback=_own_or_the_groups)
            declared.params.append(option)
        return declared

    return declare


def exclusive(**given: object) -> None:
    """Refuse flags that can't go together."""
    used = [
        f"--{name.replace('_', '-')}" for name, value in given.items() if value not in (None, False)
    ]
    if len(used) > 1:
        raise click.UsageError(f"{' and '.join(used)} can't be used together.")


def map_folders() -> list[Path]:
    """This checkout's maps, then the main checkout's."""
    return [Path(root, FOLDER, "maps") for root in dict.fromkeys((workplace(), locate(None).home))]
