"""The tools. The server runs outside any sandbox, so none takes a file, a folder or a ledger.

Each docstring is what a model reads to choose the tool.
"""

from collections.abc import Sequence

from os_sdlc.client import Client
from os_sdlc.errors import WrongUsage

# Hosts give up on a tool call after a minute.
_WAIT_SECONDS = 50


class Tools:
    def __init__(self, client: Client) -> None:
        self._client = client


class Looking(Tools):
    def status(
        self,
        all: bool = False,
        state: str | None = None,
        grep: str | None = None,
        since: str | None = None,
    ) -> object:
        """Each task's latest dispatch, and what needs a person. `since` is a period, as in 12h."""
        return self._client.status(all=all, state=state, grep=grep, since=since)

    def report(self, since: str | None = None) -> object:
        """What needs a person, what landed, its cost, and follow-ups. By default, `since` 24h."""
        return self._client.report(since=since)

    def implementation_status(self, implementation_id: int) -> object:
        """One task in full: its dispatches, handoffs and events."""
        return self._client.implementation_status(implementation_id)

    def logs(self, implementation_id: int, raw: bool = False, after: str | None = None) -> object:
        """What a task's agents and checks said and did. To read on, give a reply's `position`."""
        return self._client.logs(implementation_id, raw=raw, after=after)

    def diff(self, implementation_id: int) -> object:
        """A task's own change, committed or not."""
        return self._client.diff(implementation_id)

    def stats(
        self,
        since: str | None = None,
        all: bool = False,
        map: str | None = None,
        by: str | None = None,
    ) -> object:
        """Each node's verdicts, failures, time and cost. `by: model` splits by host and model."""
        return self._client.stats(since=since, all=all, map=map, by=by)

    def brief(self, dispatch_id: int, full: bool = False) -> object:
        """Read a dispatch's brief, and claim nothing."""
        return self._client.brief(dispatch_id, full=full)

    def handoff(self, dispatch_id: int) -> object:
        """Read a dispatch's handoff whole, and one that came late."""
        return self._client.handoff(dispatch_id)


class Working(Tools):
    def next_step(
        self,
        implementation_ids: Sequence[int] = (),
        limit: int | None = None,
        wait: bool = False,
        timeout: float = _WAIT_SECONDS,
    ) -> object:
        """For an orchestrator: hand out the work that is due, and say what to do now.

        With `wait`, it returns once there is something to do, or after `timeout` seconds.
        """
        return self._client.next_step(*implementation_ids, limit=limit, wait=wait, timeout=timeout)

    def subagent_start(self, dispatch_id: int, agent_id: str | None = None) -> object:
        """Claim your dispatch, and get its brief."""
        return self._client.subagent_start(dispatch_id, agent_id=agent_id)

    def subagent_stop(self, dispatch_id: int, content: str, verdict: str | None = None) -> object:
        """Settle your dispatch with one of its brief's verdicts. `content` is your handoff."""
        return self._client.subagent_stop(dispatch_id, verdict=verdict, content=content)


class Steering(Tools):
    def start(
        self,
        task: str | None = None,
        follow_up: int | None = None,
        map: str | None = None,
        vars: dict[str, str] | None = None,
        worktree: bool | None = None,
        after: Sequence[str | int] = (),
        priority: int = 0,
        key: str | None = None,
        base: str | None = None,
        branch: str | None = None,
        prepare: str | None = None,
    ) -> object:
        """Start a task, on the map of that name or else the project's usual one.

        `after` has the ids or keys that it waits for. `follow_up` is an id that report lists.
        """
        return self._client.start(
            task,
            follow_up=follow_up,
            map=None if map is None else self._client.require_named(map),
            vars=vars or {},
            worktree=worktree,
            after=after,
            priority=priority,
            key=key,
            base=base,
            branch=branch,
            prepare=prepare,
        )

    def answer(
        self, verdict: str, dispatch_id: int | None = None, task: int | None = None, note: str = ""
    ) -> object:
        """Give a person's answer to a question. Name its dispatch, or else its `task`."""
        if task is not None and dispatch_id is None:
            return self._client.answer(verdict, task=task, note=note)
        if dispatch_id is not None and task is None:
            return self._client.answer(dispatch_id, verdict, note=note)
        raise WrongUsage("Give either dispatch_id or task.")

    def tell(self, implementation_id: int, text: str) -> object:
        """Give a person's note to a task's agents."""
        return self._client.tell(implementation_id, text)

    def pause(self, implementation_ids: Sequence[int] = ()) -> object:
        """Hand out no more work in these tasks; with none, in the whole ledger."""
        return self._client.pause(*implementation_ids)

    def unpause(self, implementation_ids: Sequence[int] = ()) -> object:
        """Lift these tasks' pauses; with none, every pause."""
        return self._client.unpause(*implementation_ids)

    def extend(self, dispatch_id: int, minutes: float) -> object:
        """Move a running dispatch's deadline later."""
        return self._client.extend(dispatch_id, minutes)

    def cancel(self, implementation_id: int) -> object:
        """Stop a task. Its files stay as they are."""
        return self._client.cancel(implementation_id)

    def resume(
        self,
        implementation_ids: Sequence[int],
        at: str | None = None,
        accept: int | None = None,
        note: str = "",
        map: str | None = None,
        vars: dict[str, str] | None = None,
        no_wait: bool = False,
    ) -> object:
        """Go on where a task failed, or `at` a node, or `accept` a dispatch's late handoff."""
        return self._client.resume(
            *implementation_ids,
            at=at,
            accept=accept,
            note=note,
            map=map and self._client.require_named(map),
            vars=vars,
            no_wait=no_wait,
        )

    def land(
        self,
        implementation_ids: Sequence[int] = (),
        all: bool = False,
        check: str | None = None,
        base: str | None = None,
        message: str | None = None,
        expect: str | None = None,
        approve: str | None = None,
    ) -> object:
        """Check complete tasks and land them on their base. `expect` is a diff's `tree`.

        So is `approve`, which lifts a hold. Give it only when the person has read that diff.
        """
        return self._client.land(
            *implementation_ids,
            all=all,
            check=check,
            base=base,
            message=message,
            expect=expect,
            approve=approve,
        )

    def revert(
        self,
        implementation_ids: Sequence[int],
        check: str | None = None,
        message: str | None = None,
    ) -> object:
        """Undo landed tasks, each with a commit that passes the check."""
        return self._client.revert(*implementation_ids, check=check, message=message)

    def release(self, implementation_ids: Sequence[int], force: bool = False) -> object:
        """Remove finished tasks' worktrees. `force` discards their uncommitted work."""
        return self._client.release(*implementation_ids, force=force)

    def prune(self, older_than: str = "30d", dry_run: bool = False) -> object:
        """Remove the worktrees and branches of landed tasks, and old logs."""
        return self._client.prune(older_than=older_than, dry_run=dry_run)

    def gate(
        self, words: Sequence[str | int] = (), dispatch: int | None = None, wait: bool = False
    ) -> object:
        """Run a `dispatch` whose action is run_gate; or a command, given as `words`.

        With `wait`, wait for the gates whose ids are the `words`; with none, for those open here.
        """
        return self._client.gate(*words, dispatch=dispatch, wait=wait)
