"""Following a pull request, look by look, until it gives a verdict."""

import json
import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from functools import cache, cached_property, partial
from pathlib import Path

from os_sdlc.errors import Problem, as_problem
from os_sdlc.forges import forge_of
from os_sdlc.forges.protocol import (
    Check,
    CheckState,
    PullRequest,
    PullRequestState,
    Remark,
    Unavailable,
)
from os_sdlc.ledger import events, families, landings, tasks
from os_sdlc.ledger.connection import Transaction
from os_sdlc.ledger.landings import Published
from os_sdlc.model import FAIL, FEEDBACK, PASS, Branch, EventKind, Outcome, Task
from os_sdlc.system.logs import privately
from os_sdlc.text import hide, one_line, printable
from os_sdlc.workflow.kinds.base import NodeJob, heading_of_a_look
from os_sdlc.workflow.landing.checks import failure_report
from os_sdlc.workflow.landing.order import all_predecessors
from os_sdlc.workflow.landing.rounds import mark_landed
from os_sdlc.workflow.pull_requests import words
from os_sdlc.workflow.pull_requests.branch import ReviewBranch
from os_sdlc.worktrees.landing import history
from os_sdlc.worktrees.landing.results import Blocked, Conflicted, Landing, Result, blocked_by

PEOPLE_SECONDS = 300  # between two looks, while only people are awaited
_LONGEST_BACKOFF_SECONDS = 900
_TITLE_CHARACTERS = 256
_MOST_LOGS = 10


def follow(job: NodeJob, into: str, to_the_merge: bool) -> Outcome | Landing | None:
    """Return None if it was stopped, which leaves the dispatch for another to take up."""
    follower, every = _Follower(job, into, to_the_merge), job.node.options["every_seconds"]
    backoff = Backoff(job.ledger.location.subfolder("locks"), follower.forge.project.host)
    while not job.should_stop():
        began = time.time()
        if seconds := backoff.seconds_left(began):
            job.rest(seconds, since=began)
            continue
        try:
            found = follower.look()
        except Unavailable as outage:
            if not job.should_stop():
                backoff.lengthen(began, 2 * every)
                job.add_to_log(f"{heading_of_a_look(began)}\n{outage.message}")
            continue
        except Conflicted as conflicted:
            detail = f"it conflicts with {follower.task.base_branch}, or with what others pushed"
            found = Landing(Result.CONFLICT, detail, conflicts=conflicted.conflicts)
        except (Problem, OSError) as error:
            if job.should_stop():
                break
            found = blocked_by(as_problem(error))
        if not isinstance(found, str):
            return found
        job.add_to_log(f"{heading_of_a_look(began)}\n{found}")
        job.rest(max(every, PEOPLE_SECONDS) if follower.awaits_people else every, since=began)
    return None


class Backoff:
    """Asking on after a rate limit can get a user banned, so all of a ledger's looks share this."""

    def __init__(self, folder: str, host: str) -> None:
        self._path = Path(folder, f"{host}.backoff")

    def seconds_left(self, now: float) -> float:
        until, seconds = self._read()
        return until - now if 0 < until - now <= seconds else 0  # or the clock was set back

    def lengthen(self, began: float, least: float) -> None:
        """For a look that began then, and failed. It doubles while one failure follows another."""
        until, seconds = self._read()
        if began >= until:  # else a look beside this one has seen to it
            seconds = 2 * seconds if began < until + seconds else 0
            seconds = max(least, min(seconds, _LONGEST_BACKOFF_SECONDS))
            self._path.write_text(json.dumps([began + seconds, seconds]))

    def _read(self) -> tuple[float, float]:
        with suppress(OSError, ValueError):
            until, seconds = json.loads(self._path.read_text())
            return until, seconds
        return 0, 0


def have_passed(checks: Sequence[Check], required: Sequence[str]) -> bool:
    """Where none is required, all are. Checks that were all skipped have tested nothing."""
    needed = [each for each in checks if each.is_required or each.name in required]
    states = {each.state for each in needed or checks}
    return (
        set(required) <= {each.name for each in checks}
        and states <= {CheckState.PASSED, CheckState.SKIPPED}
        and any(each.state == CheckState.PASSED for each in checks)
    )


def checks_in_words(checks: Sequence[Check], required: Sequence[str]) -> str:
    if running := _names(checks, CheckState.RUNNING):
        return f"These checks are running: {running}."
    if failed := _names(checks, CheckState.FAILED):
        return f"These checks have failed, and their run has yet to end: {failed}."
    if missing := set(required).difference(each.name for each in checks):
        return f"These required checks have not begun: {one_line(', '.join(sorted(missing)))}."
    if not checks:
        return "It has no checks."
    if not _names(checks, CheckState.PASSED):
        return f"All of its checks were skipped: {_names(checks, CheckState.SKIPPED)}."
    return "Its checks have passed."


def _names(checks: Sequence[Check], state: CheckState) -> str:
    return one_line(", ".join(each.name for each in checks if each.state == state))


class _Follower:
    def __init__(self, job: NodeJob, into: str, to_the_merge: bool) -> None:
        self._to_the_merge = to_the_merge
        self._job, self._remote = job, job.node.options["remote"].strip()
        self.task = job.store(partial(_owner_with_its_base_at, into, job.task))
        checkout = str(self.task.worktree)
        self.forge = forge_of(checkout, into, job.should_stop)
        self._head = forge_of(checkout, self._remote).project
        self._branch = ReviewBranch(job, self.task, self._remote)
        self._also_required = cache(self.forge.also_required)
        self.awaits_people = False
        self._settled_checks: set[str] | None = None  # as the last look found them, if it did

    def look(self) -> Outcome | Landing | str:
        """How the dispatch ends; or else, in words, what it waits for."""
        pull, before = self._pull_request(), self._settled_checks
        self._settled_checks = None
        if pull and pull.base != self.task.base and pull.state != PullRequestState.CLOSED:
            self._follow_its_base(pull)
        if pull and pull.state != PullRequestState.OPEN:
            return self._after_its_end(pull)
        if not pull or self._published.pushed_by != self._job.dispatch.id:
            if stop := self._publish(pull):
                return stop
        elif pull.head != self._published.pushed:
            head = self._branch.catch_up(self._published)
            if head and head != self._published.pushed:
                self._save(f"it took what others pushed, at {head[:12]}", pushed=head)
        if pull and pull.head == self._published.pushed and pull.can_be_merged is False:
            return self._publish(pull, takes_base=True) or self._busy("It was in conflict.")
        if not pull or pull.head != self._published.pushed:
            return self._busy("It does not show the commit that was pushed.")
        return self._judge(pull, before)

    @cached_property
    def _published(self) -> Published:
        id = self.task.id
        if known := self._job.read(lambda tx, _: landings.published(tx, [id])).get(id):
            return known
        published = Published(self._branch.free_name())
        self._job.store(lambda tx, _: landings.save_published(tx, id, published))
        return published

    def _save(self, news: str = "", url: str | None = None, **changes: object) -> None:
        self._published = published = self._published._replace(**changes)  # type: ignore[arg-type]

        def save(tx: Transaction, now: datetime) -> None:
            tasks.get(tx, self.task.id, lock=True)
            landings.save_published(tx, self.task.id, published, url)
            if news:
                events.append(tx, self.task, EventKind.PULL_REQUEST, self._job.source, now, news)

        self._job.store(save)

    def _pull_request(self) -> PullRequest | None:
        if not self._published.number:  # we may have been killed just after we opened it
            found = self.forge.pull_requests_from(self._head, self._published.branch)
            pushed = self._published.pushed
            ours = (it for it in found if it.state == PullRequestState.OPEN or it.head == pushed)
            if not (pull := next(ours, None)):
                return None
            self._note_opened(pull)
        pull = self.forge.look_at(self._published.number or 0)
        if pull.state != self._published.state:
            self._save(f"it is {pull.state}", state=pull.state)
        return pull

    def _follow_its_base(self, pull: PullRequest) -> None:
        if pull.state == PullRequestState.OPEN:
            self._branch.require_fit_base(self._published, pull.base)
        self.task = self._with_base(self.task, pull.base)
        self._branch = ReviewBranch(self._job, self.task, self._remote)

    def _with_base(self, task: Task, base: str) -> Task:
        moved = task._replace(base=base)

        def save(tx: Transaction, now: datetime) -> None:
            tasks.set_base(tx, task.id, moved.base_branch)
            news = f"its base was changed from {task.base} to {base}"
            events.append(tx, task, EventKind.PULL_REQUEST, self._job.source, now, news)

        if base != task.base:
            self._job.store(save)
        return moved

    def _note_opened(self, pull: PullRequest) -> None:
        self._save(f"opened: {pull.url}", pull.url, number=pull.number, state=pull.state)

    def _publish(self, pull: PullRequest | None, *, takes_base: bool = False) -> Landing | None:
        """Push what is new, open or update the pull request, and answer its feedback.

        Each part is skipped if it is done, so it can be repeated after a kill or an outage.
        """
        job, task = self._job, self.task
        if not pull or takes_base:  # how the base is merged depends on whether it has their work
            self._notice_merged_predecessors()
        pushed = self._branch.push(self._published, takes_base=takes_base)
        if isinstance(pushed, Landing):
            if pushed.is_done:
                job.store(partial(self._mark_landed, task, pushed, None))
            return pushed
        if pushed != self._published.pushed:
            self._save(f"{self._published.branch} is at {pushed[:12]}", pushed=pushed)
        body = job.read(lambda tx, _: words.body_of(tx, task))
        if not pull:
            subject = self._branch.git("log", "-1", "--no-show-signature", "--format=%s", pushed)
            title, branch = one_line(subject, _TITLE_CHARACTERS), self._published.branch
            opened = self.forge.open_pull_request(self._head, branch, str(task.base), title, body)
            self._note_opened(opened)
        else:
            if new_body := words.updated(pull.body, body):
                self.forge.set_body(pull.number, new_body)
            self._answer_feedback(pull)
        self._save(pushed_by=job.dispatch.id)
        return None

    def _notice_merged_predecessors(self) -> None:
        """One that was followed only to its checks was merged with nobody looking."""
        earlier = self._job.read(lambda tx, _: all_predecessors(tx, self.task))
        waiting = {each.id: each for each in earlier if each.pull_request and not each.landed_at}
        for id, it in self._job.read(lambda tx, _: landings.published(tx, list(waiting))).items():
            if it.number and waiting[id].remote == self.task.remote:
                pull = self.forge.look_at(it.number)
                if pull.state == PullRequestState.MERGED:
                    self._record_merge(self._with_base(waiting[id], pull.base), it, pull)

    def _answer_feedback(self, pull: PullRequest) -> None:
        given = self._job.read(lambda tx, _: landings.feedback_given(tx, self.task.id))
        if (last := max(given.values(), default=0)) <= self._published.answered:
            return
        ours = (each.text for each in pull.remarks if words.is_our_comment(each))
        is_posted = any(text.startswith(words.mark_of_the_answer(last)) for text in ours)
        answer = self._job.read(lambda tx, _: words.answer_to(tx, self.task, last))
        if answer and not is_posted:
            self.forge.comment(pull.number, answer)
        self._save(answered=last)

    def _after_its_end(self, pull: PullRequest) -> Landing:
        if pull.state == PullRequestState.CLOSED:
            message = f"its pull request was closed without a merge: {pull.url}"
            raise Blocked(message, "reopen that, and send the task there again; or give it up")
        with suppress(Problem):  # it is only so that `diff` and `prune` know of the merge
            self._branch.fetch_base()
        landing, has_all = self._record_merge(self.task, self._published, pull)
        if not has_all:
            message = f"its pull request was merged, but without the latest work: {pull.url}"
            raise Blocked(message, f"that is in {self.task.worktree}; start a task for it")
        return landing

    def _record_merge(self, task: Task, it: Published, pull: PullRequest) -> tuple[Landing, bool]:
        """Also return whether the merge has all of the task's work."""
        git, commit = self._branch.git, pull.merge_commit or pull.head
        tip = history.tip_of(git, str(task.branch))
        if git.answer("rev-parse", "--verify", "--quiet", f"{pull.head}^{{commit}}"):
            has_all = history.holds_commit(git, pull.head, tip)
        else:  # someone else pushed that, after us
            has_all = tip == it.pushed
        has_all = has_all and not (tip and history.has_uncommitted_work(git, task, tip))
        detail = f"its pull request is merged into {task.base_branch}, as {commit[:12]}"
        landing = Landing(Result.LANDED, detail, commit=commit)
        self._job.store(
            lambda tx, _: landings.save_published(tx, task.id, it._replace(state=pull.state))
        )
        self._job.store(partial(self._mark_landed, task, landing, tip if has_all else None))
        return landing, has_all

    def _mark_landed(
        self, task: Task, landing: Landing, tip: str | None, tx: Transaction, now: datetime
    ) -> None:
        mark_landed(tx, tasks.get(tx, task.id, lock=True), landing, tip, self._job.source, now)

    def _judge(self, pull: PullRequest, before: set[str] | None) -> Outcome | str:
        """For a pull request that shows our commit, and has no conflict."""
        checks, to_the_merge = pull.checks, self._to_the_merge
        states = {each.state for each in checks}
        if failed := self._failed_for_good(checks):
            return self._failure(pull, failed)
        if to_the_merge and (feedback := self._feedback(pull)):
            return feedback
        required = pull.required
        is_going_on = bool(states & {CheckState.RUNNING, CheckState.FAILED})
        if not to_the_merge and CheckState.FAILED not in states and have_passed(checks, required):
            required = [*required, *self._also_required(pull.base)]
            if have_passed(checks, required):
                if self._is_settled(checks, before) and pull.can_be_merged:
                    return Outcome(PASS, f"Its checks have passed: {pull.url}", detail=pull.url)
                return "Its checks have passed. One more look will show if it can be merged."
        stuck = (CheckState.CANCELLED, CheckState.NEEDS_ACTION)
        if not is_going_on and (check := next((it for it in checks if it.state in stuck), None)):
            message = f"the check {one_line(check.name)} {check.state}"
            remedy = (
                f"see to that, and send the task there again: {one_line(check.url or pull.url)}"
            )
            raise Blocked(message, remedy)
        if is_going_on or not to_the_merge:
            return self._busy(checks_in_words(checks, required))
        if self._is_settled(checks, before) and pull.can_be_merged and not self.awaits_people:
            self.awaits_people = True
            self._job.await_people(True)
        return f"{checks_in_words(checks, required)} It waits for a review, or for its merge."

    def _is_settled(self, checks: Sequence[Check], before: set[str] | None) -> bool:
        """One check's end may start another, so it takes two looks with none new."""
        self._settled_checks = {each.name for each in checks}
        return before is not None and self._settled_checks <= before

    def _busy(self, waiting_for: str) -> str:
        self.awaits_people = False
        self._job.await_people(False)
        return waiting_for

    def _failed_for_good(self, checks: Sequence[Check]) -> list[Check]:
        """Once a run has ended, an agent can be given all of its failures at once."""
        failed = [each for each in checks if each.state == CheckState.FAILED]
        running = {each.run for each in checks if each.run and each.state == CheckState.RUNNING}
        runs = {each.run for each in failed} - running
        ended = {run for run in runs if not run or self.forge.has_ended(run)}
        return [each for each in failed if each.run in ended]

    def _failure(self, pull: PullRequest, failed: Sequence[Check]) -> Outcome:
        detail = f"these checks failed: {_names(failed, CheckState.FAILED)}"
        parts, gists = [f"At {pull.head[:12]} of {pull.url}, {detail}."], []
        for place, check in enumerate(failed):
            parts.append(f"{one_line(check.name)}: {one_line(check.url)}")
            if place < _MOST_LOGS and (printed := self.forge.log_of(check)):
                hidden = hide(printable(printed), self._job.ledger.location.values_to_hide())
                with open(log := self._job.new_log(), "wb", opener=privately) as file:
                    file.write(hidden.encode())
                parts.append(report := failure_report(log))
                gists.append(report.partition("\n")[0])
        self._job.add_to_log(handoff := "\n\n".join(parts))
        return Outcome(FAIL, handoff, detail=detail, gist=one_line([*gists, detail][0]))

    def _feedback(self, pull: PullRequest) -> Outcome | None:
        job, id = self._job, self.task.id
        given = job.read(lambda tx, _: landings.feedback_given(tx, id))
        new = [it for it in pull.remarks if it.id not in given and not words.is_our_comment(it)]
        others = {it.id: it.author for it in new if not (it.is_the_users or self._is_named(it))}
        writers = self.forge.writers_among(others)
        if not (new := [it for it in new if it.id not in others or it.author in writers]):
            return None
        ids = [each.id for each in new]
        job.store(lambda tx, _: landings.offer_feedback(tx, id, job.dispatch.id, ids))
        job.add_to_log(handoff := words.feedback_in_words(pull.url, new))
        authors = one_line(", ".join(dict.fromkeys(each.author.login for each in new)))
        return Outcome(FEEDBACK, handoff, detail=f"from {authors}", gist=one_line(new[0].text))

    def _is_named(self, remark: Remark) -> bool:
        """Whether `reviewers` has its author. An app may be named `x`, `x[bot]` or `app/x`."""
        login = remark.author.login.lower()
        app = login.removesuffix("[bot]")
        names = {login, app, f"app/{app}"} if app != login else {login}
        named = {each.lower().removeprefix("@") for each in self._job.node.options["reviewers"]}
        return bool(names & named)


def _owner_with_its_base_at(into: str, task: Task, tx: Transaction, now: datetime) -> Task:
    """The task whose worktree this one works in. Its base is another if it began on another map."""
    owner = families.worktree_owner(tx, task)
    if not (owner and owner.base) or owner.parent_id:
        remedy = "start the task anew with this map, on a branch"
        raise Blocked("it has no worktree with a base that a pull request could go to", remedy)
    if owner.remote != into:
        tasks.set_base(tx, owner.id, Branch(owner.base, into))
    return owner._replace(remote=into)
