"""Running the steps of one task: claim what is due, run it, and go on."""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import datetime
from functools import partial
from itertools import islice

from os_sdlc.errors import LedgerAway
from os_sdlc.gates.jobs import CommandJob
from os_sdlc.gates.supervision import store_patiently
from os_sdlc.hosts import identity
from os_sdlc.hosts.protocol import Host
from os_sdlc.ledger import dispatches, tasks
from os_sdlc.ledger.connection import Ledger, Transaction
from os_sdlc.ledger.maps import node_of
from os_sdlc.model import Dispatch, Node, Task, Worker
from os_sdlc.model.observer import Observer
from os_sdlc.runner.agent_job import AgentJob, Services
from os_sdlc.runner.casting import Casting, is_an_agent
from os_sdlc.runner.directories import Claim
from os_sdlc.runner.launcher import Player
from os_sdlc.runner.limit_waits import LimitWaits, Waiting
from os_sdlc.runner.process import OpenFiles
from os_sdlc.system.locks import has_died
from os_sdlc.workflow.engine.callers import require_here
from os_sdlc.workflow.kinds import holds_no_job
from os_sdlc.workflow.scheduling import scheduler
from os_sdlc.workflow.scheduling.for_runner import hand_out_to_runner
from os_sdlc.workflow.sweep.sweep import TICK_SECONDS, swept

_RELEASE_SECONDS, _RELEASE_POLL_SECONDS = 2, 0.0005

Job = AgentJob | CommandJob
Admitted = dict[str, Player | None]  # by the names of their nodes; a command has no player
Admits = Callable[[Task, Sequence[Node], ExitStack, datetime], Admitted]


class StepRunner:
    """One for each `run`. Its threads share it."""

    def __init__(
        self,
        ledger: Ledger,
        services: Services,
        progress: Observer,
        interrupted: threading.Event,
        fallbacks: Sequence[Host],
    ) -> None:
        self.ledger = ledger
        self.launcher, self.holds, self.budget = services.launcher, services.holds, services.budget
        self.directories = services.directories
        self.waiting = LimitWaits(ledger, self.holds, self.budget, progress)
        self.casting = Casting(
            self.launcher, fallbacks, self.holds, self.waiting, ledger.location, progress
        )
        self.progress = progress
        self.interrupted = interrupted
        self.is_leaving = threading.Event()  # once only people are awaited
        self._without_a_job: dict[int, CommandJob] = {}  # by their tasks
        self._services = services
        self._open_files = OpenFiles()
        self._host_task = identity.current_task()

    def takes(self, task: Task, node: Node) -> bool:
        """Whether we would start this agent or command now."""
        if not is_an_agent(node):
            return True
        return self.casting.player(task, node) is not None and self.budget.has_a_share_left

    def run_steps(self, task_id: int) -> bool:
        """Return whether anything ran."""
        moved = False
        while not self.interrupted.is_set() and self.run_step(task_id):
            moved = True
            if self.waiting.due():  # give the job back, since those go first
                break
        return moved

    def run_without_a_job(self, task_id: int) -> bool:
        """Attend to the wait or the landing that it stands at. Return whether there was one."""
        with ExitStack() as held:
            jobs = self._take(task_id, held, self._admit_without_a_job)
            held.callback(self._without_a_job.pop, task_id, None)
            for job in jobs:
                if isinstance(job, CommandJob):
                    self._without_a_job[task_id] = job
                self._run(job)
            return bool(jobs)

    def awaiting_people(self) -> set[int]:
        """The tasks that we attend to, and that only people can move."""
        return {id for id, job in self._without_a_job.copy().items() if job.awaits_people}

    def run_step(self, task_id: int) -> bool:
        """Run one step that holds a job, with all its branches. Return whether anything ran."""
        # With no turn in its directory, it may only put a question or start children.
        admits: Admits = self._admit if task_id in self.directories else lambda *_: {}
        with ExitStack() as held:
            jobs = self._take_waiting(task_id, held) or self._take(task_id, held, admits)
            if not jobs:
                return False
            with ThreadPoolExecutor(len(jobs)) as pool:
                branches = [pool.submit(self._run, job) for job in jobs[1:]]
                self._run(jobs[0])
            for branch in branches:
                branch.result()  # raises what it raised
        for job in jobs:
            self._await_release(job.dispatch)
        return True

    def _await_release(self, ended: Dispatch) -> None:
        """The scribe closes its copy of a lock just after us. Until then no next step is offered,
        and the task would lose its turn in the directory.
        """
        give_up = time.monotonic() + _RELEASE_SECONDS
        while ended.lock_path and ended.id not in self.waiting and not has_died(ended.lock_path):
            if self.interrupted.is_set() or time.monotonic() > give_up:
                return
            time.sleep(_RELEASE_POLL_SECONDS)

    def start_one(self, dispatch_id: int) -> None:
        """Run that dispatch alone, until it ends or waits."""
        with self.ledger.reading() as tx:
            wanted = dispatches.get(tx, dispatch_id)
            node, work = node_of(tx, wanted), tasks.get(tx, wanted.task_id)
            claim = Claim.of(tx, work)
        self.casting.check(node, work.directory)
        player = self.launcher.own_player(node) if is_an_agent(node) else None
        while _awaits_a_job(wanted) and not self.directories.enter(work, claim):
            if self.interrupted.wait(TICK_SECONDS):
                return
            swept(self.ledger)
            with self.ledger.reading() as tx:
                wanted = dispatches.get(tx, dispatch_id)
        now = self.ledger.now()
        with ExitStack() as held:
            with self.ledger.transaction() as tx:
                dispatch = dispatches.lock(tx, dispatch_id)
                require_here(tx, tasks.get(tx, dispatch.task_id))
                [job] = self._claim(tx, [dispatch], {node.name: player}, held, now)
            self._run(job)

    def resume_one(self, task_id: int) -> None:
        """Go on with its one dispatch that waits, if that may."""
        with ExitStack() as held:
            for job in self._take_waiting(task_id, held):
                self._run(job)

    def _take(self, task_id: int, held: ExitStack, admits: Admits) -> Sequence[Job]:
        now = self.ledger.now()

        admitted: Admitted = {}

        def admit(task: Task, nodes: Sequence[Node]) -> Admitted:
            admitted.update(admits(task, nodes, held, now))
            return admitted

        jobs: list[Job] = []
        try:
            # Handing out and claiming are one commit, so two runners can't both start a dispatch.
            with self.ledger.transaction() as tx:
                work = hand_out_to_runner(tx, task_id, self.takes, admit, now)
                jobs = self._claim(tx, work, admitted, held, now)
        except LedgerAway:
            if not self._was_committed(jobs):
                raise
        return jobs

    def _take_waiting(self, task_id: int, held: ExitStack) -> Sequence[Job]:
        due = [w for w in self.waiting.due() if w.dispatch.task_id == task_id]
        if not due:
            return []
        now = self.ledger.now()
        jobs: list[Job] = []
        with ExitStack() as undo:  # if nothing is stored, they wait on
            try:
                with self.ledger.transaction() as tx:
                    taken = self._admit_waiting(tx, due, held, now)
                    for each in taken:
                        undo.callback(self.waiting.add, each)
                    jobs = self._go_on(tx, taken, held, now)
            except LedgerAway:
                if not self._was_committed(jobs):
                    raise
            undo.pop_all()
        for each in taken:
            held.enter_context(each.keeping)
        return jobs

    def _was_committed(self, jobs: Sequence[Job]) -> bool:
        """A commit may be stored though its reply is lost. Dropping the jobs would fail them."""
        return bool(jobs) and store_patiently(self.ledger, partial(_is_ours, jobs[0].dispatch))

    def _admit(self, task: Task, nodes: Sequence[Node], held: ExitStack, now: datetime) -> Admitted:
        nodes = [node for node in nodes if not holds_no_job(node)]  # those must not keep our job
        room = held.enter_context(self._open_files.for_up_to(len(nodes), len(self.waiting)))
        admitted: Admitted = {}
        for node in nodes:
            if len(admitted) >= room:
                break
            if not is_an_agent(node):
                admitted[node.name] = None
            elif (player := self.casting.player(task, node)) and self.holds.admit(
                player.name, held, now
            ):
                admitted[node.name] = player
        return admitted

    def _admit_without_a_job(
        self, task: Task, nodes: Sequence[Node], held: ExitStack, now: datetime
    ) -> Admitted:
        waits = [node.name for node in nodes if holds_no_job(node)]
        fits = bool(waits) and held.enter_context(self._open_files.for_looking())
        return dict.fromkeys(waits) if fits else {}

    def _admit_waiting(
        self, tx: Transaction, due: Sequence[Waiting], held: ExitStack, now: datetime
    ) -> list[Waiting]:
        task = tasks.get(tx, due[0].dispatch.task_id, lock=True)
        if scheduler.is_paused(tx, task) or not self.budget.has_a_share_left:
            return []
        still = {each.id for each in dispatches.open_in(tx, task) if each.resumes_at}
        due = [each for each in due if each.dispatch.id in still]
        room = held.enter_context(self._open_files.for_up_to(len(due), len(self.waiting)))
        admitted = islice((each for each in due if self.holds.admit(each.host, held, now)), room)
        return list(filter(self.waiting.take, admitted))

    def _claim(
        self,
        tx: Transaction,
        work: Sequence[Dispatch],
        players: Admitted,
        held: ExitStack,
        now: datetime,
    ) -> list[Job]:
        agents = sum(each.worker == Worker.AGENT for each in work)
        share = held.enter_context(self.budget.share(agents))
        return [
            AgentJob(tx, each, player, self._services, held.enter_context(ExitStack()), now, share)
            if (player := players[each.node])
            else CommandJob(tx, each, held, now, self._host_task)
            for each in work
        ]

    def _go_on(
        self, tx: Transaction, taken: Sequence[Waiting], held: ExitStack, now: datetime
    ) -> list[Job]:
        share = held.enter_context(self.budget.share(len(taken)))
        stored = [(dispatches.get(tx, each.dispatch.id), each) for each in taken]
        return [
            AgentJob(
                tx, dispatch, waited.player, self._services, waited.keeping, now, share, waited
            )
            for dispatch, waited in stored
        ]

    def _run(self, job: Job) -> None:
        self.progress.dispatch_changed(job.dispatch)

        def stop() -> bool:
            return self.interrupted.is_set() or self.is_leaving.is_set()

        if isinstance(job, AgentJob):
            ended = job.run(self.ledger, stop, partial(self._keep_trying, job.dispatch))
            if job.remark:
                news = f"{job.dispatch.node} (dispatch {job.dispatch.id}): {job.remark}"
                self.progress.held_up(job.dispatch.task_id, news)
        else:
            ended = job.run(self.ledger, Observer(), stop, sweeps=False)
        if isinstance(ended, Waiting):
            self.waiting.add(ended)
            self.waiting.announce(ended)
        else:
            self.progress.dispatch_changed(ended)

    def _keep_trying(self, dispatch: Dispatch, error: Exception) -> bool:
        news = f"waits to store how dispatch {dispatch.id} ended: {error}"
        self.progress.held_up(dispatch.task_id, news)
        return not self.interrupted.is_set()


def _awaits_a_job(dispatch: Dispatch) -> bool:
    is_work = dispatch.worker in (Worker.AGENT, Worker.COMMAND) and not holds_no_job(dispatch)
    return is_work and dispatch.pending and not dispatch.is_supervised


def _is_ours(claimed: Dispatch, tx: Transaction, now: datetime) -> bool:
    tasks.get(tx, claimed.task_id, lock=True)  # waits for a commit under way
    stored = dispatches.find(tx, claimed.id)
    if not stored or stored.resumes_at:
        return False
    return stored.pending and stored.lock_path == claimed.lock_path
