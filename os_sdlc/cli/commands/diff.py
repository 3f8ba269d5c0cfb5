"""`os-sdlc diff`."""

import sys

from os_sdlc.api.client import Client
from os_sdlc.api.replies import Diff
from os_sdlc.cli import parameters
from os_sdlc.cli.declaring import command, flag
from os_sdlc.cli.output import print_json, say, warn
from os_sdlc.text import one_line, printable
from os_sdlc.views.wording import counted

_COLOURS = {"diff ": "bold", "+++ ": "bold", "--- ": "bold", "@@": "cyan", "+": "green", "-": "red"}


@command(
    parameters.IMPLEMENTATION,
    flag("--stat", "Only the files, with their lines added and removed."),
    examples=("diff 3", "diff 3 --stat"),
)
def diff(client: Client, implementation_id: int, stat: bool, as_json: bool) -> None:
    """Show a task's own change: committed, uncommitted and untracked."""
    change = client.diff(implementation_id)
    if as_json:
        print_json(change)
    elif not change["files"]:
        warn(f"Implementation {implementation_id} has changed nothing.")
    elif stat:
        say(_stat(change))
    elif sys.stdout.isatty():
        _show_in_colour(change["patch"])
    else:  # exactly, so that `git apply` can read it
        sys.stdout.buffer.write(change["patch"].encode(errors="surrogateescape"))


def _stat(change: Diff) -> str:
    files, lines = change["files"], []
    for each in files:
        counts = "binary" if each["added"] is None else f"+{each['added']} -{each['removed']}"
        lines.append(f"{counts:>14}  {one_line(each['path'], 4096)}")
    added, removed = (
        sum(each["added"] or 0 for each in files),
        sum(each["removed"] or 0 for each in files),
    )
    return "\n".join([*lines, f"{f'+{added} -{removed}':>14}  {counted(len(files), 'file')}"])


def _show_in_colour(patch: str) -> None:
    from rich.console import Console
    from rich.text import Text

    shown = Text()
    for line in printable(patch.encode(errors="replace").decode()).split("\n")[:-1]:
        shown.append(
            f"{line}\n",
            next((style for start, style in _COLOURS.items() if line.startswith(start)), ""),
        )
    Console().print(shown, end="", soft_wrap=True)
