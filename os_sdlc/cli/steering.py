"""Commands with which a person starts and steers the work."""

import os
from contextlib import ExitStack

import click

from os_sdlc.cli import completion
from os_sdlc.cli.declaring import ID, Number, command, exclusive, map_folders
from os_sdlc.cli.opening import opened
from os_sdlc.cli.output import report, warn
from os_sdlc.cli.parameters import implementation_argument, implementations_argument, map_option
from os_sdlc.cli.replies import outcome_fields
from os_sdlc.errors import Problem
from os_sdlc.ledger import dispatches, implementations, maps
from os_sdlc.ledger.connection import Transaction, storable
from os_sdlc.ledger.location import Location, workplace
from os_sdlc.mapfile import library
from os_sdlc.model import Implementation, Json, Worker
from os_sdlc.system.inputs import handed_in
from os_sdlc.text import quoted
from os_sdlc.workflow import callers, recovery, starting, steps
from os_sdlc.workflow.work_location import with_work_location
from os_sdlc.worktrees import making
from os_sdlc.worktrees.checking import place_after_move, place_at, trouble_with_place


def _warn(text: str) -> None:
    warn(f"warning: {text}")


def _caller(tx: Transaction, command: str) -> callers.Caller:
    return callers.identify_steering(tx, os.environ, command)


def _directory(given: str) -> str:
    if not os.path.isdir(given):
        raise Problem("no_directory", f"{given} is not a directory", f"mkdir -p {quoted(given)}")
    if storable(path := os.path.realpath(given)) != path:
        raise Problem(
            "no_directory", f"the path {path} is not UTF-8, so it can't be stored", "rename it"
        )
    return path


def _pairs(context: click.Context, _: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    for pair in given:
        if "=" not in pair:
            raise click.BadParameter(f"'{pair}' is not NAME=VALUE.")
    return {name.strip(): value for name, _, value in (pair.partition("=") for pair in given)}


def _standing(implementation: Implementation) -> Json:
    return {
        "implementation_id": implementation.id,
        "implementation_state": implementation.state,
        "current_node": implementation.node if implementation.active else None,
        "map": implementation.map_name,
        "directory": implementation.directory,
        "branch": implementation.branch,
    }


def _whereabouts(implementation: Implementation) -> str:
    state = {"complete": "is complete", "failed": "has failed", "cancelled": "is cancelled"}
    words = state.get(implementation.state, f"is at {implementation.node}")
    return f"Implementation {implementation.id} {words}."


def _how_to_go_on(location: Location, *ids: int) -> str:
    ask, run = location.command("next-step", *ids), location.command("run", *ids)
    return f"An orchestrator goes on with `{ask}`; or run it unattended: {run}"


@command(
    "start 'Add CSV export' --set check='pytest -q'", "start --file bug.md --map bugfix --worktree"
)
@click.argument("task", required=False)
@click.option("--file", type=click.Path(readable=False), help="The task's file; - is stdin.")
@map_option("A map's name or path.")
@click.option(
    "--set", "settings", multiple=True, metavar="K=V", callback=_pairs, help="Set a var of the map."
)
@click.option("--dir", "directory", metavar="D", help="Work there, and not in this checkout.")
@click.option("--worktree", is_flag=True, help="Work on a new branch, in a worktree of its own.")
def start(
    task: str | None,
    file: str | None,
    map_name: str,
    settings: dict[str, str],
    directory: str | None,
    worktree: bool,
    db: str | None,
    as_json: bool,
) -> None:
    """Start a task on its way through a map."""
    from os_sdlc.workflow.map_loading import load

    exclusive(dir=directory, worktree=worktree)
    if (task is None) == (file is None):
        raise click.UsageError("Give either TASK or --file.")
    if not (text := handed_in("task", task, file)).strip():
        raise Problem("blank_task", "the task is blank", "say what is to be done")
    template = load(library.find(map_name, map_folders())).with_vars(settings)
    for warning in template.warnings:
        warn(str(warning))
    map = template.fill({})
    place = place_at(_directory(directory or workplace()))
    if worktree:
        making.require_a_commit(place.directory)
    with opened(db, create=True) as (ledger, now), ExitStack() as made:
        id = None
        if worktree:
            with ledger.transaction() as tx:
                id = implementations.reserve_id(tx, map, maps.freeze(tx, map), now)
            place = made.enter_context(
                making.new_worktree(ledger, id, text, place.directory, _warn)
            )
        with ledger.transaction() as tx:
            active = implementations.active_here(tx)
            sharers = [each.id for each in active if each.directory == place.directory]
            started = starting.start(tx, _caller(tx, "start").source, text, map, place, now, id)
    if sharers:
        others = ", ".join(str(id) for id in sharers[:10])
        _warn(
            f"implementation {others} also works in {place.directory}; --worktree keeps tasks apart"
        )
    branch = f", on the branch {started.branch}" if started.branch else ""
    headline = f"Started implementation {started.id} ({map.name}) in {started.directory}{branch}."
    following = _how_to_go_on(ledger.location, started.id)
    report(as_json, {**_standing(started), "shares_with": sharers}, f"{headline}\n{following}")


@command("answer 9 implement --note 'Use the csv module.'")
@click.argument(
    "dispatch_id", metavar="ID", type=ID, shell_complete=completion.open_dispatches(Worker.PERSON)
)
@click.argument("verdict", shell_complete=completion.verdicts)
@click.option("--note", default="", metavar="TEXT", help="For the next agent's brief.")
def answer(dispatch_id: int, verdict: str, note: str, db: str | None, as_json: bool) -> None:
    """Answer a question that the map puts to a person."""
    note = handed_in("note", note, None)
    with opened(db) as (ledger, now), ledger.transaction() as tx:
        accepted = recovery.answer(tx, _caller(tx, "answer"), dispatch_id, verdict, note, now)
        dispatch = dispatches.get(tx, dispatch_id)
        implementation = implementations.get(tx, dispatch.implementation_id)
    if not accepted and verdict.strip().lower() != dispatch.verdict:
        ended = dispatch.reason or f"the answer {dispatch.verdict}"
        _warn(f"your answer {verdict} was not taken: question {dispatch_id} had ended with {ended}")
    lines = [f"{steps.outcome_line(dispatch)} {_whereabouts(implementation)}"]
    if not accepted:
        lines.insert(0, "This changed nothing: the question had ended already.")
    if implementation.active:
        lines.append(_how_to_go_on(ledger.location, implementation.id))
    data = {**outcome_fields(dispatch, accepted), **_standing(implementation)}
    report(as_json, data, "\n".join(lines))


@command("cancel 3")
@implementation_argument
def cancel(implementation_id: int, db: str | None, as_json: bool) -> None:
    """Stop an implementation. Its files stay as they are."""
    with opened(db) as (ledger, now), ledger.transaction() as tx:
        changed = recovery.cancel(tx, _caller(tx, "cancel"), implementation_id, now)
        implementation = implementations.get(tx, implementation_id)
        closing = steps.steps_of(tx, implementation, now)
    [step] = with_work_location(closing)
    data = {**_standing(implementation), "changed": changed, "stop_first": step["stop_first"]}
    unchanged = "" if changed else "This changed nothing: it had finished already.\n"
    report(as_json, data, unchanged + step["instruction"])


@command("extend 7 30")
@click.argument(
    "dispatch_id", metavar="ID", type=ID, shell_complete=completion.open_dispatches(*Worker)
)
@click.argument("minutes", type=Number())
def extend(dispatch_id: int, minutes: float, db: str | None, as_json: bool) -> None:
    """Move a running dispatch's deadline later by MINUTES."""
    with opened(db) as (ledger, now), ledger.transaction() as tx:
        data = steps.identify(recovery.extend(tx, _caller(tx, "extend"), dispatch_id, minutes, now))
    report(as_json, data, f"Dispatch {dispatch_id} now has until {data['deadline_at']}.")


@command("resume 3 4", "resume 3 --at plan", "resume 3 --accept 7")
@implementations_argument("IMPL...", required=True)
@click.option(
    "--at", "node", metavar="NODE", shell_complete=completion.nodes, help="Enter this node."
)
@click.option(
    "--accept", type=ID, metavar="ID", help="Route on this failed dispatch's late handoff."
)
@click.option("--dir", "directory", metavar="D", help="Move the work there, on this machine.")
def resume(
    implementation_ids: tuple[int, ...],
    node: str | None,
    accept: int | None,
    directory: str | None,
    db: str | None,
    as_json: bool,
) -> None:
    """Go on after a failure: by default, at the node that failed."""
    exclusive(at=node, accept=accept)
    ids = sorted(set(implementation_ids))
    if accept and len(ids) > 1:
        raise click.UsageError("--accept takes one IMPL.")
    directory = directory and _directory(directory)
    with opened(db) as (ledger, now):
        location = ledger.location
        with ledger.reading() as tx:
            named = [implementations.get(tx, id) for id in ids]
            caller = _caller(tx, "resume")
            for each in named:
                recovery.check_resumable(tx, caller, each, node, accept)
        for each in named:
            if not directory and location.is_home_of(each):
                making.restore(each, location, _warn)
                if trouble := trouble_with_place(each, location):
                    raise trouble
        with ledger.transaction() as tx:
            for each in named:
                place = place_after_move(each, directory, location) if directory else None
                recovery.resume(tx, caller, each.id, now, node=node, accept=accept, place=place)
            resumed = [implementations.get(tx, id) for id in ids]
    for each in resumed:
        if each.worktree and not each.branch and os.path.exists(each.worktree):
            release = location.command("release", each.id)
            _warn(f"its worktree, {each.worktree}, stays as it is until: {release}")
    lines = [_whereabouts(each) for each in resumed]
    if active := [each.id for each in resumed if each.active]:
        lines.append(_how_to_go_on(ledger.location, *active))
    report(as_json, {"implementations": [_standing(each) for each in resumed]}, "\n".join(lines))


@command("release 3 4")
@implementations_argument("IMPL...", required=True)
@click.option("--force", is_flag=True, help="Discard unsaved work too, and list it.")
def release(
    implementation_ids: tuple[int, ...], force: bool, db: str | None, as_json: bool
) -> None:
    """Remove finished implementations' worktrees: all of them, or none. The branches stay."""
    from os_sdlc.workflow import releasing

    with opened(db) as (ledger, now):
        with ledger.reading() as tx:
            named = [implementations.get(tx, id) for id in dict.fromkeys(implementation_ids)]
            caller = _caller(tx, "release")
        for each in named:
            caller.may_steer(each.id, "release")
        discarded = releasing.release(ledger, named, caller.source, now, force=force)
    lines, rows = [], []
    for each in named:
        released, lost = each.id in discarded, discarded.get(each.id, [])
        rows.append({**_standing(each), "released": released, "discarded": lost})
        branch = f"The branch {each.branch}" if each.branch else "Its branch"
        nothing = f"Implementation {each.id} has no worktree to remove."
        lines.append(f"Removed {each.worktree}. {branch} stays." if released else nothing)
        lines += [f"  discarded: {what}" for what in lost]
    report(as_json, {"implementations": rows}, "\n".join(lines))
