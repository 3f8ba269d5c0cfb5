"""Checking a commit in a clean checkout, and remembering passes and red bases."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property
from hashlib import sha256
from itertools import islice
from typing import NamedTuple

from os_sdlc.ledger import queue
from os_sdlc.ledger.concerns import FLAKY, Found
from os_sdlc.ledger.location import Location, main_checkout_of
from os_sdlc.ledger.queue import RedBase, Terms
from os_sdlc.model import FAIL, PASS, SQUASH, Branch, Cause, LandingSettings, Outcome, Task
from os_sdlc.settings import load_settings
from os_sdlc.system.git import Git, ShouldStop
from os_sdlc.system.logs import tail_of
from os_sdlc.text import MIB, NAMES_A_FAILURE, one_line
from os_sdlc.workflow.kinds.base import RUN_HEADING, Job, Script
from os_sdlc.worktrees import create, furnish
from os_sdlc.worktrees.clean import CleanCheckout, clean_checkout
from os_sdlc.worktrees.commit import for_bookkeeping, with_identity
from os_sdlc.worktrees.landing.history import tip_of
from os_sdlc.worktrees.landing.results import Landing, Result, Stopped, some_of
from os_sdlc.worktrees.registry import git_folder_of
from os_sdlc.worktrees.remote import Remote

_EXCERPT_LINES, _FAILURE_LINES, _LAST_LINES = 8, 15, 40
# A banner such as `=== FAILURES ===`, or the name of a test that may have passed.
_SAYS_NOTHING = re.compile(r"===|___|\s*(# Subtest:|ok |[✔✓] |--- PASS)")
# The lines that say the most, best first: pytest's summary, TAP's, and a Python exception.
_HEADLINES = (r"FAILED \S+::", r"\s*not ok ", r"E +\w+(Error|Exception)\b")


class Repository(NamedTuple):
    git: Git  # in its common folder, and knowing who commits
    main_checkout: str  # of a bare repository, one that has the base checked out, if any does
    settings: LandingSettings
    hooks_path: str  # `core.hooksPath`, if that is set

    @property
    def squashes(self) -> bool:
        return self.settings.history == SQUASH

    def committer(self, git: Git) -> Git:
        """For our own commits on a task's branch. Unless it is squashed, they reach the base."""
        identity = self.git.at(git.directory).variables
        return for_bookkeeping(git.with_variables(**identity), signed=not self.squashes)

    def remote(self, name: str, should_stop: ShouldStop) -> Remote:
        return Remote(self.git, self.main_checkout, name, should_stop)

    def fetch(self, base: Branch, should_stop: ShouldStop) -> str:
        """Where the base is now. For a local one that is gone, nothing."""
        if base.remote:
            return self.remote(base.remote, should_stop).fetch_base(base.name)
        return tip_of(self.git, base)


def repository_of(task: Task, location: Location) -> Repository:
    git = with_identity(Git.in_git_folder(git_folder_of(task, location)))
    repository = task.repository or location.home
    settings = load_settings(main_checkout_of(repository, location.root)).landing
    main_checkout = create.source_of(task, repository)
    return Repository(git, main_checkout, settings, git.answer("config", "core.hooksPath"))


def terms_of(task: Task, check: str, prepare: str | None, directory: str | None = None) -> Terms:
    return Terms(
        check.strip(), prepare, os.path.relpath(directory or task.directory, task.worktree)
    )


class Run(NamedTuple):
    """One run of `prepare` and the check."""

    outcome: Outcome
    log: str
    # What `prepare` changed, and does not change on the untouched base: a lock file, as a rule.
    prepare_updated: Sequence[str] = ()

    @property
    def passed(self) -> bool:
        return self.outcome.verdict == PASS

    def as_failure(self, subject: str, remedy: str) -> Landing:
        """`subject` says what was checked."""
        report = failure_report(self.log)
        return Landing(
            Result.CHECK_FAILED,
            f"{subject}, {self.outcome.detail}",
            remedy,
            log=self.log,
            report=report,
            gist=report.partition("\n")[0],
            is_mendable=not self.outcome.reason,
        )


class TooSlow(Exception):
    """A run went on for longer than its `seconds`."""


class Checker:
    """For work on one commit of a base. Its job holds a slot for as long as it is used."""

    def __init__(
        self,
        job: Job,
        repository: Repository,
        checkout: CleanCheckout,
        terms: Terms,
        base: tuple[Branch, str],
    ) -> None:
        """`base` is the branch, and its commit."""
        self._job, self._repository, self._terms = job, repository, terms
        self.checkout, self._branch, self._tip = checkout, str(base[0]), base[1]
        self.base, self._base_title = self._tip, self._branch
        self._variables = {"OS_SDLC_ROOT": repository.main_checkout, "OS_SDLC_BASE": base[0].name}
        self.seconds: float | None = None  # the longest that a script may take
        self._runs: dict[str, list[Run]] = {}
        self._red: RedBase | None = None

    def count_as_base(self, commit: str, title: str) -> None:
        """For work that is built on other work, which has yet to land."""
        self.base, self._base_title = commit, title

    def passes(self, commit: str, title: str, variables: dict[str, str] | None = None) -> bool:
        """Run the check, unless it has lately passed on the same tree."""
        if log := self._log_of_pass(commit):
            run = Run(Outcome(PASS, detail="it passed earlier"), log)
        else:
            run = self._run(commit, title, variables or {})
        self._runs.setdefault(commit, []).append(run)
        return run.passed

    def has_passed(self, commit: str) -> bool:
        return bool(self._log_of_pass(commit))

    def latest_run(self, commit: str) -> Run:
        return self._runs[commit][-1]

    def flake(self, commit: str) -> Found:
        failed, passed = self._runs[commit][0], self._runs[commit][-1]
        detail = f"the check failed ({failed.log}), and then passed on the same tree ({passed.log})"
        return Found(
            FLAKY, [], f"{detail}\n{excerpt_of(failed.log)}", failed.log, fingerprint=failed.log
        )

    def base_is_red(self) -> bool:
        """A pass of the base does not count here: whatever broke may have broken since."""
        digest = self._digest(self.base)
        known = self._job.read(lambda tx, _: queue.red_bases(tx))
        if red := next((each for each in known if each.digest == digest), None):
            self._red = red
            return True
        for _ in range(1 + self._repository.settings.reruns):
            if (run := self._run(self.base, f"{self._base_title} by itself", {})).passed:
                return False
        line = self._job.ledger.location.machine, self._repository.git.directory, self._branch
        gist = one_line(failure_report(run.log).partition("\n")[0])
        self._red = red = RedBase(digest, *line, self._tip, self._job.ledger.now(), run.log, gist)
        if self.base == self._tip:  # else what fails may be the work that has yet to land on it
            self._job.store(lambda tx, _: queue.add_red_base(tx, red))
        return True

    def blocked_by_base(self) -> Landing:
        """Once `base_is_red` has said so."""
        assert self._red
        mend = f"mend {self._branch}, or land by itself a task that does"
        if self._terms.prepare:
            remedy = f"{mend}; or see that `prepare` installs all that the check needs"
        else:
            remedy = (
                f"{mend}; or if the check needs something installed, set `prepare`: "
                "a clean checkout has only what git tracks"
            )
        return Landing(
            Result.BLOCKED,
            f"{self._base_title} is red: it fails the check by itself, at {self._tip[:12]}",
            remedy,
            cause=Cause.BASE_RED,
            log=self._red.log_path,
            report=failure_report(self._red.log_path),
            gist=self._red.gist,
        )

    def environment(self) -> dict[str, str]:
        """That of the check, for the user's git hooks."""
        script = Script("", *self._places(self.checkout), self._variables, False, "")
        return self._job.environment_of(script)

    def prepare_for_a_commit(self) -> bool:
        """Prepare the checkout as it stands, and stage what that updates. Return if it passed."""
        try:
            self.checkout.furnish()
        except furnish.MissingSubmodule:
            return False
        if not self._prepare(self.checkout, self._job.new_log(), {}, "the work to commit").passed:
            return False
        changed = self.checkout.modified()
        if updated := self._without_noise(changed):
            self.checkout.git.for_paths(updated, "update-index", "--remove")
        if noise := set(changed).difference(updated):
            self.checkout.git.for_paths(noise, "checkout-index", "--force", "--index")
        return True

    def _run(self, commit: str, title: str, variables: dict[str, str]) -> Run:
        self._job.restart_deadline()
        self._job.say(f"checking {title}")
        run, tree = self._prepare_and_check(commit, self._job.new_log(), title, variables)
        if run.passed:
            digest = self._digest(tree)
            self._job.store(lambda tx, now: queue.add_pass(tx, digest, run.log, now))
        else:
            digest = self._digest(commit)
            self._job.store(lambda tx, _: queue.forget_pass(tx, digest))
        return run

    def _prepare_and_check(
        self, commit: str, log: str, title: str, variables: dict[str, str]
    ) -> tuple[Run, str]:
        """Also return what was really checked: with a lock file that `prepare` updated."""
        checkout, git = self.checkout, self.checkout.git
        checkout.move_to(commit)
        try:
            checkout.furnish()
        except furnish.MissingSubmodule as missing:
            return self._failed(log, f"{missing.message}; {missing.remedy}"), commit
        if lost := checkout.unfetchable_submodules_since(self.base):
            why = f"no clone could fetch the submodule {some_of(lost)}; push it, or mend its URL"
            return self._failed(log, why), commit
        if not (prepared := self._prepare(checkout, log, variables, title)).passed:
            return prepared, commit
        changed = checkout.modified()
        updated, tree = self._without_noise(changed) if commit != self.base else [], commit
        if updated:
            git.for_paths(updated, "update-index", "--remove")
            tree = git("write-tree")
            if earlier := self._log_of_pass(tree):
                return Run(Outcome(PASS, detail="it passed earlier"), earlier, updated), tree
        if changed:  # staged, so that only what the check itself changes will show
            git.for_paths(changed, "update-index", "--remove")
        before, unstageable = (git("write-tree"), checkout.modified()) if changed else (commit, [])
        outcome = self._script(
            self._terms.check, checkout, log, variables, f"the check, on {title}"
        )
        if outcome.verdict != PASS:
            failed = outcome._replace(detail=f"the check failed: {outcome.detail}")
            return Run(failed, log, updated), tree
        if mended := sorted(
            {*checkout.modified(), *checkout.staged_since(before)} - {*unstageable}
        ):
            why = f"the check changed tracked files, and must only test them: {some_of(mended)}"
            return self._failed(log, why)._replace(prepare_updated=updated), tree
        return Run(outcome, log, updated), tree

    def _prepare(
        self, checkout: CleanCheckout, log: str, variables: dict[str, str], title: str
    ) -> Run:
        os.makedirs(os.path.join(checkout.path, self._terms.subfolder), exist_ok=True)
        if not (script := self._terms.prepare):
            return Run(Outcome(PASS), log)
        outcome = self._script(
            script, checkout, log, variables, f"prepare, on {title}", is_check=False
        )
        return Run(outcome._replace(detail=f"prepare failed: {outcome.detail}"), log)

    def _script(
        self,
        text: str,
        checkout: CleanCheckout,
        log: str,
        variables: dict[str, str],
        title: str,
        is_check: bool = True,
    ) -> Outcome:
        script = Script(text, *self._places(checkout), self._variables | variables, is_check, title)
        outcome = self._job.run_in(script, log, checkout.git.locks, self.seconds)
        if self._job.should_stop():
            raise Stopped
        if not outcome:
            raise TooSlow
        return outcome

    def _places(self, checkout: CleanCheckout) -> tuple[str, str, str]:
        directory = os.path.normpath(os.path.join(checkout.path, self._terms.subfolder))
        return self._repository.main_checkout, checkout.path, directory

    def _failed(self, log: str, why: str) -> Run:
        self._job.add_to_log(f"error: {why}", also=log)
        return Run(Outcome(FAIL, detail=why), log)

    def _without_noise(self, changed: Sequence[str]) -> list[str]:
        return [path for path in changed if path not in self._noise]

    @cached_property
    def _noise(self) -> set[str]:
        """What `prepare` changes on the untouched base. Our own checkout is in use meanwhile."""
        with _checkout_of(self._repository) as other:
            other.move_to(self.base)
            other.furnish()
            self._prepare(other, self._job.new_log(), {}, f"{self._base_title} by itself")
            return set(other.modified())

    def _log_of_pass(self, commit: str) -> str | None:
        digest = self._digest(commit)
        return self._job.read(lambda tx, now: queue.log_of_pass(tx, digest, now))

    def _digest(self, commit: str) -> str:
        """Of all that a run depends on, as far as we can know it."""
        tree = self._repository.git("rev-parse", f"{commit}^{{tree}}")
        place = self._job.ledger.location.machine, self._repository.git.directory
        return sha256(json.dumps([*place, tree, *self._terms, self._included]).encode()).hexdigest()

    @cached_property
    def _included(self) -> str:
        return furnish.included_digest(self._repository.main_checkout)


@contextmanager
def checking(
    job: Job, repository: Repository, terms: Terms, base: tuple[Branch, str]
) -> Iterator[Checker]:
    """Call it with a slot, which also keeps the pool of checkouts small."""
    with _checkout_of(repository) as checkout:
        yield Checker(job, repository, checkout, terms, base)


def _checkout_of(repository: Repository) -> AbstractContextManager[CleanCheckout]:
    return clean_checkout(repository.git, repository.main_checkout, repository.settings.keep)


def failure_report(log: str) -> str:
    """The lines that name the failure, and then the end of the output."""
    printed = _printed_in(log)
    first = _naming_a_failure(printed) or ["It printed nothing."]
    rest = ["", "The end of its output:", *printed[-_LAST_LINES:]] if printed[len(first) :] else []
    return "\n".join([*first, *rest, f"[Log: {log}]"])


def excerpt_of(log: str) -> str:
    """For a concern, which outlives its log."""
    return "\n".join(_naming_a_failure(_printed_in(log))[:_EXCERPT_LINES])


def _naming_a_failure(printed: list[str]) -> list[str]:
    """If no line does, the last one. Views show only the first, so it must say the most."""
    found = dict.fromkeys(filter(re.compile(NAMES_A_FAILURE).search, printed))
    named = [line for line in found if not _SAYS_NOTHING.match(line)]
    headlines = (line for pattern in _HEADLINES for line in named if re.match(pattern, line))
    named = list(dict.fromkeys([*islice(headlines, 1), *named]))
    return named[:_FAILURE_LINES] or printed[-1:]


def _printed_in(log: str) -> list[str]:
    lines = [line[:300] for line in tail_of(log, 8 * MIB).splitlines() if line.strip()]
    return [line for line in lines if not line.startswith(RUN_HEADING)]
