"""Running the actors side by side, each call as a process, and killing some of those.

The seed fixes the stream of choices. How the processes interleave is up to the kernel.
"""

import time
from collections import Counter
from collections.abc import Generator
from multiprocessing.connection import wait
from typing import NamedTuple

from tests.stress.actors import Call
from tests.stress.children import KILLED, PATIENCE_SECONDS, Child

AT_ONCE = 8
CALLS_FOR_A_KILL = 40  # the bound on a run whose kills keep missing


class _Running(NamedTuple):
    actor: Generator
    call: Call
    child: Child
    look_at: float  # when to kill it; or, if it is spared, to give up on it
    doomed: bool


class Crowd:
    """Works in the current directory, on the ledger that the environment names."""

    def __init__(self, world):
        self._world = world
        self._running = []
        self.log = []  # each call with its result
        self.kills = Counter()  # by whether the process was inside a write transaction

    def run(self, kills):
        try:
            self._alone(self._world.opener())
            while self.kills.total() < kills and len(self.log) < kills * CALLS_FOR_A_KILL:
                while len(self._running) < AT_ONCE:
                    self._advance(self._world.actor(self.kills.total() / kills), None, deadly=True)
                self._attend(deadly=True)
            self._alone(None)
            self._alone(self._world.finisher())
        finally:
            for each in self._running:
                each.child.kill()
                each.child.finish()

    def _alone(self, actor):
        """Let in this actor and no other, kill no more, and wait until all are done."""
        if actor:
            self._advance(actor, None, deadly=False)
        while self._running:
            self._attend(deadly=False)

    def _advance(self, actor, result, *, deadly):
        try:
            call = actor.send(result)
        except StopIteration:
            return
        fate = self._world.fate_of(call) if deadly else self._world.calm_fate()
        child = Child(call.arguments, call.stdin, fate.prepare)
        look_at = time.monotonic() + (fate.life or PATIENCE_SECONDS)
        self._running.append(_Running(actor, call, child, look_at, bool(fate.life)))

    def _attend(self, *, deadly):
        soonest = min(each.look_at for each in self._running)
        ended = wait([each.child.sentinel for each in self._running], soonest - time.monotonic())
        for each in list(self._running):
            if each.child.sentinel in ended or each.look_at <= time.monotonic():
                if each.doomed:
                    each.child.kill()
                self._running.remove(each)
                self._advance(each.actor, self._collect(each), deadly=deadly)

    def _collect(self, running):
        result = running.child.finish()
        self.log.append((running.call, self._world.kept(running.call, result)))
        if result.status == KILLED:
            self.kills[running.child.in_transaction] += 1
        elif result.out:
            self._world.learn(result.json)
        return result
