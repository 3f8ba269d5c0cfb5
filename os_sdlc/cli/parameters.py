"""The arguments and the kinds of value that several commands take."""

import math
from collections.abc import Callable
from contextlib import suppress

from os_sdlc.cli.declaring import Parameter, argument, option


def whole_number(least: float = -math.inf) -> Callable[[str], int]:
    def convert(typed: str) -> int:
        try:
            number = int(typed)
        except ValueError:
            raise ValueError(f"{typed!r} is not a whole number.") from None
        if number < least:
            raise ValueError(f"{number} is less than {least}.")
        return number

    return convert


def number(typed: str) -> float:
    with suppress(ValueError):
        if math.isfinite(value := float(typed)):
            return value
    raise ValueError(f"{typed!r} is no number.")


def one_of(*choices: str) -> Callable[[str], str]:
    def convert(typed: str) -> str:
        if typed not in choices:
            raise ValueError(f"{typed!r} is not {', '.join(choices[:-1])} or {choices[-1]}.")
        return typed

    return convert


def _pair(typed: str) -> tuple[str, str]:
    name, equals, value = typed.partition("=")
    if not equals:
        raise ValueError(f"'{typed}' is not NAME=VALUE.")
    return name.strip(), value


an_id = whole_number(1)
TASK = argument("IMPL", "task_id", convert=an_id, completes="tasks")
SET = option("--set", "K=V", "Set a var of the map.", name="vars", convert=_pair, many=True)


def tasks(written: str = "[IMPL]...", completes: str = "tasks") -> Parameter:
    required = not written.startswith("[")
    return argument(
        written, "ids", required=required, many=True, convert=an_id, completes=completes
    )


def dispatch(completes: str | None, *, required: bool = True) -> Parameter:
    return argument("ID", "dispatch_id", convert=an_id, completes=completes, required=required)
