"""Who is about in the night: runners, and people who do what `status` offers them."""

import ctypes
import itertools
import json
import os
import shlex
import signal
import subprocess
import threading
import time
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

from os_sdlc.ledger.sqlite import Sqlite
from os_sdlc.system import clock
from tests.stress.actors import Call, Fate, World, about
from tests.stress.children import die_at, forking
from tests.stress.night import shop

BATCH = 10
SLEEP = timedelta(hours=1)
RED_SPELLS = ((0.2, 0.25), (0.6, 0.65))  # as shares of the night's kills


class Night(World):
    def __init__(self, seed, tasks, repositories):
        super().__init__(seed)
        self._shop = repositories
        self._tasks, self._queued, self._is_queueing = tasks, 0, False
        self._rows, self._red_bases = [], []
        self._is_red = False
        self._landed = []  # tasks that a person may yet revert
        self._seen_landed = set()
        self._reverted = set()
        self.approved = set()  # the keys of the tasks whose concerns a person may have approved
        self._is_idle = False
        self._is_ahead = False  # whether tasks end faster than kills come
        self._runners = 0
        self._slept = forking.RawValue(ctypes.c_double)
        self.sleeps = []  # when each began, by the ledger's clock
        self.by_hand = []  # the commits that a person made on the base

    def opener(self):
        return self._queue()

    def learn(self, reply):
        if "ledger_paused" in reply and "gates" in reply:
            self._rows, self._red_bases = reply["implementations"], reply["red_bases"]
            for row in self._rows:
                is_landed = row["landing"] == "landed" and not row["parent_id"]
                if is_landed and row["implementation_id"] not in self._seen_landed:
                    self._seen_landed.add(row["implementation_id"])
                    self._landed.append(row["implementation_id"])
            self._is_idle = not any(row["current_node"] or row["commands"] for row in self._rows)

    def kept(self, call, result):
        """Boards would fill the memory, which makes each fork slow."""
        is_a_board = call.command == "status" and result.status == 0
        return result._replace(out='{"tasks": []}') if is_a_board else result

    def actor(self, progress):
        """Tasks come in through the night, so that all of it has work to spoil."""
        due = BATCH + progress * (self._tasks - 2 * BATCH) + 1
        self._is_ahead = self._queued > due + BATCH
        is_due = self._queued < self._tasks and (self._queued < due or self._is_idle)
        if self._is_red != any(begins <= progress < ends for begins, ends in RED_SPELLS):
            self._turn_the_base_over()
        cast = {
            self._queue: 20 * (is_due and not self._is_queueing),
            self._run: 12 * (self._runners < 3),
            self._look: 2,
            self._attend: 6 * bool(self._needing_a_person()),
            self._meddle: 3 * bool(self._rows),
            self._take_up_after_a_red_base: 3 * bool(self._red_bases),
            self._revert: 0.15 * bool(self._landed),
            self._prune: 0.1,
            self._commit_by_hand: 0.15,
            self._sleep: 0.05 * ("OS_SDLC_DB" not in os.environ),  # a server does not sleep with us
        }
        return self.random.choices(list(cast), list(cast.values()))[0]()

    def fate_of(self, call):
        random, is_long = self.random, call.command in ("run", "land", "revert", "prune")
        how = random.choices(("timed", "statement", "process"), (1, 2, 2 * is_long))[0]
        life = random.expovariate(1 / 3 if is_long else 5) + 0.001
        if self._is_ahead and call.command != "status":  # so that the work lasts the night
            how, fuse = "early", partial(die_at, random.randint(1, 8))
        elif how == "statement":
            statement = random.randint(1, 300 if is_long else 16)
            fuse = partial(die_at, statement, random.uniform(0, 0.002))
        elif how == "process":  # mostly git
            fuse = partial(
                _die_in, random.randint(1, 120), random.uniform(0, 0.006), self.chance(0.5)
            )
        return Fate(
            partial(self._prepare, None if how == "timed" else fuse),
            life if how == "timed" else 20 if call.command == "run" else None,
        )

    def calm_fate(self):
        return Fate(partial(self._prepare, None))

    def _prepare(self, fuse):
        """In the command's process: its clocks follow the night's sleeps."""
        os.setsid()
        real, slept = clock.read, self._slept
        clock.read = lambda: (read := real())._replace(lead_seconds=read.lead_seconds + slept.value)
        Sqlite.skew = lambda self: timedelta(seconds=slept.value)
        Sqlite.now = lambda self: datetime.now(UTC) + self.skew()
        if fuse:
            fuse()

    def _queue(self):
        self._is_queueing = True
        count = min(BATCH, self._tasks - self._queued)
        tasks = json.dumps(list(shop.backlog(self.random, self._queued, count)))
        call = Call("start", None, ("--backlog", "-", "--worktree"), stdin=tasks)
        while (yield call).status < 0:  # loading it again adds only what is new
            pass
        self._queued, self._is_queueing, self._is_idle = self._queued + count, False, False

    def _run(self):
        self._runners += 1
        flags = ("--jobs", 2, "--wait-for-limit", "--max-wait", "52w")
        yield Call("run", None, (*flags, "--agent-command", 'exec sh "$HOME/agent"'))
        self._runners -= 1

    def _look(self):
        yield Call("status")

    def _needing_a_person(self):
        return [row for row in self._rows if row["commands"] or row["paused"]]

    def _attend(self, row=None):
        row = row or self.random.choice(self._needing_a_person())
        self._rows = [each for each in self._rows if each is not row]
        id, offered = row["implementation_id"], [shlex.split(each)[1:] for each in row["commands"]]
        offered = [each for each in offered if each[0] in ("answer", "resume", "land")]
        offered = [each for each in offered if "--no-wait" not in each]
        is_held = any(each["held"] for each in row["concerns"])
        if row["paused"]:
            yield about("unpause", id)
        elif is_held and not shop.may_cheat(row["key"]):
            (Path.home() / f"honest-{row['key']}").touch()
            yield self._send_back(id)
        elif (row["not_landed"] or "").startswith(("conflict", "check_failed")):
            yield self._send_back(id)
        elif row["node"] == "triage" and row["last_failure"] and self.chance(0.7):
            yield self._resume(row)
        elif offered:
            command, *words = self.random.choice(offered)
            if command == "answer":
                note = self.unique("note")
                yield about(
                    command, int(words[0]), words[1], "--note", note, text=note, verdict=words[1]
                )
            elif command == "resume" and words == [str(id)]:
                yield self._resume(row)
            else:
                self.approved.update([row["key"]] if is_held else [])
                yield Call(command, id, tuple(words))

    def _send_back(self, id):
        note = self.unique("note")
        return about("resume", id, "--at", "work", "--note", note, text=note)

    def _resume(self, row):
        """The task may have been held since the row was read, and then this would approve it."""
        if not row["parent_id"] and row["task"].startswith(("cheat", "split")):
            if not shop.may_cheat(row["key"]):
                node = "plan" if row["task"].startswith("split") else "work"
                return about("resume", row["implementation_id"], "--at", node)
            self.approved.add(row["key"])
        return about("resume", row["implementation_id"])

    def _take_up_after_a_red_base(self):
        stopped = self._red_bases.pop()["stopped"]
        rows = [row for row in self._rows if row["implementation_id"] in stopped]
        honest = [row for row in rows if not row["task"].startswith(("cheat", "split"))]
        if ids := [row["implementation_id"] for row in honest if not row["not_landed"]]:
            yield Call("resume", ids[0], tuple(ids))
        yield Call("land", None, ("--all",))

    def _revert(self):
        id = self._landed.pop(self.random.randrange(-min(5, len(self._landed)), 0))
        self._reverted.add(id)
        for _ in range(3):  # it is typed again, if it was killed
            if (yield about("revert", id)).status >= 0:
                break
        for _ in range(self.random.randrange(5)):  # so that others meet it reverted
            yield Call("status")
        yield from self._reopen_if_reverted(id)

    def _reopen_if_reverted(self, id):
        history = yield about("implementation-status", id)
        if not history.status and history.json["landing"] == "reverted":
            self._is_idle = False
            yield self._send_back(id)

    def _prune(self):
        yield Call("prune")

    def _meddle(self):
        id, note = self.random.choice(self._rows)["implementation_id"], self.unique("note")
        if self.chance(0.85):
            yield about("tell", id, note, text=note)
        else:
            yield about("pause", id)

    def _commit_by_hand(self):
        name = self.unique("by-hand")
        if self._shop.commit_by_hand(f"tasks/{name}"):
            self.by_hand.append(name)
        yield Call("status")

    def _turn_the_base_over(self):
        """Break it by hand, or mend it."""
        if self._shop.commit_by_hand("broken", removes=self._is_red):
            self._is_red = not self._is_red

    def _sleep(self):
        self.sleeps.append(datetime.now(UTC) + timedelta(seconds=self._slept.value))
        self._slept.value += SLEEP.total_seconds()
        (draft := Path.home() / "slept-draft").write_text(f"{self._slept.value:.0f}")
        draft.replace(Path.home() / "slept")
        yield Call("status")

    def finisher(self):
        """The morning: with no more trouble, doing what is offered must bring all to an end."""
        (Path.home() / "night").unlink()
        while self._queued < self._tasks:
            yield from self._queue()
        yield Call("land", None, ("--all",))  # as the manual says to, after a kill
        give_up = time.monotonic() + 120 + 5 * self._tasks
        while time.monotonic() < give_up:
            if self._is_red:
                self._turn_the_base_over()
            yield from self._run()
            yield Call("status")
            for id in self._reverted:
                yield from self._reopen_if_reverted(id)
            if self._is_idle:
                yield from self._prune()
                return
            for row in self._needing_a_person():
                yield from self._attend(row)


def _die_in(number, delay, with_its_children):
    """Kill this process while the Nth program that it starts is at work."""
    counter, real = itertools.count(1), subprocess.Popen.__init__
    kill = partial(os.killpg if with_its_children else os.kill, os.getpid(), signal.SIGKILL)

    def start(*arguments, **options):
        real(*arguments, **options)
        if next(counter) == number:
            timer = threading.Timer(delay, kill)
            timer.daemon = True
            timer.start()

    subprocess.Popen.__init__ = start
