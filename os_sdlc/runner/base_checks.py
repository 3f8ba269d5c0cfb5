"""Checking each base once, beside the first agents, so that a red one is known in the evening."""

import os
import threading
from collections.abc import Sequence
from contextlib import suppress

from os_sdlc.errors import Problem
from os_sdlc.gates.jobs import job_in_a_gate
from os_sdlc.ledger import maps
from os_sdlc.ledger.connection import Ledger
from os_sdlc.ledger.queue import Terms
from os_sdlc.model import Source, Task
from os_sdlc.model.observer import Observer
from os_sdlc.workflow.kinds import kind_of


class BaseChecks:
    def __init__(self, ledger: Ledger, progress: Observer) -> None:
        self._ledger, self._progress = ledger, progress
        self._seen: set[tuple[object, ...]] = set()
        self._threads: list[threading.Thread] = []
        self._closing = threading.Event()

    def start_for(self, found: Sequence[Task]) -> None:
        """A child's base is its parent's branch, which is only the parent's base so far."""
        for task in (each for each in found if each.branch and each.base and not each.parent_id):
            subfolder = os.path.relpath(task.directory, task.worktree)
            if (alike := (task.repository, task.base, task.map_digest, subfolder)) in self._seen:
                continue
            self._seen.add(alike)
            with self._ledger.reading() as tx:
                map = maps.of(tx, task)
            checks = (node for node in map.all_nodes if kind_of(node).checks_before_landing)
            if node := next(checks, None):
                self._start(task, Terms(node.text.strip(), map.prepare, subfolder))

    def close(self) -> None:
        """The run has ended, so nobody needs to know any more."""
        self._closing.set()
        for thread in self._threads:
            thread.join()

    def _start(self, task: Task, terms: Terms) -> None:
        if (line := (task.repository, task.base, terms)) not in self._seen:
            self._seen.add(line)
            self._threads.append(threading.Thread(target=self._check, args=(task, terms)))
            self._threads[-1].start()

    def _check(self, task: Task, terms: Terms) -> None:
        from os_sdlc.workflow.landing.verify import check_base

        where, title = task.repository or task.directory, f"check {task.base}"
        gate = job_in_a_gate(
            self._ledger, title, where, Source.RUNNER, Observer(), self._closing.is_set
        )
        # Whatever stops it will stop the task's own check too, which then says so.
        with suppress(Problem, OSError), gate as job:
            red = check_base(job, task, terms)
            job.has_succeeded = not red
            if red:
                news = f"{red.detail}: {red.gist}\n  log: {red.log}\n  fix: {red.remedy}"
                self._progress.held_up(None, news)
