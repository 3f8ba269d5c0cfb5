"""The click application: every command, in the order of the help page."""

from importlib import import_module

import click

from os_sdlc import __version__
from os_sdlc.cli.declaring import DB_HELP

# Each command's module, which is loaded only for that command.
SECTIONS = {
    "Start and steer": {
        **dict.fromkeys(("start", "answer", "extend", "cancel", "resume", "release"), "steering"),
        "run": "running",
    },
    "Look": dict.fromkeys(("status", "implementation-status", "stats", "web", "probe"), "looking"),
    "For orchestrators, agents and hosts": {
        **dict.fromkeys(("next-step", "subagent-start", "subagent-stop"), "stepping"),
        **dict.fromkeys(("brief", "handoff", "hook"), "stepping"),
        "gate": "gating",
    },
    "Maps": dict.fromkeys(("init", "validate", "graph", "schema"), "mapping"),
    "Set up": dict.fromkeys(("setup", "doctor", "demo"), "installing"),
}
_MODULES = {name: module for section in SECTIONS.values() for name, module in section.items()}


def _load(name: str) -> click.Command:
    found: click.Command = getattr(
        import_module(f"os_sdlc.cli.{_MODULES[name]}"), name.replace("-", "_")
    )
    return found


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        name = cmd_name.replace("_", "-")
        return _load(name) if name in _MODULES else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for heading, names in SECTIONS.items():
            with formatter.section(heading):
                formatter.write_dl([(name, _load(name).get_short_help_str(100)) for name in names])


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="\b\nExample:\n  os-sdlc demo\n  os-sdlc start 'Add CSV export'",
)
@click.option("--db", metavar="DB", help=DB_HELP)
@click.version_option(__version__, message="os-sdlc %(version)s")
def app(db: str | None) -> None:
    """A dispatch ledger and workflow runner for coding agents.

    Every dispatch ends exactly once, loudly, and nothing handed in is lost.
    """


def invoke(arguments: list[str]) -> int:
    try:
        return app.main(arguments, "os-sdlc", standalone_mode=False) or 0
    except click.ClickException as error:
        error.show()
        return error.exit_code
    except click.Abort:
        return 130
