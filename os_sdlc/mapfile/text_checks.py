"""Checking a node's texts, with its vars replaced, for mistakes that would let a check pass."""

import os
import re
from collections.abc import Mapping
from difflib import get_close_matches
from functools import cache

from os_sdlc.errors import Problem
from os_sdlc.mapfile.document import Mistakes
from os_sdlc.mapfile.expansion import REFERENCE, texts_of
from os_sdlc.mapfile.nodes import Placed
from os_sdlc.mapfile.scripts import reading
from os_sdlc.mapfile.scripts.reading import Way
from os_sdlc.text import one_line

UNSET = "_"  # stands in for an empty var, or the next word would read as the command
_BARE_NAME = re.compile(r"\$([a-z]\w*)")
_SHELL_MODIFIER = re.compile(r"[:#%/?].*", re.DOTALL)  # as in `${name:-default}`
_LIKENESS = 0.75
_MOST_COMPARISONS = 200_000  # comparing names is slow, and a map may hold thousands of names
_MOST_HIDDEN = 100  # in one script, which aliases may give to a thousand nodes

_REFUSED = (Way.AND, Way.NOT)
_NEGATED = ("a script does not stop at a command with `!`", "end that command with `|| exit 1`")
_EXPLANATIONS = {
    Way.AND: (
        "a script does not stop at a failure before `&&`",
        "end that `&&` list with `|| exit 1`; or if it may fail, write it with `if`",
    ),
    Way.NOT: _NEGATED,
    Way.NOT_TEST: _NEGATED,
    Way.GROUP: (
        "`set -e` is off inside a group that stands before `&&` or `||`",
        "end that command with `|| exit 1`",
    ),
    Way.INNER_SHELL: (
        "the shell that the script starts goes on after a failure",
        "begin that shell's script with `set -e`, or end that command with `|| exit 1`",
    ),
    Way.PIPE: (
        "the shell that the script starts has no `pipefail`",
        "start it as `bash -eo pipefail -c`",
    ),
}


def require_no_hidden_failure(check: str) -> None:
    """For a check that comes from no map, such as that of `land --check`."""
    script = reading.read(check)
    refused = [each for each in script.hidden if each.way in _REFUSED][:_MOST_HIDDEN]
    if words := [_in_words("the check", each, script) for each in refused]:
        messages, remedies = ("\n".join(dict.fromkeys(each)) for each in zip(*words, strict=True))
        raise Problem("hidden_failure", messages, remedies)


def _in_words(what: str, hidden: reading.Hidden, script: reading.Script) -> tuple[str, str]:
    """A message and a remedy."""
    why, remedy = _EXPLANATIONS[hidden.way]
    number = min(hidden.line, len(script.lines))
    where = f"its line {number}, `{one_line(script.lines[number - 1].strip(), 80)}`"
    return (
        f"{what} can pass though `{one_line(hidden.command, 60)}` fails on {where}: {why}",
        remedy,
    )


class TextChecker:
    def __init__(self, declared: Mapping[str, str], mistakes: Mistakes) -> None:
        self._declared = {name.lower(): name for name in declared}
        self._exact = dict(declared)
        self._checks: set[str] = set()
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
        is_check = placed.runs_a_check(node, self._exact)
        self._report_hidden(f"'{node.name}'", placed.line_of(placed.text_key), script, is_check)
        if is_check:
            self._checks.add(node.text.strip())
        known = {*script.unset_commands, *script.set_names, *script.local_names}
        if node.text not in ("", UNSET) and (mistake := placed.mistake_in_text(node.text)):
            self._mistakes.add(placed.line_of(placed.text_key), *mistake)
        for key, text in texts_of(node, placed.text_key).items():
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

    def check_the_check_var(self, line: int) -> None:
        """The `land` command runs it, even if no node does. Call this after the nodes."""
        if (text := self._exact.get("check", "").strip()) not in self._checks:
            self._report_hidden("the check", line, self._read(text), is_check=True)

    def _report_hidden(self, what: str, line: int, script: reading.Script, is_check: bool) -> None:
        for each in script.hidden[:_MOST_HIDDEN]:
            if is_check and each.way in _REFUSED:
                self._mistakes.add(line, *_in_words(what, each, script))
            elif is_check or each.way != Way.PIPE:  # only a check is promised `pipefail`
                self._mistakes.warn(line, *_in_words(what, each, script))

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
