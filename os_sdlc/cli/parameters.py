"""The arguments and the kinds of value that several commands take."""

import math
from collections.abc import Callable
from contextlib import suppress

from os_sdlc.cli.declaring import Parameter, argument


def whole_number(least: int) -> Callable[[str], int]:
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


an_id = whole_number(1)
IMPLEMENTATION = argument("IMPL", "implementation_id", convert=an_id, completes="implementations")


def implementations(written: str = "[IMPL]...") -> Parameter:
    required = not written.startswith("[")
    return IMPLEMENTATION._replace(written=written, name="ids", many=True, required=required)


def dispatch(completes: str | None, *, required: bool = True) -> Parameter:
    return argument("ID", "dispatch_id", convert=an_id, completes=completes, required=required)
