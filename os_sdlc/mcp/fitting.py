"""Fitting a tool's reply into what clients accept, which is about 25,000 tokens."""

import json
from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import partial

MOST_CHARACTERS = 100_000
_FOR_WARNINGS = 4_000
_FOR_THE_REPLY = MOST_CHARACTERS - _FOR_WARNINGS - 1_000
_SHORTEST_TEXT = 600  # commands and an agent's prompt stay whole


def fitted(reply: object, warnings: Sequence[str], how_to_get_the_rest: str) -> list[str]:
    """The JSON, and then any warnings. Long texts are cut first, and only then long lists."""
    notes = [f"warning: {each}" for each in warnings]
    if len(together := "\n".join(notes)) > _FOR_WARNINGS:
        notes = [f"{together[:_FOR_WARNINGS]} [more warnings are left out]"]
    if len(whole := json.dumps(reply)) <= _FOR_THE_REPLY:
        return [whole, *notes]

    def with_limits(characters: int, items: int = MOST_CHARACTERS) -> str:
        return json.dumps(_cut(reply, characters, items))

    if len(with_limits(_SHORTEST_TEXT)) <= _FOR_THE_REPLY:
        text = with_limits(_largest_that_fits(with_limits, _SHORTEST_TEXT))
        what = "its long texts are cut"
    else:
        most = _largest_that_fits(partial(with_limits, _SHORTEST_TEXT), 0)
        text = with_limits(_SHORTEST_TEXT, most)
        what = f"its long texts are cut, and each list has only its first {most} items"
    return [text, *notes, f"warning: the reply was too long, so {what}; {how_to_get_the_rest}"]


def _largest_that_fits(written_with: Callable[[int], str], least: int) -> int:
    def is_too_long(limit: int) -> bool:
        return len(written_with(limit)) > _FOR_THE_REPLY

    return bisect_left(range(_FOR_THE_REPLY), True, lo=least + 1, key=is_too_long) - 1


def _cut(value: object, characters: int, items: int) -> object:
    if isinstance(value, dict):
        return {key: _cut(each, characters, items) for key, each in value.items()}
    if isinstance(value, list):
        return [_cut(each, characters, items) for each in value[:items]]
    if isinstance(value, str) and len(value) > characters:
        left_out = len(value) - characters
        return (
            f"{value[:characters]} [cut: {left_out} more characters; the last warning says where]"
        )
    return value
