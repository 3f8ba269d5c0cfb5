"""What a person can do from a page. Each is a POST of JSON, and acts once or says why not."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from flask import Flask, abort, request

from os_sdlc.api.landing import LandOptions
from os_sdlc.api.replies import Landed
from os_sdlc.api.web_page import Course, Ways
from os_sdlc.client import Client
from os_sdlc.errors import Problem, WrongUsage, as_problem
from os_sdlc.model import EventKind, Json, LandingState
from os_sdlc.model.observer import Observer
from os_sdlc.model.phrases import counted, tasks_in_words
from os_sdlc.model.rows import History
from os_sdlc.text import MAX_TEXT_BYTES, one_line
from os_sdlc.views.board_rules import is_held
from os_sdlc.web import offers
from os_sdlc.web.app import forbidden, in_the_pages_words, naming_fields

_REMEMBERED = 1000


def with_remarks(note: str, remarks: Iterable[Json]) -> str:
    ordered = sorted(remarks, key=lambda each: (each["path"], each["line"]))
    return "\n\n".join(filter(None, (note.strip(), *map(_in_words, ordered))))


def _in_words(remark: Json) -> str:
    # The code is quoted too, since its line may have moved by the time that an agent reads this.
    where = f"{one_line(remark['path'], 1000)}:{remark['line']}"
    removed = " (a line that was removed)" if remark["removed"] else ""
    return f"{where}{removed}\n> {one_line(remark['code'])}\n{remark['text'].strip()}"


class _Landing(Observer):
    """A `land` or a `revert` in a thread of its own, so that it outlasts its request."""

    def __init__(self, client: Client, work: Callable[[Client], Landed]) -> None:
        self.has_begun = threading.Event()
        self.refusal: Problem | None = None
        self.reply: Landed = {"implementations": []}
        client.report_to(self)
        self.thread = threading.Thread(target=self._run, args=(client, work))
        self.thread.start()

    def landing_began(self) -> None:
        self.has_begun.set()

    def _run(self, client: Client, work: Callable[[Client], Landed]) -> None:
        try:
            self.reply = work(client)
        except Exception as error:
            self.refusal = as_problem(error)
        finally:
            self.has_begun.set()


class Landings:
    """Only their threads. How each stands and how it ended are in the ledger."""

    def __init__(self, db: str | None) -> None:
        self._db = db
        self._running: list[_Landing] = []

    def begin(self, work: Callable[[Client], Landed]) -> None:
        """Return once the ledger knows of it, or raise what refused it."""
        landing = _Landing(Client(self._db), work)
        self._running = [*(each for each in self._running if each.thread.is_alive()), landing]
        landing.has_begun.wait()
        if landing.refusal:
            raise landing.refusal

    def stop(self) -> Iterator[str]:
        """Stop those that are under way, and say what became of each of their tasks."""
        running = [each for each in self._running if each.thread.is_alive()]
        for each in running:
            each.interrupted = True
        for each in running:
            each.thread.join()
            for ended in each.reply["implementations"]:
                remedy = f"\n  fix: {one_line(ended['remedy'])}" if ended["remedy"] else ""
                yield f"Task {ended['implementation_id']}: {one_line(ended['detail'])}{remedy}"


class Done(NamedTuple):
    message: str
    keeps_the_note: bool = False  # no agent will read it, so the browser holds on to it


class Actions:
    """Each takes a form's fields, and returns what to tell the person."""

    def __init__(self, client: Client, landings: Landings) -> None:
        self._client, self._landings = client, landings

    def answer(self, form: Json) -> Done:
        task, verdict = self._as_drawn(form), form["verdict"]
        id = task["implementation_id"]
        self._require_informed(task, form, self._ways(id).answers[verdict], verdict)
        if not self._client.answer(int(form["dispatch"]), verdict, note=_note(form))["accepted"]:
            raise _out_of_date(f"the question of task {id} has been answered already")
        return self._with_the_note(id, form, f"Task {id}: answered {verdict}.")

    def resume(self, form: Json) -> Done:
        task = self._as_drawn(form)
        id, at = task["implementation_id"], form.get("at")
        if (ids := [int(each) for each in form.get("ids") or [id]]) != [id]:
            self._client.resume(*ids, at=at)
            return Done(f"Resumed {tasks_in_words(ids)}.", keeps_the_note=True)
        ways, accept, no_wait = self._ways(id), form.get("accept"), bool(form.get("no_wait"))
        if not (accept or no_wait) and (node := at or ways.usual) in ways.nodes:
            self._require_informed(task, form, ways.nodes[node], node)
        self._client.resume(id, at=at, accept=accept, no_wait=no_wait, note=_note(form))
        what = "answered" if form.get("is_a_reply") else f"resumed at {at}" if at else "resumed"
        return self._with_the_note(id, form, f"Task {id}: {what}.")

    def send_back(self, form: Json) -> Done:
        id = self._as_drawn(form)["implementation_id"]
        attempt = self._ways(id).attempt
        if not (_note(form) or (attempt and attempt.is_mendable)):
            raise WrongUsage(
                f"Say what is to change in task {id}, in a note or a remark on a line."
            )
        self._client.resume(id, at=form["at"], note=_note(form))
        return Done(f"Task {id}: sent back to {form['at']}.")

    def tell(self, form: Json) -> Done:
        id, note = int(form["task"]), _note(form)
        events = self._client.implementation_status(id)["events"]
        if any(each["kind"] == EventKind.TOLD and each["content"] == note for each in events):
            raise _out_of_date(f"task {id} has this note already")
        if (told := self._client.tell(id, note))["running"]:
            return Done(f"Task {id}: its agent gets the note while it works.")
        if self._client.agent_is_due(id):
            return Done(
                f"Task {id}: the note is for its next agent. {told['advice'] or ''}".strip()
            )
        return self._with_the_note(id, form, f"Task {id}: the note is stored.")

    def extend(self, form: Json) -> Done:
        id, minutes = int(form["task"]), _number(form, "minutes", "“minutes”")
        dispatches = self._client.implementation_status(id)["dispatches"]
        dispatch = {each["dispatch_id"]: each for each in dispatches}[int(form["dispatch"])]
        if dispatch["deadline_at"] != form["deadline"]:
            raise _out_of_date(f"the deadline of task {id} has changed since this was shown")
        self._client.extend(dispatch["dispatch_id"], minutes)
        return Done(f"Task {id}: {dispatch['node']} has {counted(minutes, 'more minute')}.")

    def pause(self, form: Json) -> Done:
        ids, subject = _task_or_all(form)
        if not (reply := self._client.pause(*ids))["changed"]:
            has_ended = ids and not reply["implementations"][0]["paused"]
            raise _out_of_date(f"{subject} {'has ended' if has_ended else 'is paused already'}")
        return Done(f"Paused {subject}. What is running goes on.")

    def unpause(self, form: Json) -> Done:
        ids, subject = _task_or_all(form)
        reply = self._client.unpause(*ids)
        if reply["ledger_paused"]:
            return Done(f"The whole ledger is paused, so {subject} still is. Unpause on the board.")
        if not reply["changed"]:
            raise _out_of_date(f"{subject} is not paused")
        return Done(f"Unpaused {subject}.")

    def cancel(self, form: Json) -> Done:
        task = self._as_drawn(form)
        id = task["implementation_id"]
        if not (self._client.cancel(id)["changed"] or task["awaits_resume"]):
            raise _out_of_date(f"task {id} has ended already")
        fate = "given up" if task["awaits_resume"] else "cancelled"
        return Done(f"Task {id}: {fate}. Its files stay as they are.")

    def start(self, form: Json) -> Done:
        is_usual = form["map"] == self._client.settings().map  # which may be a path
        started = self._client.start(
            form["text"],
            map=None if is_usual else self._client.require_named(form["map"]),
            vars={"check": form["check"]} if form.get("check", "").strip() else {},
            worktree=bool(form.get("worktree")),
            after=form.get("after") or (),
            priority=_number(form, "priority", "“Priority”") if form.get("priority") else 0,
        )
        return Done(f"Queued as task {started['implementation_id']}.")

    def follow_up(self, form: Json) -> Done:
        started = self._client.start(follow_up=int(form["follow_up"]))
        if not started["created"]:
            raise _out_of_date(f"it is queued already, as task {started['implementation_id']}")
        return Done(f"Queued as task {started['implementation_id']}.")

    def land(self, form: Json) -> Done:
        """As one batch. One that is refused does not stop the others."""
        asked, refused = {}, []
        for each in form["tasks"]:
            try:
                asked[int(each["task"])] = self._options_to_land(each)
            except Problem as problem:
                refused.append(problem)
        if not asked:
            raise refused[0] if refused else WrongUsage("Choose the tasks to land.")
        self._landings.begin(lambda client: client.land_each(asked))
        left_out = (f"Left out: {_why(each)}." for each in refused)
        return Done("\n".join([f"Landing {tasks_in_words(sorted(asked))}.", *left_out]))

    def revert(self, form: Json) -> Done:
        id = self._as_drawn(form)["implementation_id"]
        if (ways := self._ways(id)).is_landing:
            raise _out_of_date(f"task {id} is being reverted already")
        if (later := form.get("later", [])) != ways.reverts_with:
            raise _out_of_date(f"other work that came after task {id} has landed, or was reverted")
        ids = sorted([id, *later])
        self._landings.begin(lambda client: client.revert(*ids, check=form.get("check") or None))
        return Done(f"Reverting {tasks_in_words(ids)}.")

    def go_on(self, form: Json) -> Done:
        """With the tasks that a red base has stopped."""
        drawn = [(self._as_drawn(each), each) for each in form["tasks"]]
        to_land = [each for task, each in drawn if task["landing"] == LandingState.READY]
        to_resume = [(task, each) for task, each in drawn if each not in to_land]
        for task, each in to_resume:
            ways = self._ways(task["implementation_id"])
            self._require_informed(task, each, ways.nodes.get(ways.usual or "", Course()), "")
        said = []
        if ids := [task["implementation_id"] for task, _ in to_resume]:
            self._client.resume(*ids)
            said.append(f"Resumed {tasks_in_words(ids)}.")
        if to_land:
            said.append(self.land({"tasks": to_land}).message)
        return Done("\n".join(said))

    def _ways(self, id: int) -> Ways:
        return self._client.ways([id])[id]

    def _as_drawn(self, form: Json) -> History:
        """The form's task, unless that has moved on since the form was drawn."""
        task = self._client.implementation_status(id := int(form["task"]))
        if "stamp" in form and offers.stamp(task, task["dispatches"]) != form["stamp"]:
            raise _out_of_date(f"task {id} has moved on since this was shown")
        return task

    def _options_to_land(self, form: Json) -> LandOptions:
        id = int(form["task"])
        if (ways := self._ways(id)).is_landing:
            raise _out_of_date(f"task {id} is landing already")
        if self._as_drawn(form)["landing"] != LandingState.READY:
            raise _out_of_date(f"task {id} is not ready to land")
        check = form.get("check", "").strip()
        if not (check or ways.has_check):
            raise WrongUsage(f"Task {id} has no check, and only work that passes one lands.")
        tree = self._tree_as_read(id, form.get("version"))
        # Other work than was held may have other concerns, or none. The landing looks afresh.
        approve = tree if form.get("approve") and tree == ways.held_tree else None
        return LandOptions(None if ways.has_check else check, form.get("base"), None, tree, approve)

    def _tree_as_read(self, id: int, version: str | None) -> str | None:
        """Its tree now, if its own change is still the one that the browser showed."""
        if not version:
            raise _unread(f"the change of task {id} has not been shown yet")
        new = self._client.change(id, version)
        if new.version != version and (new.files or not new.since):
            raise _unread(f"the work of task {id} has changed since you read it")
        return new.tree

    def _require_informed(self, task: History, form: Json, course: Course, choice: str) -> None:
        """Before an answer or a resume. Only one that approves the work needs the current diff."""
        id = task["implementation_id"]
        if form.get("is_a_reply") and not _note(form):
            raise WrongUsage(f"Write your answer to the agent of task {id} first.")
        if course.approves and (form.get("version") or is_held(task)):
            self._tree_as_read(id, form.get("version"))
        ends = (course.approves or course.abandons) and not course.reaches_an_agent
        if ends and _note(form) and not form.get("anyway"):
            message = f"After {choice}, no agent of task {id} will read {_what_was_written(form)}."
            raise Problem("note_unread", message, "send the work to an agent")

    def _with_the_note(self, id: int, form: Json, message: str) -> Done:
        if not _note(form) or self._client.agent_is_due(id):
            return Done(message)
        unread = (
            f"No agent is due to read {_what_was_written(form)}, so the task's page keeps that."
        )
        return Done(f"{message}\n{unread}", keeps_the_note=True)


_NAMES = (
    *("answer", "resume", "send_back", "tell", "extend", "pause", "unpause", "cancel"),
    *("start", "follow_up", "land", "revert", "go_on"),
)


def add_actions(app: Flask, db: str | None, landings: Landings) -> None:
    app.config["MAX_CONTENT_LENGTH"] = 2 * MAX_TEXT_BYTES
    one_at_a_time = threading.Lock()
    done: dict[str, Json] = {}  # by the name that the page gave its request

    @app.post("/actions/<name>")
    def act(name: str) -> tuple[Json, int]:
        if request.origin != f"http://{request.host}":
            return forbidden()
        if name not in _NAMES or not isinstance(form := request.get_json(), dict):
            abort(400)
        once, warnings = str(form.get("once"))[:100], list[str]()
        actions = Actions(Client(db, on_warning=warnings.append), landings)
        with one_at_a_time:
            if "once" not in form or once not in done:
                try:
                    done[once] = _carry_out(getattr(actions, name), form)._asdict()
                except Exception as error:
                    return {"error": in_the_pages_words(as_problem(error)).as_json()}, 409
                done[once]["warnings"] = list(map(naming_fields, warnings))
                if len(done) > _REMEMBERED:
                    del done[next(iter(done))]
            return done[once], 200


def _carry_out(action: Callable[[Json], Done], form: Json) -> Done:
    try:
        return action(form)
    except (KeyError, ValueError) as error:
        raise WrongUsage(f"A field of the form is missing or wrong: {error}.") from None


def _note(form: Json) -> str:
    return with_remarks(form.get("note", ""), form.get("remarks", ()))


def _what_was_written(form: Json) -> str:
    written = {"note": form.get("note", "").strip(), "remarks": form.get("remarks")}
    return "your " + " and ".join(name for name, given in written.items() if given)


def _number(form: Json, name: str, label: str) -> int:
    try:
        return int(form[name])
    except ValueError:
        raise WrongUsage(f"{label} takes a whole number.") from None


def _task_or_all(form: Json) -> tuple[Sequence[int], str]:
    return ([int(form["task"])], f"task {form['task']}") if "task" in form else ([], "the ledger")


_NOTHING = "Nothing was done: "


def _out_of_date(why: str) -> Problem:
    return Problem("out_of_date", f"{_NOTHING}{why}.", "look at it again")


def _unread(why: str) -> Problem:
    return Problem("unread", f"{_NOTHING}{why}.", "read it on the task's page")


def _why(refusal: Problem) -> str:
    return refusal.message.removeprefix(_NOTHING).rstrip(".")
