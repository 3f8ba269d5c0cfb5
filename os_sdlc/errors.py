"""Errors that tell the caller what happened and what to do about it."""

import os
import shlex
import sys
from collections.abc import Collection, Iterable


class Problem(Exception):
    """Something that the caller can fix. `code` is stable; the two texts are for people."""

    def __init__(self, code: str, message: str, remedy: str) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.remedy = remedy

    def __str__(self) -> str:
        return f"{self.message}\n  fix: {self.remedy}"

    def as_json(self) -> dict[str, object]:
        return {"code": self.code, "message": self.message, "remedy": self.remedy}


class LedgerReadOnly(Problem):
    """The ledger can't be written from here, though it may be read."""


class LedgerAway(Problem):
    """The ledger is busy or out of reach, and may come back by itself."""


class UnreadableMap(Problem):
    """One task's frozen map can't be used. The other tasks go on."""


class WrongUsage(Problem):
    """Arguments that can't go together. The command line exits 2 for it."""

    def __init__(self, message: str) -> None:
        super().__init__("usage", message, "correct the arguments")


def refuse_together(**given: object) -> None:
    """Raise if more than one of these flags is used."""
    used = [name for name, value in given.items() if value not in (None, False)]
    if len(used) > 1:
        flags = " and ".join(f"--{name.replace('_', '-')}" for name in used)
        raise WrongUsage(f"{flags} can't be used together.")


def as_problem(error: Exception) -> Problem:
    if isinstance(error, Problem):
        return error
    if os.environ.get("OS_SDLC_DEBUG"):
        raise error
    if isinstance(error, OSError):
        return Problem("system_error", str(error), "mend that, and run this again")
    remedy = "this is a bug: report it with the traceback that OS_SDLC_DEBUG=1 prints"
    return Problem("internal_error", f"{type(error).__name__}: {error}", remedy)


def nearest(word: str, choices: Iterable[str]) -> str | None:
    """The choice that `word` is most likely a misspelling of."""
    from difflib import get_close_matches

    matches = get_close_matches(word.lower(), list(choices), n=1)
    return matches[0] if matches else None


def instead_of(word: str, choices: Collection[str]) -> str:
    """What to write in place of an unknown word."""
    return nearest(word, choices) or f"one of {', '.join(list(choices)[:12])}"


def missing_extra(extra: str, needed_by: str) -> Problem:
    from importlib.util import find_spec

    python = shlex.quote(sys.executable)
    # The environments that uv makes, for itself or for pipx, have no pip.
    install = (
        f"{python} -m pip install" if find_spec("pip") else f"uv pip install --python {python}"
    )
    remedy = f"in the os-sdlc checkout: {install} '.[{extra}]'"
    return Problem("missing_extra", f"{needed_by} needs the `{extra}` extra", remedy)
