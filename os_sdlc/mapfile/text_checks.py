"""Checking a node's texts, with its vars replaced, for mistakes that would let a check pass."""

import os
import re
from collections.abc import Collection
from difflib import get_close_matches
from functools import cache

from os_sdlc.mapfile.document import Mistakes
from os_sdlc.mapfile.expansion import REFERENCE, texts_of
from os_sdlc.mapfile.nodes import Placed
from os_sdlc.mapfile.scripts import reading
from os_sdlc.text import one_line

_BARE_NAME = re.compile(r"\$([a-z]\w*)")
_SHELL_MODIFIER = re.compile(r"[:#%/?].*", re.DOTALL)  # as in `${name:-default}`
_LIKENESS = 0.75
_MOST_COMPARISONS = 200_000  # comparing names is slow, and a map may hold thousands of names


class TextChecker:
    def __init__(self, declared: Collection[str], mistakes: Mistakes) -> None:
        self._declared = {name.lower(): name for name in declared}
        self._exact = declared
        self._mistakes = mistakes
        self._comparisons = 0
        # Aliases and vars can give a thousand nodes the same text.
        self._read = cache(reading.read)
        self._meant = cache(self._nearest)

    def check(self, placed: Placed) -> None:
        node = placed.node
        script = self._read(node.text) if placed.text_is_script else reading.Script()
        for name in script.unset_commands:
            self._refuse_command(placed, name)
        if script.ignored:
            command = one_line(script.ignored[0], 60)
            message = f"'{node.name}' can pass though `{command}` fails: only the last line counts"
            remedy = "make `set -e` the script's first line, or end that line with `|| exit`"
            self._mistakes.warn(placed.line_of(placed.text_key), message, remedy)
        known = {*script.unset_commands, *script.set_names, *script.local_names}
        keys = (placed.text_key, "agent", "model", "effort")
        for key, text in zip(keys, texts_of(node), strict=True):
            for name in set(REFERENCE.findall(text)):
                if _SHELL_MODIFIER.sub("", name) not in known:
                    self._warn_if_near(placed, placed.line_of(key), f"${{{name}}}", name)
        for setting in (placed.settings or {}).values():
            for name in set(REFERENCE.findall(setting.text)):
                if name not in self._exact:
                    self._warn_if_near(placed, setting.line, f"${{{name}}}", name)
        bare = _BARE_NAME.findall(node.text) if placed.text_is_script else []
        for name in (set(bare) - known) & self._declared.keys():
            self._warn_if_near(placed, placed.line_of(placed.text_key), f"${name}", name)

    def _refuse_command(self, placed: Placed, name: str) -> None:
        """The shell expands an unset `${name}` to an empty command, which passes."""
        message = f"'{placed.node.name}' runs ${{{name}}}, which is not replaced"
        remedy = f"declare {name} under vars; if the environment sets it, write ${{{name}:?}}"
        if (meant := self._meant(name)) == name:
            remedy = f"write out the value of {name}: one var can't name another"
        elif meant:
            remedy = f"write ${{{meant}}}, or {remedy}"
        self._mistakes.add(placed.line_of(placed.text_key), message, remedy)

    def _warn_if_near(self, placed: Placed, line: int, written: str, name: str) -> None:
        name = _SHELL_MODIFIER.sub("", name).strip()
        if name in os.environ or name.startswith("OS_SDLC_") or not (meant := self._meant(name)):
            return
        message = f"{one_line(written, 60)} in '{placed.node.name}' is not replaced"
        remedy = f"if you mean the var, write ${{{meant}}}"
        if written == f"${{{meant}}}":
            remedy = f"write out the value of {meant}: one var can't name another"
        self._mistakes.warn(line, message, remedy)

    def _nearest(self, name: str) -> str | None:
        name = name.lower()
        self._comparisons += len(self._declared)
        if name in self._declared or self._comparisons > _MOST_COMPARISONS:
            return self._declared.get(name)
        swapped = (each for each in self._declared if _is_a_swap(name, each))
        close = get_close_matches(name[:100], self._declared, n=1, cutoff=_LIKENESS)
        return self._declared.get(next(swapped, "".join(close)))


def _is_a_swap(one: str, other: str) -> bool:
    """Such as `cdm` for `cmd`, which is too short to score as alike."""
    return len(one) == len(other) == 3 and sorted(one) == sorted(other)
