"""The click application, built from the declarations: help, usage errors and shell completion."""

from functools import partial
from typing import Any

import click
from click.shell_completion import CompletionItem

from os_sdlc import __version__
from os_sdlc.cli.declaring import DB, SECTIONS, Command, Parameter, command_named, terminal_client
from os_sdlc.errors import Problem, WrongUsage
from os_sdlc.text import one_line


class _Converted(click.ParamType[Any]):
    name = "text"

    def __init__(self, declared: Parameter) -> None:
        self._convert = declared.convert

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self._convert(value) if isinstance(value, str) else value
        except ValueError as error:
            self.fail(str(error), param, ctx)


def _complete(what: str, context: click.Context, _: object, typed: str) -> list[CompletionItem]:
    # While an option lacks its value, click leaves the arguments unparsed.
    words = (str(context.params.get("dispatch_id")), *context.args)
    id = next((int(word) for word in words if word.isdecimal()), 0)
    if what == "questions" and context.params.get("task"):  # then the verdict comes first
        what, id = "answers", context.params["task"]
    db = context.params.get("db") or context.find_root().params.get("db")
    client = terminal_client(db)
    try:
        if what == "node verdicts":
            map = context.params.get("map") or next(iter(context.args), "")
            found = client.verdict_choices(map)
        else:
            found = [] if what == "files" else client.choices(what, id)
    except Problem:
        return []
    items = [
        CompletionItem(one_line(str(value)), help=one_line(help, 60) or None)
        for value, help in found
        if str(value).startswith(typed)
    ]
    return items or ([CompletionItem(typed, type="file")] if what in ("files", "maps") else [])


def _parameter(declared: Parameter) -> click.Parameter:
    written, name = declared.written, declared.name
    if declared.opposite:
        forms = f"{written}/{declared.opposite}"
        return click.Option([forms, name], default=None, help=declared.help)
    if declared.is_option and not declared.metavar:
        return click.Option([written, name], is_flag=True, help=declared.help)
    shared: dict[str, Any] = {
        "type": _Converted(declared),
        "shell_complete": declared.completes and partial(_complete, declared.completes),
    }
    if not declared.is_option:
        nargs = -1 if declared.many else 1
        return click.Argument([name], declared.required, metavar=written, nargs=nargs, **shared)
    if declared.default is not None:
        shared |= {"default": declared.default, "show_default": bool(declared.default)}
    return click.Option(
        [written, name],
        metavar=declared.metavar,
        help=declared.help,
        multiple=declared.many,
        **shared,
    )


class ClickCommand(click.Command):
    def __init__(self, name: str, declared: Command) -> None:
        examples = "\n".join(f"  os-sdlc {example}" for example in declared.examples)
        super().__init__(
            name,
            params=list(map(_parameter, declared.parameters)),
            help=declared.function.__doc__,
            epilog=f"\b\nExample:\n{examples}",
        )
        self._declared = declared

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if not (apart := self._declared.after_dashes):
            return super().parse_args(ctx, args)
        split = args.index("--") if "--" in args else len(args)  # click would drop the `--`
        rest = super().parse_args(ctx, args[:split])
        ctx.params[apart] = args[split + 1 :]
        return rest

    def invoke(self, ctx: click.Context) -> int:
        values = dict(ctx.params)
        if "db" in values:
            values["db"] = values["db"] or ctx.find_root().params.get("db")
        try:
            return self._declared.run(values)
        except WrongUsage as wrong:
            raise click.UsageError(wrong.message, ctx) from None


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [name for names in SECTIONS.values() for name in names]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        declared = command_named(cmd_name)
        return ClickCommand(cmd_name.replace("_", "-"), declared) if declared else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for heading, names in SECTIONS.items():
            commands = filter(None, (self.get_command(ctx, name) for name in names))
            with formatter.section(heading):
                formatter.write_dl([(str(it.name), it.get_short_help_str(100)) for it in commands])


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="\b\nExample:\n  os-sdlc demo\n  os-sdlc start 'Add CSV export'\n  os-sdlc run",
)
@click.option("--db", metavar="DB", help=DB.help)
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


def show_usage_error(name: str, declared: Command, wrong: WrongUsage) -> int:
    """For a line that the fast path read."""
    root = click.Context(app, info_name="os-sdlc", **app.context_settings)
    error = click.UsageError(wrong.message, click.Context(ClickCommand(name, declared), root, name))
    error.show()
    return error.exit_code
