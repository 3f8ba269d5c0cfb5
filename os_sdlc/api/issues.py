"""`--issues LABEL`: the open issues that have a label, as a backlog."""

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain

from os_sdlc.api.backlog import start_issues
from os_sdlc.api.context import Context
from os_sdlc.api.replies import Backlog
from os_sdlc.api.start import Planner, StartOptions
from os_sdlc.backlog.entries import title_of
from os_sdlc.backlog.issues import key_of, named_blockers, repository_in
from os_sdlc.errors import Problem, WrongUsage, as_problem
from os_sdlc.forges import forge_of
from os_sdlc.forges.protocol import Forge, Unavailable
from os_sdlc.ledger import tasks
from os_sdlc.ledger.connection import connect, is_made
from os_sdlc.model import Json
from os_sdlc.model.observer import Observer
from os_sdlc.system.git import ShouldStop
from os_sdlc.text import one_line
from os_sdlc.workflow.sweep.sweep import TICK_SECONDS

EVERY_SECONDS = 300


def start_labelled(
    context: Context, label: str, options: StartOptions, dry_run: bool, forge: Forge | None = None
) -> Backlog:
    if not label.strip():
        raise WrongUsage("--issues takes a label.")
    planner = Planner(context, options)
    forge = forge or forge_of(planner.place.directory, planner.tracker_remote)
    issues = forge.open_issues(label.strip())
    known = _stored_titles(context, planner, [each.record for each in issues])
    writers = forge.writers_among(
        {record["url"]: author for author, record in issues if record["number"] not in known}
    )
    records, new, refused = [], [], {}
    for author, record in issues:
        # Whoever reads our reply may be an agent, so it has none of a stranger's words.
        bare = {name: record[name] for name in ("number", "url", "state")}
        if (title := known.get(number := record["number"])) is not None:  # it is read only once
            records.append({**bare, "title": title})
        elif author in writers:
            records.append(record)
            new.append(record)
        else:
            records.append({**bare, "title": f"An issue by {one_line(author.login)}"})
            start = context.command("start", "--backlog", "-", *_flags_of(options))
            export = forge.command_to_export(number, record["blockedBy"])
            anyway = f"read {record['url']}, and to start it anyway: {export} | {start}"
            refused[number] = f"its author has no write access; {anyway}"
    _add_states_of_named_blockers(forge, new, {each["number"] for each in records})
    return start_issues(context, records, refused, options, dry_run)


def _stored_titles(context: Context, planner: Planner, records: Sequence[Json]) -> dict[int, str]:
    """By number. `gh-N` names no repository, so another's issue of that number may have it."""
    if not is_made(context.location):
        return {}
    keys = [
        (key_of(each["number"], None), key_of(each["number"], repository_in(each["url"])))
        for each in records
    ]
    with connect(context.location) as ledger, ledger.reading() as tx:
        ids = tasks.ids_of_keys(tx, planner.key_scope, chain(*keys))
        texts = tasks.texts_of(tx, ids.values())
    titles = {}
    for record, (short, full) in zip(records, keys, strict=True):
        if id := ids.get(full) or ids.get(short):
            titles[record["number"]] = title = title_of(texts[id])
            if full not in ids and title != title_of(record["title"]):
                context.observer.warn(
                    f"the key {short} was started with another title, '{one_line(title, 80)}'; "
                    f"if {record['url']} is other work, start it by itself with --key {full}"
                )
    return titles


def _flags_of(options: StartOptions) -> list[str]:
    given = [
        ("--map", options.map),
        ("--dir", options.directory),
        ("--base", options.base),
        ("--prepare", options.prepare),
        ("--priority", str(options.priority) if options.priority else None),
        *(("--after", each) for each in options.after),
        *(("--set", f"{name}={value}") for name, value in options.vars.items()),
    ]
    flags = [word for flag, value in given if value is not None for word in (flag, value)]
    return flags + {True: ["--worktree"], False: ["--no-worktree"], None: []}[options.worktree]


def _add_states_of_named_blockers(forge: Forge, records: Sequence[Json], listed: set[int]) -> None:
    """For those that only an issue's text names. Otherwise an open one would count as done."""
    ours = (None, str(forge.project).lower())
    named = [
        (record, number)
        for record in records
        for repository, number in named_blockers(record["body"] or "")
        if repository in ours and number not in listed
    ]
    states = {each["number"]: each for each in forge.issue_states(sorted({n for _, n in named}))}
    for record, number in named:
        record["blockedBy"] += [states[number]] if number in states else []


@contextmanager
def taking_issues(
    context: Context, label: str, *, watches: bool, interrupted: ShouldStop
) -> Iterator[None]:
    """For `run`: start them now, and if it watches, every few minutes until the block ends."""
    has_ended = threading.Event()
    intake = _Intake(context, label, lambda: interrupted() or has_ended.is_set())
    try:
        intake.take()
    except Unavailable as outage:  # any other trouble is for the person, who is still there
        if not watches:
            raise
        intake.warn(f"no issue was read: {outage.message}")
    thread = threading.Thread(target=intake.keep_taking if watches else None, args=(has_ended,))
    thread.start()
    try:
        yield
    finally:
        has_ended.set()
        thread.join()


class _Intake(Observer):
    """It says each thing once, however often it looks."""

    def __init__(self, context: Context, label: str, should_stop: ShouldStop) -> None:
        self._progress, self._label = context.observer, label
        self._said: set[str] = set()
        self._context = Context(context.db, context.directory, self)
        self._context.environment = context.environment
        self._options = StartOptions(None, {}, None, None, (), 0, None, None, None, None)
        planner = Planner(context, self._options)
        self._forge = forge_of(planner.place.directory, planner.tracker_remote, should_stop)

    def warn(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            self._progress.held_up(None, text)

    def take(self) -> None:
        started = start_labelled(self._context, self._label, self._options, False, self._forge)
        for each in (each for each in started["implementations"] if each["created"]):
            title = one_line(each["task"].partition("\n")[0], 80)
            self.warn(f"started task {each['implementation_id']} ({each['key']}): {title}")
        for skipped in started["skipped"]:
            self.warn(f"skipped issue #{skipped['line']}, {skipped['reason']}")

    def keep_taking(self, has_ended: threading.Event) -> None:
        last = time.time()  # not a timer, which would stop while the machine sleeps
        while not has_ended.wait(TICK_SECONDS):
            if abs(time.time() - last) >= EVERY_SECONDS:
                last = time.time()
                try:
                    self.take()
                except (Problem, OSError) as error:
                    self.warn(f"no issue was read: {as_problem(error)}")
