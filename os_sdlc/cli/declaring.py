"""How a command is declared: once, for both click and the fast path. This imports no click."""

from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from typing import Any

from os_sdlc.cli import output
from os_sdlc.client import Client
from os_sdlc.model.observer import Observer

# The commands of each module in `commands/`.
_MODULES = {
    "start": ("start",),
    "run": ("run", "gate"),
    "inspect": ("status", "logs", "implementation-status", "stats", "probe", "report"),
    "landing": ("diff", "land", "revert", "prune", "release"),
    "steering": ("answer", "tell", "pause", "unpause", "extend", "cancel", "resume"),
    "steps": ("next-step", "subagent-start", "subagent-stop", "brief", "handoff", "hook"),
    "maps": ("init", "validate", "graph", "simulate", "schema"),
    "setup": ("setup", "doctor", "demo", "web", "mcp"),
}
# The headings of the help page.
SECTIONS = {
    "Begin with these": ("start", "run", "report", "status", "diff", "land"),
    "Steer": _MODULES["steering"],
    "Look closer": ("web", "logs", "implementation-status", "stats", "probe"),
    "Clean up": ("revert", "prune", "release"),
    "For orchestrators, agents and hosts": (*_MODULES["steps"], "gate", "mcp"),
    "Maps": _MODULES["maps"],
    "Set up": ("setup", "doctor", "demo"),
}


class Terminal(Observer):
    """The work goes on if whoever reads this has gone."""

    lends_signals = lends_stdin = True

    def warn(self, text: str) -> None:
        with suppress(OSError):
            output.warn(f"warning: {text}")

    def say(self, news: str) -> None:
        with suppress(OSError):
            output.warn(f"os-sdlc: {news}")


def terminal_client(db: str | None) -> Client:
    client = Client(db)
    client.report_to(Terminal())
    return client


class Parameter:
    """An option, if it is `written` as `--name`; else an argument, as the help shows it."""

    def __init__(
        self,
        written: str,
        name: str,  # of the function's parameter
        help: str = "",
        metavar: str | None = None,  # an option that has none is a flag
        *,
        convert: Callable[[str], Any] = str,  # it raises ValueError, with words for the person
        default: Any = None,
        required: bool = False,
        many: bool = False,
        completes: str | None = None,  # a name from `api/completion.py`
        opposite: str | None = None,  # a flag's `--no-` form
    ) -> None:
        self.written, self.name, self.help, self.metavar = written, name, help, metavar
        self.convert, self.default, self.completes = convert, default, completes
        self.required, self.many, self.opposite = required, many, opposite

    @property
    def is_option(self) -> bool:
        return self.written.startswith("--")


def argument(written: str, name: str, *, required: bool = True, **more: Any) -> Parameter:
    return Parameter(written, name, required=required, **more)


def option(written: str, metavar: str, help: str, *, name: str = "", **more: Any) -> Parameter:
    return Parameter(written, name or written[2:].replace("-", "_"), help, metavar, **more)


def flag(written: str, help: str, *, name: str = "") -> Parameter:
    return Parameter(written, name or written[2:].replace("-", "_"), help, default=False)


def switch(written: str, help: str) -> Parameter:
    """A flag that has a setting, and so a `--no-` form. With neither, its value is None."""
    return Parameter(written, written[2:].replace("-", "_"), help, opposite=f"--no-{written[2:]}")


def given(**values: Any) -> dict[str, Any]:
    """Those that were typed. The others are left to the Client, which has the defaults."""
    return {name: value for name, value in values.items() if value is not None}


JSON = flag("--json", "Print one JSON object.", name="as_json")
DB = option("--db", "DB", "The ledger: a path or a database URL.  [env: OS_SDLC_DB]")


class Command:
    def __init__(
        self,
        function: Callable[..., int | None],  # it may return an exit status
        parameters: tuple[Parameter, ...],
        examples: tuple[str, ...],
        after_dashes: str | None,  # the function's parameter for what follows `--`, if it is apart
    ) -> None:
        self.function, self.parameters = function, parameters
        self.examples, self.after_dashes = examples, after_dashes

    def run(self, values: dict[str, Any]) -> int:
        db = values.pop("db", None)
        return self.function(terminal_client(db), **values) or 0


def command(
    *parameters: Parameter,
    examples: tuple[str, ...],
    ledger: bool = True,
    reports: bool = True,
    after_dashes: str | None = None,
) -> Callable[[Callable[..., int | None]], Command]:
    """The function gets a Client, and then a keyword for each parameter."""
    shared = ((JSON,) if reports else ()) + ((DB,) if ledger else ())
    return lambda function: Command(function, parameters + shared, examples, after_dashes)


def command_named(typed: str) -> Command | None:
    """Prompts often spell a command with `_` for `-`."""
    for module, names in _MODULES.items():
        if typed.replace("_", "-") in names:
            commands = import_module(f"os_sdlc.cli.commands.{module}")
            found: Command = getattr(commands, typed.replace("-", "_"))
            return found
    return None
