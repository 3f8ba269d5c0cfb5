"""What a person can do from a page. Each is a POST of JSON, and acts once or not at all."""

import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from flask import Flask, abort, request

from os_sdlc.client import Client
from os_sdlc.errors import Problem, WrongUsage, as_problem
from os_sdlc.model import Json
from os_sdlc.model.observer import Observer
from os_sdlc.model.phrases import counted
from os_sdlc.text import MAX_TEXT_BYTES, one_line
from os_sdlc.web import offers
from os_sdlc.web.app import forbidden

_OUTPUT_BYTES = 2000


_REMEMBERED = 1000


def with_remarks(note: str, remarks: Iterable[Json]) -> str:
    ordered = sorted(remarks, key=lambda each: (each["path"], each["line"]))
    return "\n\n".join(filter(None, (note.strip(), *map(_in_words, ordered))))


def _in_words(remark: Json) -> str:
    # The code is quoted too, since its line may have moved by the time that an agent reads this.
    where = f"{one_line(remark['path'], 1000)}:{remark['line']}"
    removed = " (a line that was removed)" if remark["removed"] else ""
    return f"{where}{removed}\n> {one_line(remark['code'])}\n{remark['text'].strip()}"


@dataclass
class LandingProgress(Observer):
    task_id: int
    tree: str  # that the person was shown
    check: str | None
    base: str | None
    after_dispatch: int  # the task's latest
    approves: bool  # the concerns that were shown beside that tree
    news: str = "waiting for the landings before it"
    output: bytes = b""  # the end of its check's
    result: str | None = None
    remedy: str | None = None

    def say(self, news: str) -> None:
        self.news = one_line(news).removeprefix(f"task {self.task_id}: ")

    def show(self, stream: int, output: bytes) -> None:
        self.output = (self.output + output)[-_OUTPUT_BYTES:]

    @property
    def went_well(self) -> bool:
        return self.result in ("landed", "nothing")


class Landings:
    def __init__(self, db: str | None) -> None:
        self._db = db
        self._turn = threading.Lock()
        self._one_by_one = ThreadPoolExecutor(1)
        self.latest: dict[int, LandingProgress] = {}  # those under way, and the rest of their batch

    def add(self, wanted: Sequence[LandingProgress]) -> int:
        """Return how many were not under way already."""
        with self._turn:
            busy = {id for id, each in self.latest.items() if not each.result}
            new = {each.task_id: each for each in wanted}
            new = {id: each for id, each in new.items() if id not in busy}
            self.latest = (self.latest if busy else {}) | new
        for each in new.values():
            self._one_by_one.submit(self._land, each)
        return len(new)

    def forget_if_moved_on(self, id: int, latest_dispatch: int) -> None:
        """How a landing ended says nothing of work that was done since."""
        with self._turn:
            old = self.latest.get(id)
            if old and old.result and latest_dispatch > old.after_dispatch:
                self.latest = {each: kept for each, kept in self.latest.items() if each != id}

    def close(self) -> None:
        """Finish the landing that is under way, and begin no more."""
        self._one_by_one.shutdown(cancel_futures=True)

    def _land(self, progress: LandingProgress) -> None:
        client = Client(self._db)
        client.report_to(progress)
        progress.news = "committing and merging"
        try:
            [ended] = client.land(
                progress.task_id,
                expect=progress.tree,
                approve=progress.tree if progress.approves else None,
                check=progress.check,
                base=progress.base,
            )["implementations"]
            progress.news, progress.remedy = ended["detail"], ended["remedy"]
            progress.result = ended["result"]
        except Exception as error:
            problem = as_problem(error)
            progress.news, progress.remedy = problem.message, problem.remedy
            progress.result = "blocked"


class Actions:
    """Each takes a form's fields, and returns what to tell the person."""

    def __init__(self, client: Client, landings: Landings) -> None:
        self._client, self._landings = client, landings

    def answer(self, form: Json) -> str:
        self._require_unchanged(form)
        id, verdict = int(form["dispatch"]), form["verdict"]
        is_in_doubt = form.get("remarks") and not form.get("anyway")
        if is_in_doubt and self._client.leads_past_agents(id, verdict):
            message = f"After {verdict}, no agent is due to read your remarks."
            raise Problem("remarks_unread", message, "send the work back")
        reply = self._client.answer(id, verdict, note=_note(form))
        if not reply["accepted"]:
            raise _out_of_date("the question has been answered already")
        return f"Answered {verdict}."

    def resume(self, form: Json) -> str:
        self._require_unchanged(form)
        self._client.resume(
            *map(int, form.get("ids") or [form["task"]]),
            at=form.get("at"),
            accept=form.get("accept"),
            no_wait=bool(form.get("no_wait")),
            note=_note(form),
        )
        return "Resumed."

    def send_back(self, form: Json) -> str:
        if not (note := _note(form)):
            raise WrongUsage("Say what is to change, in a note or in a remark on a line.")
        self._client.resume(int(form["task"]), at=form["at"], note=note)
        return f"Sent back to {form['at']}."

    def tell(self, form: Json) -> str:
        told = self._client.tell(int(form["task"]), _note(form))
        return told["advice"] or "Its agents will get the note."

    def extend(self, form: Json) -> str:
        self._client.extend(int(form["dispatch"]), float(form["minutes"]))
        return f"It has {form['minutes']} more minutes."

    def pause(self, form: Json) -> str:
        self._client.pause(*_task_if_any(form))
        return "Paused. What is running goes on."

    def unpause(self, form: Json) -> str:
        still = self._client.unpause(*_task_if_any(form))["ledger_paused"]
        return "The whole ledger is still paused." if still else "Unpaused."

    def cancel(self, form: Json) -> str:
        self._client.cancel(int(form["task"]))
        return "Cancelled. Its files stay as they are."

    def start(self, form: Json) -> str:
        is_usual = form["map"] == self._client.settings().map  # which may be a path
        started = self._client.start(
            form["text"],
            map=None if is_usual else self._client.require_named(form["map"]),
            vars={"check": form["check"]} if form.get("check") else {},
            worktree=bool(form.get("worktree")),
            after=form.get("after") or (),
            priority=int(form.get("priority") or 0),
        )
        return f"Queued as task {started['implementation_id']}."

    def land(self, form: Json) -> str:
        if not (shown := {int(each["task"]): each for each in form["tasks"]}):
            raise WrongUsage("Choose the tasks to land.")
        if not all(each["tree"] for each in shown.values()):
            raise WrongUsage("Its change has not been shown yet. Open the task, and land it there.")
        ordered = [(id, shown[id]) for id in self._client.landing_order(shown)]
        count = self._landings.add(
            [
                LandingProgress(
                    id,
                    each["tree"],
                    each.get("check") or None,
                    each.get("base"),
                    self._latest_of(id),
                    bool(each.get("approve")),
                )
                for id, each in ordered
            ]
        )
        return f"Landing {counted(count, 'task')}." if count else "It is landing already."

    def require_current(self, form: Json) -> None:
        if "stamp" in form:
            history = self._client.implementation_status(int(form["task"]))
            if offers.stamp(history, history["dispatches"]) != form["stamp"]:
                raise _out_of_date(f"task {form['task']} has moved on")

    def _latest_of(self, id: int) -> int:
        return offers.latest_id(self._client.implementation_status(id)["dispatches"])

    def _require_unchanged(self, form: Json) -> None:
        """An answer or a resume may send the work on to land."""
        if form.get("tree") and self._client.diff(int(form["task"]))["tree"] != form["tree"]:
            raise _out_of_date("the work has changed since this diff was shown")


_NAMES = (
    *("answer", "resume", "send_back", "tell", "extend", "pause", "unpause", "cancel"),
    *("start", "land"),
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
                    actions.require_current(form)
                    done[once] = {"message": _carry_out(getattr(actions, name), form)}
                except Exception as error:
                    return {"error": as_problem(error).as_json()}, 409
                done[once]["warnings"] = warnings
                if len(done) > _REMEMBERED:
                    del done[next(iter(done))]
            return done[once], 200


def _carry_out(action: Callable[[Json], str], form: Json) -> str:
    try:
        return action(form)
    except (KeyError, ValueError) as error:
        raise WrongUsage(f"A field of the form is missing or wrong: {error}.") from None


def _note(form: Json) -> str:
    return with_remarks(form.get("note", ""), form.get("remarks", ()))


def _task_if_any(form: Json) -> list[int]:
    return [int(form["task"])] if "task" in form else []


def _out_of_date(why: str) -> Problem:
    return Problem("out_of_date", f"nothing was done: {why}", "look at it again")
