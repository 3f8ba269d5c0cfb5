"""The commands that show, land and clear away a task's work."""

import sys
from collections.abc import Sequence
from typing import Any

from os_sdlc.api.replies import Diff, Landed, Landing, Pruning
from os_sdlc.cli import parameters
from os_sdlc.cli.declaring import command, flag, given, option
from os_sdlc.cli.output import print_json, report, say, warn
from os_sdlc.client import Client
from os_sdlc.model.replies import Concern
from os_sdlc.text import one_line, printable
from os_sdlc.views.wording import concern_words, counted, failing_lines

_COLOURS = {"diff ": "bold", "+++ ": "bold", "--- ": "bold", "@@": "cyan", "+": "green", "-": "red"}
_PUSH = option("--push", "REMOTE", "Use that remote's branch as the base, and push to it.")


@command(
    parameters.TASK,
    flag("--stat", "Only the files, with their lines added and removed."),
    examples=("diff 3", "diff 3 --stat"),
)
def diff(client: Client, task_id: int, stat: bool, as_json: bool) -> None:
    """Show a task's own change: committed, uncommitted and untracked."""
    change = client.diff(task_id)
    if as_json:
        print_json(change)
        return
    for concern in change["concerns"]:
        say(_concern_in_full(concern))
    if not change["files"]:
        warn(f"Task {task_id} has changed nothing.")
    elif stat:
        say(_stat(change))
    elif sys.stdout.isatty():
        _show_in_colour(change["patch"])
    else:  # exactly, so that `git apply` can read it
        sys.stdout.buffer.write(change["patch"].encode(errors="surrogateescape"))


def _concern_in_full(concern: Concern) -> str:
    """No line of it can pass for a part of the patch, so `git apply` skips it."""
    lines = [
        f"Concern, {concern_words({**concern, 'paths': []})}",
        *(f"in {one_line(each, 4096)}" for each in concern["paths"]),
        *(f"| {one_line(each, 300)}" for each in failing_lines(concern)),
    ]
    log = [f"log: {one_line(concern['log'], 4096)}"] if concern["log"] else []
    return "\n  ".join(lines + log) + "\n"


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


@command(
    parameters.tasks(completes="ready to land"),
    flag("--all", "Every complete task of this repository that has not landed."),
    option("--check", "CMD", "What the base must then pass.  [default: the task's check var]"),
    option("--base", "BRANCH", "For a task that has none.", completes="branches"),
    option("--message", "TEXT", "For the commit.  [default: the one that its agents gave]"),
    option("--expect", "TREE", "Land only if the work is still the tree that diff reported."),
    option("--approve", "TREE", "The same, and approve the concerns that hold it."),
    _PUSH,
    examples=("land 3", "land --all --check 'pytest -q'"),
)
def land(client: Client, ids: Sequence[int], as_json: bool, **flags: Any) -> int:
    """Put complete tasks on their base, once that passes the check in a clean checkout.

    Exit 0 if every one has landed, or had nothing to land.
    """
    return _report_landings(client.land(*ids, **flags), as_json)


@command(
    parameters.tasks("IMPL...", completes="landed"),
    option("--check", "CMD", "What the base must then pass.  [default: the task's check var]"),
    option("--message", "TEXT", "For the commit.  [default: as `git revert` words it]"),
    _PUSH,
    examples=("revert 3", "revert 3 4"),
)
def revert(client: Client, ids: Sequence[int], as_json: bool, **flags: Any) -> int:
    """Undo landed tasks, each with a commit, through the same queue and check.

    Exit 0 if every one is reverted.
    """
    return _report_landings(client.revert(*ids, **flags), as_json)


def _report_landings(reply: Landed, as_json: bool) -> int:
    landings = reply["implementations"]
    text = "\n".join(map(_landing_in_words, landings)) or "No complete task waits to land."
    report(as_json, reply, text)
    is_done = (each["result"] in ("landed", "reverted", "nothing") for each in landings)
    return 0 if all(is_done) else 1


def _landing_in_words(landing: Landing) -> str:
    lines = [f"Task {landing['implementation_id']}, {landing['result']}: {landing['detail']}"]
    lines += [f"conflict: {one_line(path, 4096)}" for path in landing["conflicts"]]
    lines += [f"concern, {concern_words(each)}" for each in landing["concerns"]]
    log = landing["log"] if landing["result"] == "check_failed" or landing["cause"] else None
    pointers = {"log": log, "set aside": landing["set_aside"], "fix": landing["remedy"]}
    return "\n  ".join(lines + [f"{label}: {value}" for label, value in pointers.items() if value])


@command(
    option("--older-than", "PERIOD", "For the logs of finished tasks.  [default: 30d]"),
    flag("--dry-run", "Say what would go, and remove nothing."),
    examples=("prune --dry-run", "prune --older-than 7d"),
)
def prune(client: Client, older_than: str | None, dry_run: bool, as_json: bool) -> None:
    """Remove the worktrees and branches of landed tasks, clean checkouts, and old logs."""
    reply = client.prune(dry_run=dry_run, **given(older_than=older_than))
    verb = "would remove" if dry_run else "removed"
    lines = [_pruning_in_words(each, verb) for each in reply["implementations"]]
    if checkouts := reply["checkouts"]:
        lines.append(f"{verb.capitalize()} {counted(len(checkouts), 'clean checkout')}.")
    report(as_json, reply, "\n".join(lines) or "There is nothing to prune.")


def _pruning_in_words(pruning: Pruning, verb: str) -> str:
    branch = pruning["branch"] and f"the branch {pruning['branch']}"
    logs = counted(len(pruning["logs"]), "log") if pruning["logs"] else None
    gone = ", ".join(filter(None, (pruning["worktree"], branch, logs)))
    parts = (gone and f"{verb} {gone}", pruning["kept"] and f"kept its work: {pruning['kept']}")
    return f"Task {pruning['implementation_id']}: {'; '.join(filter(None, parts))}"


@command(
    parameters.tasks("IMPL..."),
    flag("--force", "Discard unsaved work too, and list it."),
    examples=("release 3 4",),
)
def release(client: Client, ids: Sequence[int], force: bool, as_json: bool) -> None:
    """Remove finished tasks' worktrees: all of them, or none. The branches stay."""
    reply, lines = client.release(*ids, force=force), []
    for each in reply["implementations"]:
        branch = f"The branch {each['branch']}" if each["branch"] else "Its branch"
        nothing = f"Task {each['implementation_id']} has no worktree to remove."
        lines.append(
            f"Removed {each['worktree']}. {branch} stays." if each["released"] else nothing
        )
        lines += [f"  discarded: {what}" for what in each["discarded"]]
    report(as_json, reply, "\n".join(lines))
