"""A task's story: the ledger's events give the order, and each step's files fill it in."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from functools import cache, partial
from typing import NamedTuple

from os_sdlc.errors import UnreadableMap
from os_sdlc.ledger import dispatches, events, families, gates, handoffs, maps, tasks
from os_sdlc.ledger.connection import Ledger, Transaction
from os_sdlc.ledger.dependencies import waiting
from os_sdlc.ledger.events import Event
from os_sdlc.model import (
    FAIL,
    Activity,
    Dispatch,
    EventKind,
    Node,
    Task,
    TaskState,
    Worker,
)
from os_sdlc.model.phrases import tasks_in_words
from os_sdlc.model.replies import EntryKind, Logs
from os_sdlc.system.files import stat_or_none
from os_sdlc.text import duration, one_line, time_or_none, timestamp
from os_sdlc.views.drawings import short_name
from os_sdlc.views.logs.page import Page, PageFull, Position, StepPosition, shortened
from os_sdlc.views.logs.step_log import LogFiles, StepLog, is_being_written, source_of
from os_sdlc.workflow.kinds import kind_if_known
from os_sdlc.workflow.scheduling.scheduler import is_paused
from os_sdlc.workflow.steps.explain import answer_commands, open_questions, reply_command
from os_sdlc.workflow.steps.needs import while_waiting

# An agent settles, and then says its last words. Whoever follows it waits this long for them.
_LINGERING = timedelta(seconds=10)
_WORTH_MENTIONING = timedelta(seconds=3)  # a wait that is often brief
NOTES = (EventKind.TOLD, EventKind.NOTED)
_HANDOFFS: dict[str | None, EntryKind] = {
    Worker.PERSON: EntryKind.NOTE,
    Worker.COMMAND: EntryKind.OUTPUT,
}
_NEWS: dict[str, str] = {
    EventKind.RESUMED: "Resumed",
    EventKind.LANDED: "Landed",
    EventKind.NOT_LANDED: "Not landed",
    EventKind.REVERTED: "Reverted",
    EventKind.RESTORED: "Restored",
    EventKind.PULL_REQUEST: "Pull request",
}


class StillSpeaking(Exception):
    """A step's ending must wait, and with it all that came after."""


class Story:
    """One task's part of a page. It moves the position on, and reads files in no transaction."""

    def __init__(
        self,
        ledger: Ledger,
        page: Page,
        task: Task,
        at: Position,
        now: datetime,
        *,
        following: bool,
    ) -> None:
        self._ledger, self._page, self._task = ledger, page, task
        self._at, self._now, self._following = at, now, following
        self._nodes: dict[str, Node] = {}
        self._dispatch = cache(partial(_dispatch_of, ledger, task.id))
        with ledger.reading() as tx:
            self._events = events.events_since(tx, task.id, at.event - 1)  # with the last one read
            with suppress(UnreadableMap):
                self._nodes = maps.of(tx, task).nodes
        for name, node in self._nodes.items():
            if node.parent:
                page.branches[task.id, name] = short_name(node)

    def unread(self) -> list[Event]:
        return [event for event in self._events if event.id > self._at.event]

    def _open_steps(self) -> list[Dispatch]:
        return list(filter(None, map(self._dispatch, self._at.steps)))

    def take(self, event: Event) -> None:
        dispatch = self._dispatch(event.dispatch_id) if event.dispatch_id else None
        if dispatch and event.kind == EventKind.DISPATCHED:
            self._at.steps[dispatch.id] = StepPosition()
        elif dispatch and event.kind == EventKind.SETTLED:
            self._end(dispatch, self._at.steps.setdefault(dispatch.id, StepPosition()))
            del self._at.steps[dispatch.id]
        elif dispatch and event.kind == EventKind.AWAITING:
            at = self._at.steps.setdefault(dispatch.id, StepPosition())
            self._read_step(dispatch, at, LogFiles(), finished=False)
            self._page.add(EntryKind.NOTICE, f"Its children: {event.detail}.", dispatch, event.time)
        elif event.kind in NOTES:
            with self._ledger.reading() as tx:
                self._say(EntryKind.NOTE, events.content_of(tx, event), self._task, event.time)
        elif event.kind in _NEWS:
            news = f"{_NEWS[event.kind]}: {one_line(event.detail)}"
            self._page.add(EntryKind.NOTICE, news, self._task, event.time)
        elif event.kind == EventKind.FINISHED:
            failed = event.detail != TaskState.COMPLETE
            self._page.add(EntryKind.FINISHED, event.detail, self._task, event.time, failed=failed)
        self._at.event = event.id

    def read_open_steps(self, until: datetime | None = None) -> None:
        for dispatch in self._open_steps():
            at, began = self._at.steps[dispatch.id], _beginning(dispatch)
            if began and (until is None or began <= until):
                self._read_step(dispatch, at, self._source(dispatch), finished=False, until=until)

    def _source(self, dispatch: Dispatch) -> LogFiles:
        if not self._ledger.location.is_home_of(self._task):  # here, its paths name other files
            return LogFiles(host=dispatch.host)
        with self._ledger.reading() as tx:
            return source_of(tx, dispatch, self._now)

    def _read_step(
        self,
        dispatch: Dispatch,
        at: StepPosition,
        source: LogFiles,
        *,
        finished: bool,
        until: datetime | None = None,
    ) -> None:
        if not at.announced:
            at.announced = True
            self._announce(dispatch, source)
        checkout = self._task.checkout or self._task.directory
        log = StepLog(self._ledger, self._page, dispatch, source, checkout, at)
        log.read(finished=finished, until=until)
        is_due = finished or self._now - (dispatch.started_at or self._now) > _WORTH_MENTIONING
        absent = not at.files and self._why_absent(dispatch, source, finished)
        if absent and (is_due or not self._following) and "absent" not in at.notices:
            at.notices.append("absent")
            self._page.add(EntryKind.NOTICE, absent, dispatch)

    def _announce(self, dispatch: Dispatch, source: LogFiles) -> None:
        node = self._nodes.get(dispatch.node)
        question = shortened(node.text) if node and dispatch.worker == Worker.PERSON else ""
        began = _beginning(dispatch) or dispatch.created_at
        self._page.add(
            EntryKind.STEP, question, dispatch, began, worker=dispatch.worker, host=source.host
        )
        if _is_a_script(dispatch):
            with self._ledger.reading() as tx:
                self._say(EntryKind.COMMAND, gates.command_of(tx, dispatch), dispatch, began)

    def _why_absent(self, dispatch: Dispatch, source: LogFiles, finished: bool) -> str | None:
        has_none = dispatch.worker in (Worker.PERSON, Worker.CHILDREN)
        if not dispatch.started_at or has_none or stat_or_none(source.path):
            return None
        if not self._ledger.location.is_home_of(self._task):
            return f"Its log is on the machine {one_line(self._task.machine)}: read it there."
        if source.is_transcript:
            where = f" at {one_line(source.path, 1000)}" if source.path else ""
            return f"No transcript of its agent was found{where}."
        is_gone = finished and source.path and (source.stderr or _is_a_script(dispatch))
        return "It has no log here: pruned, or never written." if is_gone else None

    def _end(self, dispatch: Dispatch, at: StepPosition) -> None:
        source, ended = self._source(dispatch), dispatch.settled_at or self._now
        is_recent = self._following and self._now - ended < _LINGERING
        if is_recent and is_being_written(source, dispatch):
            raise StillSpeaking
        self._read_step(dispatch, at, source, finished=True)
        is_silent_check = _is_a_script(dispatch) and stat_or_none(source.path)
        if not (at.files or is_silent_check):  # the handoff is all that there is to read
            with self._ledger.reading() as tx:
                handoff = handoffs.get(tx, dispatch.id).content
            self._say(_HANDOFFS.get(dispatch.worker, EntryKind.SAID), handoff, dispatch, ended)
        self._page.add(
            EntryKind.ENDED,
            _ending_in_words(dispatch),
            dispatch,
            ended,
            failed=bool(dispatch.reason) or dispatch.verdict == FAIL,
            verdict=dispatch.verdict,
            reason=dispatch.reason,
            cause=dispatch.cause,
        )

    def _say(
        self, kind: EntryKind, text: str | None, about: Dispatch | Task, time: datetime
    ) -> None:
        if text:
            self._page.spend(len(text))
            self._page.add(kind, shortened(text), about, time)

    def tell_waits(self) -> None:
        pending = self._open_steps()
        if not (self._task.active and all(each.pending for each in pending)):
            return  # it is over, or has just moved on
        with self._ledger.reading() as tx:
            waits = list(waits_of(tx, self._task, pending, self._nodes))
        latest = self._events[-1].time if self._events else self._task.created_at
        if self._following and self._task.begun and self._now - latest < _WORTH_MENTIONING:
            waits = [
                each for each in waits if each.key in self._at.waits or not each.is_often_brief
            ]
        for wait in waits:
            if wait.key not in self._at.waits:
                self._page.add(
                    EntryKind.WAITING,
                    wait.text,
                    wait.dispatch or self._task,
                    commands=list(wait.commands),
                    resumes_at=time_or_none(wait.dispatch and wait.dispatch.resumes_at),
                )
        self._at.waits = [wait.key for wait in waits]


def _dispatch_of(ledger: Ledger, task_id: int, id: int) -> Dispatch | None:
    with ledger.reading() as tx:
        found = dispatches.find(tx, id)
    return found if found and found.task_id == task_id else None


def _is_a_script(dispatch: Dispatch) -> bool:
    kind = kind_if_known(dispatch.kind)
    return bool(kind and kind.only_runs_script)


def _beginning(dispatch: Dispatch) -> datetime | None:
    return dispatch.created_at if dispatch.worker == Worker.PERSON else dispatch.started_at


def _ending_in_words(dispatch: Dispatch) -> str:
    began, ended = _beginning(dispatch), dispatch.settled_at
    took = f" after {duration((ended - began).total_seconds())}" if began and ended else ""
    detail = one_line(dispatch.detail or "", 1000)
    if dispatch.reason:
        return f"failed{took}, {dispatch.cause or dispatch.reason}: {detail}"
    return f"{one_line(dispatch.verdict or '')}{took}{detail and f' ({detail})'}"


class Wait(NamedTuple):
    text: str
    dispatch: Dispatch | None = None
    commands: Sequence[str] = ()
    is_often_brief: bool = False  # as between any two steps

    @property
    def key(self) -> str:
        return f"{self.dispatch.id if self.dispatch else ''} {self.text}"


def waits_of(
    tx: Transaction, task: Task, pending: list[Dispatch], nodes: Mapping[str, Node]
) -> Iterator[Wait]:
    if pending:
        yield from filter(None, (_wait_of(tx, each, nodes.get(each.node)) for each in pending))
    elif awaited := waiting(tx, [task]).get(task.id):
        others = tasks_in_words([each.id for each in awaited])
        needs = while_waiting(tx.location, task, awaited)
        text = f"Waiting for {others}. {needs['question'] or ''}".strip()
        yield Wait(text, commands=needs["commands"])
    elif open_questions(tx, task):
        yield Wait(
            "Waiting for a person to answer.", commands=[reply_command(tx.location, task.id)]
        )
    elif not is_paused(tx, task):
        text = f"Waiting for a runner or an orchestrator to hand out {task.node}."
        yield Wait(text, is_often_brief=True)
    is_held_back = not pending or any(each.resumes_at for each in pending)
    if is_held_back and is_paused(tx, task):
        unpause = tx.location.command("unpause", *([task.id] if task.paused_at else []))
        yield Wait("Paused.", commands=[unpause])


def _wait_of(tx: Transaction, dispatch: Dispatch, node: Node | None) -> Wait | None:
    if dispatch.worker == Worker.PERSON:
        commands = answer_commands(tx.location, dispatch, node) if node else []
        return Wait("Waiting for a person to answer.", dispatch, commands)
    if dispatch.resumes_at:
        return Wait(f"Waiting out a usage limit, until {timestamp(dispatch.resumes_at)}.", dispatch)
    if dispatch.activity == Activity.NEEDS_RESPONSE:
        return Wait("Waiting for a person, at the host's permission prompt.", dispatch)
    if dispatch.unattended:
        run = tx.location.command("run", dispatch.task_id)
        return Wait("Nobody is looking at this wait any more.", dispatch, [run])
    if dispatch.activity == Activity.QUEUED:
        return Wait("Waiting for its turn.", dispatch, is_often_brief=True)
    if dispatch.activity == Activity.NOT_STARTED:
        return Wait(f"Waiting for {dispatch.node} to be started.", dispatch, is_often_brief=True)
    return None


class Reading:
    """One page of a task's story, with its descendants' woven in by the order of events."""

    def __init__(
        self, ledger: Ledger, id: int, at: Position, now: datetime, *, raw: bool, following: bool
    ) -> None:
        self._at, self._page = at, Page(raw=raw, hiding=ledger.location.values_to_hide())
        # The task before its events, so that a finished one has them all; and a parent's events
        # before its children, so that none of those is missing.
        with ledger.reading() as tx:
            self._task = tasks.get(tx, id)
        self._stories = [Story(ledger, self._page, self._task, at, now, following=following)]
        with ledger.reading() as tx:
            below = tasks.with_ids(tx, families.descendants(tx, [id]))
        for task in below:
            if task.begun or not task.active:  # hundreds may wait for their turn
                own = at.descendants.setdefault(task.id, Position())
                self._stories.append(Story(ledger, self._page, task, own, now, following=following))

    def read(self) -> Logs:
        more, state = False, self._task.state
        try:
            is_up_to_date = self._take_events()
            for story in self._stories:
                story.read_open_steps()
                if is_up_to_date:
                    story.tell_waits()
            state = state if is_up_to_date else TaskState.ACTIVE
        except PageFull:
            more = True
        return {
            "implementation_id": self._task.id,
            "entries": self._page.entries,
            "implementation_state": str(state),
            "position": self._at.saved(),
            "more": more,
        }

    def _take_events(self) -> bool:
        """Return False if some must wait for an agent's last words."""
        unread = [(event, story) for story in self._stories for event in story.unread()]
        for event, story in sorted(unread, key=lambda pair: pair[0].id):
            self._page.stop_if_full()
            for each in self._stories if event.kind in NOTES else ():
                each.read_open_steps(until=event.time)
            try:
                story.take(event)
            except StillSpeaking:
                return False
        return True
