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


class Night(World):
    def __init__(self, seed, tasks):
        super().__init__(seed)
        self._tasks, self._queued, self._is_queueing = tasks, 0, False
        self._rows = []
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
            self._rows = reply["implementations"]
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
        cast = {
            self._queue: 20 * (is_due and not self._is_queueing),
            self._run: 12 * (self._runners < 3),
            self._look: 2,
            self._attend: 10 * bool(self._needing_a_person()),
            self._meddle: 3 * bool(self._rows),
            self._commit_by_hand: 0.1,
            self._sleep: 0.05 * ("OS_SDLC_DB" not in os.environ),  # a server does not sleep with us
        }
        return self.random.choices(list(cast), list(cast.values()))[0]()

    def fate_of(self, call):
        random, is_long = self.random, call.command in ("run", "land")
        how = random.choices(("timed", "statement", "process"), (1, 2, 2 * is_long))[0]
        life = random.expovariate(1 / 3 if is_long else 5) + 0.001
        if self._is_ahead and call.command != "status":  # so that the work lasts the night
            how, fuse = "early", partial(die_at, random.randint(1, 8))
        elif how == "statement":
            statement = random.randint(1, 300 if is_long else 6)
            fuse = partial(die_at, statement, random.uniform(0, 0.002))
        elif how == "process":  # mostly git
            fuse = partial(
                _die_in, random.randint(1, 70), random.uniform(0, 0.006), self.chance(0.5)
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
        if row["paused"]:
            yield about("unpause", id)
        elif (row["not_landed"] or "").startswith(("conflict", "check_failed")):
            yield about(
                "resume", id, "--at", "work", "--note", note := self.unique("note"), text=note
            )
        elif row["node"] == "triage" and row["last_failure"] and self.chance(0.5):
            yield about("resume", id)
        elif offered:
            command, *words = self.random.choice(offered)
            if command == "answer":
                note = self.unique("note")
                yield about(
                    command, int(words[0]), words[1], "--note", note, text=note, verdict=words[1]
                )
            else:
                yield Call(command, id, tuple(words))

    def _meddle(self):
        id, note = self.random.choice(self._rows)["implementation_id"], self.unique("note")
        if self.chance(0.85):
            yield about("tell", id, note, text=note)
        else:
            yield about("pause", id)

    def _commit_by_hand(self):
        name = self.unique("by-hand")
        Path(f"tasks/{name}").write_text(name)
        script = f"git add tasks/{name} && git commit -qm {name} tasks/{name}"
        if subprocess.run(script, shell=True, capture_output=True).returncode == 0:
            self.by_hand.append(name)  # else a landing holds the index, and the file stays theirs
        yield Call("status")

    def _sleep(self):
        self.sleeps.append(datetime.now(UTC) + timedelta(seconds=self._slept.value))
        self._slept.value += SLEEP.total_seconds()
        (draft := Path.home() / "slept-draft").write_text(f"{self._slept.value:.0f}")
        draft.replace(Path.home() / "slept")
        yield Call("status")

    def finisher(self):
        """The morning: with no more trouble, doing what is offered must bring all to an end."""
        (Path.home() / "calm").touch()
        while self._queued < self._tasks:
            yield from self._queue()
        yield Call("land", None, ("--all",))  # as the manual says to, after a kill
        give_up = time.monotonic() + 60 + 3 * self._tasks
        while time.monotonic() < give_up:
            yield from self._run()
            yield Call("status")
            if self._is_idle:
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
