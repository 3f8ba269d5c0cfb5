"""Reading a plain command line without click, whose import would double the cost of a step.

It works from the same declarations. Whatever is not plain, and so every mistake, is left to click.
"""

from typing import Any

from os_sdlc.cli.declaring import Command, Parameter


def read(command: Command, arguments: list[str]) -> dict[str, Any] | None:
    """The value of each parameter; None if click must read this line."""
    options = {each.written: each for each in command.parameters if each.is_option}
    options |= {each.opposite: each for each in command.parameters if each.opposite}
    typed: dict[str, list[str]] = {each.name: [] for each in command.parameters}
    positional: list[str] = []
    words = iter(arguments)
    for word in words:
        if not word.startswith("-"):
            positional.append(word)
        elif word not in options or (
            value := next(words, None) if options[word].metavar else word
        ) in (None, "--"):
            return None
        else:
            typed[options[word].name].append(str(value))
    for each in command.parameters:
        if not each.is_option:
            taken = len(positional) if each.many else 1
            typed[each.name], positional = positional[:taken], positional[taken:]
    if positional or any(each.required and not typed[each.name] for each in command.parameters):
        return None
    try:
        values = {each.name: _value(each, typed[each.name]) for each in command.parameters}
    except ValueError:
        return None
    return values | ({command.after_dashes: []} if command.after_dashes else {})


def _value(parameter: Parameter, typed: list[str]) -> Any:
    if parameter.many:
        return tuple(map(parameter.convert, typed))
    if not typed:
        return parameter.default
    if parameter.is_option and not parameter.metavar:
        return typed[-1] != parameter.opposite
    return parameter.convert(typed[-1])
