"""The Client: a method for each command. Each loads its operation only when it is called."""

from __future__ import annotations

import os
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any, Literal, Unpack, overload

from os_sdlc.api import replies
from os_sdlc.api.context import Context
from os_sdlc.errors import WrongUsage
from os_sdlc.model import WAIT_SECONDS, Json
from os_sdlc.model.observer import Observer
from os_sdlc.model.replies import DispatchRef, Logs, NextSteps, Walk
from os_sdlc.model.rows import Board, History, Overview, Report, Row, RunSummary, Stats

if TYPE_CHECKING:
    from os_sdlc.api.landing import Change, LandOptions
    from os_sdlc.api.web_page import Journey, Surroundings, Ways
    from os_sdlc.settings import Settings

Path = str | os.PathLike[str]


def _text(path: Path | None) -> str | None:
    return None if path is None else os.fspath(path)


class _Warned(Observer):
    def __init__(self, on_warning: Callable[[str], object]) -> None:
        self._on_warning = on_warning

    def warn(self, text: str) -> None:
        self._on_warning(text)


class Client:
    """Each method returns what its command prints with `--json`, or raises `Problem`.

    It holds nothing open between calls, so threads may share one.
    """

    def __init__(
        self,
        db: Path | None = None,
        directory: Path | None = None,
        *,
        on_warning: Callable[[str], object] = lambda text: None,
    ) -> None:
        """It acts as the command would in `directory`; `db` is as `--db`."""
        where = "." if directory is None else os.path.abspath(directory)
        self.context = Context(_text(db), where, _Warned(on_warning))

    @overload
    def start(
        self,
        task: str | None = None,
        *,
        file: Path | None = None,
        follow_up: int | None = None,
        key: str | None = None,
        branch: str | None = None,
        **flags: Unpack[replies.StartFlags],
    ) -> replies.Started: ...
    @overload
    def start(
        self, *, backlog: Path | bytes, dry_run: bool = False, **flags: Unpack[replies.StartFlags]
    ) -> replies.Backlog: ...
    @overload
    def start(
        self, *, issues: str, dry_run: bool = False, **flags: Unpack[replies.StartFlags]
    ) -> replies.Backlog: ...
    def start(
        self,
        task: str | None = None,
        *,
        file: Path | None = None,
        backlog: Path | bytes | None = None,
        issues: str | None = None,
        follow_up: int | None = None,
        dry_run: bool = False,
        map: Path | None = None,
        vars: Mapping[str, str] | None = None,
        dir: Path | None = None,
        worktree: bool | None = None,
        after: str | int | Sequence[str | int] = (),
        priority: int = 0,
        key: str | None = None,
        base: str | None = None,
        branch: str | None = None,
        prepare: str | None = None,
    ) -> replies.Started | replies.Backlog:
        """Start a task, a backlog (a path, or its bytes), labelled issues, or a follow-up."""
        from os_sdlc.api.start import StartOptions, start, start_follow_up

        listed = [after] if isinstance(after, str | int) else after
        names = [name.strip() for each in listed for name in str(each).split(",") if name.strip()]
        options = StartOptions(
            _text(map),
            vars or {},
            _text(dir),
            worktree,
            names,
            priority,
            key,
            base,
            branch,
            prepare,
        )
        if sum(each is not None for each in (task, file, backlog, issues)) > 1:
            raise WrongUsage("Give one of TASK, --file, --backlog and --issues.")
        if follow_up is not None:
            if dry_run or (file, backlog, issues) != (None, None, None):
                raise WrongUsage("--follow-up takes no --file, --backlog, --issues or --dry-run.")
            return start_follow_up(self.context, follow_up, task, options)
        if issues is not None:
            from os_sdlc.api.issues import start_labelled

            return start_labelled(self.context, issues, options, dry_run)
        if backlog is None:
            if dry_run:
                raise WrongUsage("--dry-run goes with --backlog or --issues.")
            return start(self.context, task, _text(file), options)
        from os_sdlc.api.backlog import start_backlog

        content = backlog if isinstance(backlog, bytes) else os.fspath(backlog)
        return start_backlog(self.context, content, options, dry_run)

    @overload
    def answer(self, dispatch_id: int, verdict: str, *, note: str = "") -> replies.Answered: ...
    @overload
    def answer(self, verdict: str, *, task: int, note: str = "") -> replies.Answered: ...
    def answer(  # type: ignore[misc]  # as on the command line, `task` leaves the id out
        self,
        dispatch_id: int | str | None = None,
        verdict: str | None = None,
        *,
        task: int | None = None,
        note: str = "",
    ) -> replies.Answered:
        """Answer a question that the map puts to a person."""
        from os_sdlc.api.steering import answer

        words = [each for each in (dispatch_id, verdict) if each is not None]
        return answer(self.context, words, task, note)

    def pause(self, *implementation_ids: int) -> replies.Pauses:
        """Hand out no more work in these; with none, in the whole ledger."""
        from os_sdlc.api.steering import pause

        return pause(self.context, implementation_ids)

    def unpause(self, *implementation_ids: int) -> replies.Pauses:
        """Lift these pauses; with none, every pause."""
        from os_sdlc.api.steering import unpause

        return unpause(self.context, implementation_ids)

    def extend(self, dispatch_id: int, minutes: float) -> DispatchRef:
        """Move a running dispatch's deadline later."""
        from os_sdlc.api.steering import extend

        return extend(self.context, dispatch_id, minutes)

    def tell(self, implementation_id: int, text: str) -> replies.Told:
        """Give a person's note to a task's running agents, and to all its later ones."""
        from os_sdlc.api.steering import tell

        return tell(self.context, implementation_id, text)

    def cancel(self, implementation_id: int) -> replies.Cancelled:
        """Stop a task. Its files stay as they are."""
        from os_sdlc.api.steering import cancel

        return cancel(self.context, implementation_id)

    def resume(
        self,
        *implementation_ids: int,
        at: str | None = None,
        accept: int | None = None,
        dir: Path | None = None,
        note: str = "",
        map: Path | None = None,
        vars: Mapping[str, str] | None = None,
        no_wait: bool = False,
    ) -> replies.Resumed:
        """Go on after a failure: by default, at the node that failed."""
        from os_sdlc.api.steering import ResumeOptions, resume

        options = ResumeOptions(at, accept, _text(dir), note, _text(map), vars or {}, no_wait)
        return resume(self.context, implementation_ids, options)

    def diff(self, implementation_id: int, *, stat: bool = False) -> replies.Diff:
        """The task's own change. As with `--json`, the reply is whole, whatever `stat` is."""
        from os_sdlc.api.landing import diff

        return diff(self.context, implementation_id)

    def land(
        self,
        *implementation_ids: int,
        all: bool = False,
        check: str | None = None,
        base: str | None = None,
        message: str | None = None,
        expect: str | None = None,
        approve: str | None = None,
        push: str | None = None,
    ) -> replies.Landed:
        """Land complete tasks on their bases, predecessors first."""
        from os_sdlc.api.landing import LandOptions, land

        if bool(implementation_ids) == all:
            raise WrongUsage("Give either IMPL... or --all.")
        return land(
            self.context,
            implementation_ids,
            all,
            LandOptions(check, base, message, expect, approve, push),
        )

    def revert(
        self,
        *implementation_ids: int,
        check: str | None = None,
        message: str | None = None,
        push: str | None = None,
    ) -> replies.Landed:
        """Undo landed tasks, each with a commit that passes the check."""
        from os_sdlc.api.landing import LandOptions, revert

        return revert(
            self.context, implementation_ids, LandOptions(check, None, message, None, push=push)
        )

    def prune(self, *, older_than: str = "30d", dry_run: bool = False) -> replies.Pruned:
        """Remove the worktrees and branches of landed tasks, and old logs."""
        from os_sdlc.api.landing import prune

        return prune(self.context, older_than, dry_run)

    def release(self, *implementation_ids: int, force: bool = False) -> replies.Released:
        """Remove finished tasks' worktrees: all of them, or none."""
        from os_sdlc.api.steering import release

        return release(self.context, implementation_ids, force)

    def next_step(
        self,
        *implementation_ids: int,
        limit: int | None = None,
        wait: bool = False,
        timeout: float = WAIT_SECONDS,
    ) -> NextSteps:
        """Say what to do now, and hand out the work that is due."""
        from os_sdlc.api.steps import next_step

        return next_step(self.context, implementation_ids, limit, timeout if wait else 0)

    def subagent_start(
        self, dispatch_id: int, *, agent_id: str | None = None, transcript: Path | None = None
    ) -> replies.Brief:
        """Claim a dispatch, restart its deadline, and return its brief."""
        from os_sdlc.api.steps import subagent_start

        return subagent_start(self.context, dispatch_id, agent_id, _text(transcript))

    def subagent_stop(
        self,
        dispatch_id: int,
        *,
        verdict: str | None = None,
        content: str | None = None,
        file: Path | None = None,
    ) -> replies.Settled:
        """Settle a dispatch with a verdict and a handoff. A blank handoff fails it."""
        from os_sdlc.api.steps import subagent_stop

        return subagent_stop(self.context, dispatch_id, verdict, content, _text(file))

    def brief(self, dispatch_id: int, *, full: bool = False) -> replies.Brief:
        """Read a dispatch's brief, and claim nothing."""
        from os_sdlc.api.steps import brief

        return brief(self.context, dispatch_id, full)

    def handoff(self, dispatch_id: int, *, late: bool = False) -> replies.Handoff:
        """Read a dispatch's handoffs. As with `--json`, the reply has both, whatever `late` is."""
        from os_sdlc.api.steps import handoff

        return handoff(self.context, dispatch_id)

    def status(
        self,
        *,
        all: bool = False,
        state: str | None = None,
        grep: str | None = None,
        since: str | None = None,
    ) -> Board:
        """Each task's latest dispatch, and the open gates."""
        from os_sdlc.api.inspect import status

        return status(self.context, all, state, grep, since)

    def report(self, *, since: str | None = None) -> Report:
        """What needs you, what landed, and what agents left for later; by default, in 24 hours."""
        from os_sdlc.api.report import report

        return report(self.context, since)

    def implementation_status(self, implementation_id: int) -> History:
        """One task in full."""
        from os_sdlc.api.inspect import implementation_status

        return implementation_status(self.context, implementation_id)

    def logs(self, implementation_id: int, *, raw: bool = False, after: str | None = None) -> Logs:
        """What a task's agents and checks have said and done, `after` a reply's `position`."""
        from os_sdlc.api.inspect import logs

        return logs(self.context, implementation_id, raw, after)

    def stats(
        self,
        *,
        since: str | None = None,
        all: bool = False,
        map: str | None = None,
        by: str | None = None,
    ) -> Stats:
        """Each node's verdicts, failures, time and cost; with `by="model"`, on each model."""
        from os_sdlc.api.inspect import stats

        return stats(self.context, since, all, map, by)

    @overload
    def gate(self, *, dispatch: int) -> replies.Settled: ...
    @overload
    def gate(self, *words: int, wait: Literal[True]) -> replies.Waited: ...
    @overload
    def gate(self, *words: str) -> replies.Checked: ...
    @overload
    def gate(
        self, *words: str | int, dispatch: int | None, wait: bool
    ) -> replies.Checked | replies.Settled | replies.Waited: ...
    def gate(
        self, *words: str | int, dispatch: int | None = None, wait: bool = False
    ) -> replies.Checked | replies.Settled | replies.Waited:
        """Run a command or a command node in one of the slots, or wait for gates."""
        from os_sdlc.api.gate import gate

        return gate(self.context, words, dispatch, wait)

    @overload
    def run(
        self,
        *,
        dispatch: int,
        share_directory: bool | None = None,
        wait_for_limit: bool | None = None,
        max_wait: str | None = None,
        max_cost: float | None = None,
        host: str | None = None,
        agent_command: str | None = None,
        acp_command: str | None = None,
        allow: str | Sequence[str] = (),
        allow_all: bool | None = None,
        host_args: Sequence[str] = (),
        **args_for_one_host: Any,
    ) -> replies.Settled: ...
    @overload
    def run(
        self,
        *implementation_ids: int,
        jobs: int | None = None,
        share_directory: bool | None = None,
        wait_for_limit: bool | None = None,
        max_wait: str | None = None,
        watch: bool = False,
        issues: str | None = None,
        max_cost: float | None = None,
        host: str | None = None,
        fallback: str | Sequence[str] = (),
        agent_command: str | None = None,
        acp_command: str | None = None,
        allow: str | Sequence[str] = (),
        allow_all: bool | None = None,
        host_args: Sequence[str] = (),
        **args_for_one_host: Any,
    ) -> RunSummary: ...
    def run(
        self,
        *implementation_ids: int,
        jobs: int | None = None,
        share_directory: bool | None = None,
        wait_for_limit: bool | None = None,
        max_wait: str | None = None,
        watch: bool = False,
        issues: str | None = None,
        max_cost: float | None = None,
        host: str | None = None,
        fallback: str | Sequence[str] = (),
        agent_command: str | None = None,
        dispatch: int | None = None,
        acp_command: str | None = None,
        allow: str | Sequence[str] = (),
        allow_all: bool | None = None,
        host_args: Sequence[str] = (),
        **args_for_one_host: Any,
    ) -> RunSummary | replies.Settled:
        """Drive tasks until none can move; or run one dispatch, and say how it ended."""
        from os_sdlc.api.run import RunOptions, run

        options = RunOptions(
            jobs=jobs,
            share_directory=share_directory,
            wait_for_limit=wait_for_limit,
            max_wait=max_wait,
            watch=watch,
            issues=issues,
            max_cost=max_cost,
            host=host,
            fallback=[fallback] if isinstance(fallback, str) else fallback,
            agent_command=agent_command,
            host_args=host_args,
            args_by_flag=args_for_one_host,
            acp_command=acp_command,
            allow=[allow] if isinstance(allow, str) else allow,
            allow_all=allow_all,
        )
        return run(self.context, implementation_ids, dispatch, options)

    def init(self, *, map: str | None = None) -> replies.Initialised:
        """Copy a bundled map into .os-sdlc/maps, and write the project's settings."""
        from os_sdlc.api.init import init

        return init(self.context, map)

    def simulate(
        self,
        map: Path,
        *,
        verdict: Mapping[str, str | Sequence[str]] | None = None,
        vars: Mapping[str, str] | None = None,
        briefs: bool = False,
    ) -> Walk:
        """Walk a map, with each node giving its listed verdicts in turn. Nothing runs."""
        from os_sdlc.api.maps import simulate

        return simulate(self.context, os.fspath(map), verdict or {}, vars or {}, briefs)

    def setup(self, host: str, *, user: bool = False, remove: bool = False) -> replies.SetUp:
        """Install a host's hooks, permissions, skill and agents."""
        from os_sdlc.api.setup import setup

        return setup(self.context, host, user, remove)

    def doctor(self) -> replies.Health:
        """Check the ledger, the hosts and their hooks, and list the settings."""
        from os_sdlc.api.setup import doctor

        return doctor(self.context)

    # The rest is for our own front ends. It is not public, and may change in any release.

    def report_to(self, observer: Observer) -> None:
        self.context.observer = observer

    @property
    def db(self) -> str | None:
        return self.context.db

    @property
    def now(self) -> datetime:
        """The ledger's time at the latest call."""
        return self.context.now

    @property
    def ledger_name(self) -> str:
        """Its path or its URL, without a password."""
        return str(self.context.location)

    @property
    def repository(self) -> str:
        """The caller's, as a task's `repository` names it."""
        return self.context.location.home

    @property
    def project_name(self) -> str:
        return os.path.basename(self.context.location.root)

    def has_ledger(self) -> bool:
        return self.context.location.exists()

    def command(self, *words: object) -> str:
        """An os-sdlc command line that reaches this ledger when pasted."""
        return self.context.command(*words)

    def settings(self) -> Settings:
        return self.context.settings()

    def validate(self, map: str) -> Json:
        from os_sdlc.api.maps import validate_map

        return validate_map(self.context, map)

    def graph(self, map: str, format: str) -> Json:
        from os_sdlc.api.maps import draw_map

        return draw_map(self.context, map, format)

    def schema(self) -> str:
        from os_sdlc.api.maps import map_schema

        return map_schema()

    def map_names(self) -> Iterable[str]:
        from os_sdlc.api.maps import named_maps

        return named_maps(self.context)

    def require_named(self, map: str) -> str:
        from os_sdlc.api.maps import require_named

        return require_named(self.context, map)

    def verdict_choices(self, map: str) -> list[tuple[object, str]]:
        from os_sdlc.api.maps import verdict_choices

        return verdict_choices(self.context, map)

    def choices(self, what: str, id: int) -> list[tuple[object, str]]:
        from os_sdlc.api.completion import choices

        return choices(self.context, what, id)

    def probe(self, transcript: str) -> dict[str, str | None]:
        from os_sdlc.api.inspect import probe_transcript

        return probe_transcript(self.context.path(transcript))

    def under_way(self) -> Board:
        from os_sdlc.api.inspect import under_way

        return under_way(self.context)

    def report_beside(self, board: Sequence[Row]) -> Report:
        """For a page that has these rows. It has no sizes, since each takes several git calls."""
        from os_sdlc.api.report import report

        return report(self.context, None, sizes=False, board=board)

    def log_pages(
        self, task_id: int, *, raw: bool = False, after: str | None = None, following: bool = False
    ) -> Generator[Logs, None, None]:
        from os_sdlc.api.inspect import log_pages

        return log_pages(self.context, task_id, raw=raw, after=after, following=following)

    def keep_unfinished(self, dispatch_id: int, so_far: str) -> None:
        from os_sdlc.api.steps import keep_unfinished

        keep_unfinished(self.context, dispatch_id, so_far)

    def journey(self, task_id: int) -> Journey:
        from os_sdlc.api.web_page import journey

        return journey(self.context, task_id)

    def surroundings(self, rows: Sequence[Overview]) -> Surroundings:
        from os_sdlc.api.web_page import surroundings

        return surroundings(self.context, rows)

    def next_to_land(self, after: int) -> int | None:
        from os_sdlc.api.web_page import next_to_land

        return next_to_land(self.context, after)

    def ways(self, task_ids: Iterable[int]) -> dict[int, Ways]:
        from os_sdlc.api.web_page import ways

        return ways(self.context, task_ids)

    def agent_is_due(self, task_id: int) -> bool:
        from os_sdlc.api.web_page import agent_is_due

        return agent_is_due(self.context, task_id)

    def search(
        self, *, all: bool, state: str | None, grep: str | None, since: str | None, id: int | None
    ) -> Board:
        from os_sdlc.api.inspect import status

        return status(self.context, all, state, grep, since, id)

    def change(self, task_id: int, since: str | None = None) -> Change:
        from os_sdlc.api.landing import change

        return change(self.context, task_id, since)

    def land_each(self, asked: Mapping[int, LandOptions]) -> replies.Landed:
        from os_sdlc.api.landing import land_each

        return land_each(self.context, asked)

    def log_tail(self, machine: str, path: str | None, size: int) -> str:
        from os_sdlc.api.web_page import log_tail

        return log_tail(self.context, machine, path, size)
