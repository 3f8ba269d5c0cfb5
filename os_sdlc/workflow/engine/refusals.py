"""What a caller is told when it can't have what it asks, and which trouble is one task's alone."""

import errno
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache

from os_sdlc.errors import LedgerAway, LedgerReadOnly, Problem
from os_sdlc.ledger import maps, tasks
from os_sdlc.ledger.connection import Ledger, Transaction, storable
from os_sdlc.model import ERROR, QUESTION, Dispatch, Node, Worker
from os_sdlc.text import one_line
from os_sdlc.workflow.kinds import allowed_verdicts, kind_of, readers_of

Write = tuple[int, Callable[[Transaction], None]]  # a task's id, and a change to it

_SHORTAGES = (errno.ENOSPC, errno.EDQUOT, errno.EMFILE, errno.ENFILE)


def already_settled(
    tx: Transaction, dispatch: Dispatch, advice: str = "stop, and do no work on it"
) -> Problem:
    subject = f"dispatch {dispatch.id}, of task {dispatch.task_id},"
    message = f"{subject} has already ended ({dispatch.reason or dispatch.verdict})"
    steps = tx.location.command("next-step", dispatch.task_id)
    return Problem("already_settled", message, f"{advice}; `{steps}` says what is next")


def already_claimed(tx: Transaction, dispatch: Dispatch) -> Problem:
    brief = tx.location.command("brief", dispatch.id)
    remedy = f"stop, and leave it to that worker; if you claimed it yourself, use `{brief}`"
    return Problem("already_claimed", f"dispatch {dispatch.id} already has a worker", remedy)


def wrong_kind(tx: Transaction, dispatch: Dispatch) -> Problem:
    command = tx.location.command
    if dispatch.worker == Worker.PERSON:
        what, remedy = "a question for a person", f"they can see it with: {command('status')}"
    elif dispatch.worker == Worker.CHILDREN:
        steps = command("next-step", dispatch.task_id)
        what, remedy = "work for children", f"see their steps: {steps}"
    elif dispatch.worker == Worker.COMMAND:
        what, remedy = "a command", f"run it: {command('gate', '--dispatch', dispatch.id)}"
    else:
        steps = command("next-step", dispatch.task_id)
        what, remedy = "work for an agent", f"see its step: {steps}"
    subject = f"dispatch {dispatch.id} ({dispatch.node})"
    message = f"{subject} is {what}, in task {dispatch.task_id}"
    if not dispatch.pending:  # most likely the id is wrong, and it belongs to some other task
        message += ", and has ended"
        remedy = f"see the ids of the open dispatches: {command('status')}"
    return Problem("wrong_kind", message, remedy)


def not_a_verdict(dispatch: Dispatch, node: Node, given: str | None, remedy: str) -> Problem:
    still = f"dispatch {dispatch.id} is still open"
    if not (given or "").strip():
        return Problem("missing_verdict", f"{node.name} needs a verdict; {still}", remedy)
    verdicts = ", ".join(allowed_verdicts(node))
    message = f"'{given}' is not a verdict of {node.name} ({verdicts}); {still}"
    return Problem("unknown_verdict", message, remedy)


def task_list_error(
    tx: Transaction, dispatch: Dispatch, content: str | None, verdict: str | None
) -> Problem | None:
    """Why a later node could not start children from this handoff. One with no list is let by."""
    map = maps.of(tx, tasks.get(tx, dispatch.task_id))
    goes_on = content and verdict not in (ERROR, QUESTION)
    try:
        for reader in readers_of(map, dispatch.node) if goes_on else ():
            kind_of(reader).tasks_in(storable(content or ""))
    except Problem as problem:
        message = f"its `tasks` block can't be used: {problem.message}"
        return Problem(problem.code, message, problem.remedy)
    return None


def is_transient(error: BaseException) -> bool:
    """Whether the trouble is worth waiting out: an outage, a full disk, too many open files."""
    if isinstance(error, Problem):
        return isinstance(error, LedgerAway) or error.code == "ledger_full"
    return isinstance(error, OSError) and error.errno in _SHORTAGES


def is_ledger_wide(error: BaseException) -> bool:
    return is_transient(error) or isinstance(error, LedgerReadOnly)


def error_in_words(error: BaseException) -> str:
    return str(error) if isinstance(error, Problem) else f"{type(error).__name__}: {error}"


@contextmanager
def warn_and_go_on(ledger: Ledger, task_id: int) -> Iterator[None]:
    """Turn an error that is this task's alone into a warning."""
    try:
        yield
    except Exception as error:
        if is_ledger_wide(error):
            raise
        cause = one_line(error_in_words(error), 1000)
        _warn(ledger, f"task {task_id} is left as it was: {cause}")


@lru_cache  # once for each open ledger, since a command that waits sweeps twice a second
def _warn(ledger: Ledger, warning: str) -> None:
    ledger.warn(warning)


def write_each(ledger: Ledger, writes: Sequence[Write]) -> None:
    """Make the changes. If one fails, only its task's are rolled back."""
    ids = sorted({id for id, _ in writes})
    if len(ids) > 1:
        try:
            return _commit(ledger, writes)  # as a rule they all work, and one commit is enough
        except Exception as error:
            if is_ledger_wide(error):
                raise
    for id in ids:
        with warn_and_go_on(ledger, id):
            _commit(ledger, [each for each in writes if each[0] == id])
    return None


def _commit(ledger: Ledger, writes: Sequence[Write]) -> None:
    with ledger.transaction() as tx:
        for _, write in sorted(writes, key=lambda each: each[0]):  # rows are locked in id order
            write(tx)
