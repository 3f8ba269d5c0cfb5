"""Reading the arguments that a person gives a host, in each way that they can be spelt."""

from collections.abc import Sequence


def take(arguments: Sequence[str], *names: str) -> tuple[list[str], list[str]]:
    """An option's values, and the other arguments: `--model X`, `--model=X`, `-m X` or `-mX`."""
    values, others = [], []
    remaining = iter(arguments)
    for argument in remaining:
        name, equals, value = argument.partition("=")
        if argument in names:
            values.append(next(remaining, ""))
        elif equals and name in names:
            values.append(value)
        elif argument[:2] in names:
            values.append(argument[2:])
        else:
            others.append(argument)
    return values, others


def last_value(arguments: Sequence[str], *names: str) -> str | None:
    values, _ = take(arguments, *names)
    return values[-1] if values else None
