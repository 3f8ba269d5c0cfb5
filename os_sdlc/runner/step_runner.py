"""Running the steps of one implementation: claim what is due, run it, and go on."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import datetime
from functools import partial

from os_sdlc.errors import LedgerAway
from os_sdlc.gates.command_nodes import CommandJob
from os_sdlc.gates.running import Audience
from os_sdlc.gates.supervision import store_patiently
from os_sdlc.hosts import identity
from os_sdlc.ledger import dispatches, implementations
from os_sdlc.ledger.connection import Ledger, Transaction
from os_sdlc.model import Dispatch, Worker
from os_sdlc.model.observer import Observer
from os_sdlc.runner.agents import AgentJob
from os_sdlc.runner.launchers import Launcher
from os_sdlc.runner.room import Room
from os_sdlc.runner.scribe import Scribe
from os_sdlc.text import one_line
from os_sdlc.workflow.machines import require_here
from os_sdlc.workflow.offers import hand_out_to_runner
from os_sdlc.workflow.settling import node_of

Job = AgentJob | CommandJob


class StepRunner:
    """One for each `run`. Its threads share it."""

    def __init__(
        self, ledger: Ledger, launcher: Launcher, scribe: Scribe, progress: Observer
    ) -> None:
        self.ledger = ledger
        self.launcher = launcher
        self.interrupted = threading.Event()
        self.exhausted: str | None = None  # the host's words for its rate limit or quota
        self.progress = progress
        self._scribe = scribe
        self._room = Room()
        self._host_task = identity.current_task()

    @property
    def workers(self) -> tuple[Worker, ...]:
        """Those that we may start."""
        return (Worker.COMMAND,) if self.exhausted else (Worker.COMMAND, Worker.AGENT)

    def run_steps(self, implementation_id: int) -> bool:
        """Return whether anything ran."""
        moved = False
        while not self.interrupted.is_set() and self.run_step(implementation_id):
            moved = True
        return moved

    def run_step(self, implementation_id: int) -> bool:
        """Run one step, with all its branches. Return whether anything ran."""
        with ExitStack() as held:
            jobs = self._take(implementation_id, held)
            if not jobs:
                return False
            with ThreadPoolExecutor(len(jobs)) as pool:
                branches = [pool.submit(self._run, job) for job in jobs]
            for branch in branches:
                branch.result()  # raises what it raised
            return True

    def _take(self, implementation_id: int, held: ExitStack) -> list[Job]:
        now = self.ledger.now()
        jobs: list[Job] = []

        def make_room(wanted: int) -> int:
            return held.enter_context(self._room.for_up_to(wanted))

        try:
            # Handing out and claiming are one commit, so two runners can't both start a dispatch.
            with self.ledger.transaction() as tx:
                work = hand_out_to_runner(tx, implementation_id, self.workers, make_room, now)
                jobs = [self._claim(tx, each, held, now) for each in work]
        except LedgerAway:
            # The commit may have been stored even so. If it was, keep the jobs: dropping their
            # locks would fail work that never ran.
            if not jobs or not store_patiently(self.ledger, partial(_still_ours, jobs[0].dispatch)):
                raise
        return jobs

    def run_one(self, dispatch_id: int) -> Dispatch:
        with self.ledger.reading() as tx:
            wanted = dispatches.get(tx, dispatch_id)
            node, work = node_of(tx, wanted), implementations.get(tx, wanted.implementation_id)
        self.launcher.check(node, work.directory, self.ledger.location)
        now = self.ledger.now()
        with ExitStack() as held:
            with self.ledger.transaction() as tx:
                dispatch = dispatches.lock(tx, dispatch_id)
                require_here(tx, implementations.get(tx, dispatch.implementation_id))
                job = self._claim(tx, dispatch, held, now)
            return self._run(job)

    def why_stopped(self) -> str | None:
        if self.interrupted.is_set():
            return "the run was interrupted"
        limit = "a rate limit or quota was hit, so no more agents were started"
        return self.exhausted and f"{limit} ({one_line(self.exhausted)})"

    def _claim(self, tx: Transaction, dispatch: Dispatch, held: ExitStack, now: datetime) -> Job:
        if dispatch.worker == Worker.AGENT:
            return AgentJob(tx, dispatch, self.launcher, self._scribe, held, now)
        return CommandJob(tx, dispatch, held, now, self._host_task)

    def _run(self, job: Job) -> Dispatch:
        self.progress.tell(job.dispatch)
        if isinstance(job, AgentJob):
            keep_trying = partial(self._keep_trying, job.dispatch)
            ended = job.run(
                self.ledger, self.interrupted.is_set, self._note_exhaustion, keep_trying
            )
        else:
            ended = job.run(self.ledger, Audience(), self.interrupted.is_set, sweeps=False)
        self.progress.tell(ended)
        return ended

    def _keep_trying(self, dispatch: Dispatch, error: Exception) -> bool:
        news = f"waits to store how dispatch {dispatch.id} ended: {error}"
        self.progress.note(dispatch.implementation_id, news)
        return not self.interrupted.is_set()

    def _note_exhaustion(self, error: str) -> None:
        self.exhausted = error


def _still_ours(claimed: Dispatch, tx: Transaction, now: datetime) -> bool:
    implementations.get(tx, claimed.implementation_id, lock=True)  # waits for a commit under way
    stored = dispatches.find(tx, claimed.id)
    return stored is not None and stored.pending and stored.lock_path == claimed.lock_path
