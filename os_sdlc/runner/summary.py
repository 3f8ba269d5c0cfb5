"""How a run ended, and what to type next."""

from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

from os_sdlc.ledger import dispatches, handoffs, implementations
from os_sdlc.ledger.connection import Ledger
from os_sdlc.ledger.location import Location
from os_sdlc.model import Action, ImplementationState, Json, Reason
from os_sdlc.system.checkouts import is_checkout
from os_sdlc.text import one_line, quoted
from os_sdlc.views.board import leading_row, rows_of
from os_sdlc.views.wording import dollars, failure_words, pointers
from os_sdlc.workflow.explaining import with_excerpt
from os_sdlc.workflow.work_location import Found, WorkLocation, described, look_up, recorded_place
from os_sdlc.worktrees.unsaved import commit_command

ALL_COMPLETE, SOME_FAILED, SOME_WAIT, INTERRUPTED = 0, 1, 3, 130


class Summary(NamedTuple):
    rows: list[Json]  # one for each implementation
    stopped: str | None  # why the run ended early
    location: Location

    @property
    def exit_status(self) -> int:
        actions = {row["action"] for row in self.rows}
        if actions <= {Action.COMPLETE}:
            return ALL_COMPLETE
        return (
            SOME_FAILED
            if self.stopped or actions & {Action.FAILED, Action.CANCELLED}
            else SOME_WAIT
        )

    @property
    def restart(self) -> str | None:
        """The one command that restarts all that an early end failed."""
        ids = [row["implementation_id"] for row in self.rows if self.stopped and row["cut_short"]]
        return self.location.command("resume", *ids) if ids else None

    def as_json(self) -> Json:
        return {"implementations": self.rows, "stopped": self.stopped, "resume": self.restart}

    def text(self) -> str:
        blocks = ["\n".join(self._lines(row)) for row in self.rows]
        if self.stopped:
            go_on = " && ".join(filter(None, (self.restart, self.location.command("run"))))
            blocks.append(f"Stopped early: {self.stopped}\nTo go on, with the same flags: {go_on}")
        return "\n" + "\n\n".join(blocks) if blocks else "No implementation is active."

    def _lines(self, row: Json) -> Iterable[str]:
        id, state = row["implementation_id"], row["implementation_state"]
        state = "waits for you" if row["question"] else state
        cost = f" ({dollars(row['cost_usd'])})" if row["cost_usd"] else ""
        yield f"Implementation {id}, {state}{cost}: {one_line(row['task'], 50)}"
        yield f"  {row['work_location']['summary']}"
        for step in row["why"]:
            yield f"  {with_excerpt(step)}"
            yield from (f"  {label}: {target}" for label, target in pointers(step))
        if row["cut_short"] and row["current_node"] and not row["why"]:  # it could not go on
            failure = row["last_failure"]
            yield f"  last failure: {failure_words(failure)}: {failure['detail']}"
            yield from (f"  {label}: {target}" for label, target in pointers(row))
        if row["question"]:
            yield f"  {one_line(row['question'])}"
        yield from (f"    {command}" for command in row["commands"])


def summarise(ledger: Ledger, ids: Iterable[int], stopped: str | None, now: datetime) -> Summary:
    rows, places = [], []
    for id in sorted(ids):
        with ledger.reading() as tx:
            implementation = implementations.get(tx, id)
            places.append(recorded_place(tx.location, implementation))
            recent = dispatches.leading_up_to(tx, implementation)
            cut_short = any(each.reason not in (None, Reason.CANCELLED) for each in recent)
            resumable = implementation.state != ImplementationState.COMPLETE and not any(
                each.pending and each.started_at for each in recent
            )
            extra = {"cost_usd": handoffs.total_cost(tx, id), "cut_short": cut_short and resumable}
            rows.append({**leading_row(rows_of(tx, [implementation], now)), **extra})
    for row, place, work in zip(rows, places, look_up(places), strict=True):
        row.update(uncommitted=work.uncommitted, work_location=described(place, work))
        if row["implementation_state"] == ImplementationState.COMPLETE and row["branch"]:
            row["commands"] = _to_bring_home(row, work, ledger.location)
    return Summary(rows, stopped, ledger.location)


def _to_bring_home(row: Json, work: WorkLocation, location: Location) -> list[str]:
    """The commands that commit and merge a worktree's work and remove it, from any directory."""
    id, commands, to_merge = row["implementation_id"], [], list(work.unmerged or ())
    if work.uncommitted:
        tip = work.branch
        if not tip:  # the new commit's id is not known yet, so it needs a name
            tip = f"{row['branch']}-{work.tip}"
            commands.append(f"git -C {quoted(row['directory'])} switch -c {quoted(tip)}")
        commands.append(commit_command(id, row["directory"]))
        to_merge = [tip, *(each for each in to_merge if each != work.tip)]
    if work.compared_with and is_checkout(work.compared_with):
        commands += [
            f"git -C {quoted(work.compared_with)} merge {quoted(name)}" for name in to_merge
        ]
    if work.found == Found.CHECKOUT:
        commands.append(location.command("release", id))
    return commands
