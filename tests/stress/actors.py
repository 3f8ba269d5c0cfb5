"""Who is in the crowd. An actor is a generator: it yields a call, and is sent the result.

They know only what commands have printed, so they act on stale news, as real ones do.
"""

import itertools
import json
import os
from collections import defaultdict
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from random import Random
from typing import NamedTuple

from tests.stress.children import die_at
from tests.stress.maps import GOOD_AGENT, MAPS, MOODY_AGENT

ACTIVE_AT_ONCE = 8
SESSIONS = ("session-1", "session-2")


class Call(NamedTuple):
    command: str
    subject: int | None = None  # a dispatch or a task
    options: tuple = ()
    stdin: str = ""
    text: str = ""  # what must be found in the ledger, if the call is acknowledged
    verdict: str | None = None

    @property
    def arguments(self):
        if self.command == "hook":
            return ["hook", "claude"]
        return [self.command, "--json", *self.options]


class Fate(NamedTuple):
    prepare: Callable = lambda: None  # runs in the process, and may light a fuse
    life: float | None = None  # seconds until it is killed from outside


def about(command, subject, *options, **expected):
    return Call(command, subject, (subject, *options), **expected)


class World:
    def __init__(self, seed):
        self.random = Random(seed)
        self._seed = seed
        self.steps = defaultdict(list)  # by action
        self.active = []
        self.finished = []
        self._serial = itertools.count(1)

    def unique(self, word):
        return f"{word}-{self._seed}-{next(self._serial)}"

    def chance(self, odds):
        return self.random.random() < odds

    def kept(self, call, result):
        """What the checker needs of a result."""
        return result

    def learn(self, reply):
        if "finished" in reply:
            self.steps.clear()
            self.active = sorted({step["implementation_id"] for step in reply["steps"]})
            self.active += reply["held_back"]
            ended = [step for step in reply["finished"] if step["action"] != "complete"]
            self.finished = [step["implementation_id"] for step in ended]
        for step in (*reply.get("steps", ()), *reply.get("next", ())):
            takes_no_verdict = step["action"] == "await_human" and not step["verdicts"]
            self.steps["asks" if takes_no_verdict else step["action"]].append(step)

    def take(self, action):
        """A step's dispatch id, or None. Some are left in sight, to be fought over."""
        if not (steps := self.steps[action]):
            return None
        step = self.random.choice(steps)
        if self.chance(0.7):
            steps.remove(step)
        return step["dispatch_id"]

    def fate_of(self, call):
        random = self.random
        [fate] = random.choices(("spared", "timed", "aimed"), (5, 1, 4))
        if fate != "aimed":
            return Fate(life=random.uniform(0.001, 0.4) if fate == "timed" else None)
        # Most of a command's life is outside its transaction, so blind kills alone would prove
        # little. An aimed one comes just after a statement has begun, and so inside commits too.
        statement = random.randint(1, 120 if call.command in ("run", "gate") else 24)
        return Fate(partial(die_at, statement, random.uniform(0, 0.002)))

    def calm_fate(self):
        return Fate()

    def opener(self):
        for name, map in MAPS.items():
            Path(f"{name}.yaml").write_text(json.dumps(map))
        return starter(self)

    def finisher(self):
        return finisher(self)

    def actor(self, progress):
        cast = {
            starter: 4 * (len(self.active) < ACTIVE_AT_ONCE),
            orchestrator: 3,
            agent: 8 * bool(self.steps["dispatch"]),
            hosted_agent: 5 * bool(self.steps["dispatch"]),
            silent_agent: 2 * bool(self.steps["dispatch"]),
            gate: 4 * bool(self.steps["run_gate"]),
            answerer: 3 * bool(self.steps["await_human"]),
            replier: 3 * bool(self.steps["asks"]),
            meddler: 2 * bool(self.active),
            runner: 1 * bool(self.active),
            reaper: 1,
        }
        return self.random.choices(list(cast), list(cast.values()))[0](self)


def starter(world):
    task, name = world.unique("task"), world.random.choice(list(MAPS))
    yield Call("start", None, (task, "--map", f"{name}.yaml"), text=task)
    yield Call("next-step")


def orchestrator(world):
    yield Call("next-step", None, ("--limit", 6) if world.chance(0.3) else ())


def reaper(world):
    yield Call("status")


def _claim(id, name):
    return about("subagent-start", id, "--agent-id", name, text=name)


def _hand_in(world, id):
    [verdict] = world.random.choices(
        ("pass", "fail", "question", "error", "nonsense"), (12, 4, 2, 1, 1)
    )
    content = "" if world.chance(0.08) else world.unique("handoff")
    options = ("--verdict", verdict, "--content", content)
    call = about("subagent-stop", id, *options, text=content, verdict=verdict)
    result = yield call
    if world.chance(0.7 if result.status else 0.15):
        yield call


def agent(world):
    id = world.take("dispatch")
    if world.chance(0.7):
        yield _claim(id, world.unique("agent"))
    if world.chance(0.1):  # it dawdles, and comes late
        for _ in range(6):
            yield Call("status")
    if world.chance(0.92):
        yield from _hand_in(world, id)


def hosted_agent(world):
    """A Claude Code subagent, with the hooks that fire around it."""
    id, name, session = world.take("dispatch"), world.unique("a"), world.random.choice(SESSIONS)

    def hook(event, text="", **fields):
        common = {"hook_event_name": event, "session_id": session, "background_tasks": []}
        return Call("hook", id, stdin=json.dumps(common | fields), text=text)

    launch = {"prompt": f"[os-sdlc dispatch {id}]"}
    yield hook("PreToolUse", tool_name="Agent", tool_input=launch, tool_use_id=f"launch-{name}")
    start = {"command": f"os-sdlc subagent-start {id}"}
    bound = yield hook("PreToolUse", agent_id=name, tool_name="Bash", tool_input=start)
    if bound.out:
        return  # denied
    claimed = yield _claim(id, name)
    if world.chance(0.5):
        yield from _hand_in(world, id)
    words = world.unique("last-words")
    message = words + world.random.choice(("", "\nverdict: pass"))
    known = words if bound.status == claimed.status == 0 else ""
    for _ in range(world.random.choice((1, 2))):  # a hook can be installed twice
        yield hook("SubagentStop", known, agent_id=name, last_assistant_message=message)
    yield hook("SessionEnd" if world.chance(0.1) else "Stop")


def silent_agent(world):
    """It ends its turn with no command and no hook, so only its transcript tells."""
    id, name = world.take("dispatch"), world.unique("silent")
    path = Path(f"{name}.jsonl")
    yield about("subagent-start", id, "--agent-id", name, "--transcript", path, text=name)
    said = {"type": "text", "text": "Did it." + world.random.choice(("", "\nverdict: pass"))}
    message = {"role": "assistant", "content": [said], "stop_reason": "end_turn"}
    record = {"type": "assistant", "timestamp": datetime.now(UTC).isoformat(), "message": message}
    path.write_text(json.dumps(record) + "\n")
    os.utime(path, (0, 0))  # long quiet, so the next look decides


def gate(world):
    id = world.take("run_gate")
    yield Call("gate", id, ("--dispatch", id))


def runner(world):
    ids = world.random.sample(world.active, min(2, len(world.active)))
    yield Call(
        "run", None, (*ids, "--jobs", 2, "--share-directory", "--agent-command", MOODY_AGENT)
    )


def _answer(world, id, verdict):
    note = world.unique("note")
    return about("answer", id, verdict, "--note", note, text=note, verdict=verdict)


def answerer(world):
    yield _answer(world, world.take("await_human"), "redo" if world.chance(0.7) else "abandon")


def replier(world):
    step = world.steps["asks"].pop()
    yield about("resume", step["implementation_id"], "--note", world.unique("answer"))


def meddler(world):
    id = world.random.choice(world.active + world.finished[:4])
    if world.chance(0.4):
        yield about("cancel", id)
    result = yield about("implementation-status", id)
    history = [] if result.status else result.json["dispatches"]
    late = [each["dispatch_id"] for each in history if each["reason"] and each["late_verdict"]]
    if late:
        yield about("resume", id, "--accept", late[-1])
    elif world.chance(0.6):
        yield about("resume", id, *world.random.choice(((), ("--at", "work"))))


def finisher(world):
    """After the crowd has gone: whatever is still active must be able to end."""
    for _ in range(3):
        yield Call("run", None, ("--jobs", 4, "--share-directory", "--agent-command", GOOD_AGENT))
        yield Call("next-step")
        for step in list(world.steps["await_human"]):
            yield _answer(world, step["dispatch_id"], "abandon")
        while world.steps["asks"]:
            yield from replier(world)
