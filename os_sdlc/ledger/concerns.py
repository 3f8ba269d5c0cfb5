"""What was found in tasks' changes, what a person has approved, and the evidence that is kept."""

import json
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from os_sdlc.ledger.connection import Transaction, id_list, storable
from os_sdlc.model import QUESTION, Json
from os_sdlc.model.replies import Concern

FLAKY = "flaky"


class Found(NamedTuple):
    """A concern, as it is stored."""

    kind: str
    paths: list[str]
    detail: str
    log_path: str | None
    fingerprint: str  # of its files. An approval lasts while this stays the same
    holds: bool = False  # whether its kind needs a person
    approved: bool = False
    tree: str | None = None  # of the work in which it was found, if it holds

    @property
    def is_held(self) -> bool:
        return self.holds and not self.approved


def add(tx: Transaction, task_id: int, found: Iterable[Found]) -> None:
    insert = f"""
        INSERT INTO concerns (implementation_id, {", ".join(Found._fields)})
        VALUES (:id, :{", :".join(Found._fields)})
    """
    for each in found:
        paths = json.dumps(list(map(storable, each.paths)))
        tx.execute(insert, id=task_id, **{**each._asdict(), "paths": paths})


def replace(tx: Transaction, task_id: int, found: Iterable[Found]) -> None:
    tx.execute("DELETE FROM concerns WHERE implementation_id = :id", id=task_id)
    add(tx, task_id, found)


def found_in(tx: Transaction, task_ids: Sequence[int]) -> dict[int, list[Found]]:
    """For those of the tasks that have any."""
    query = f"""
        SELECT implementation_id, {", ".join(Found._fields)} FROM concerns
        WHERE implementation_id IN ({id_list(task_ids)}) ORDER BY id
    """
    found: dict[int, list[Found]] = {}
    for id, kind, paths, detail, log, *rest in tx.rows(query) if task_ids else ():
        log = log and tx.location.current_path(log)
        found.setdefault(id, []).append(Found(kind, json.loads(paths), detail, log, *rest))
    return found


def of_task(tx: Transaction, task_id: int) -> list[Found]:
    return found_in(tx, [task_id]).get(task_id, [])


def concerns_of(tx: Transaction, task_ids: Sequence[int]) -> dict[int, list[Concern]]:
    """As replies give them."""
    return {id: list(map(_as_reply, found)) for id, found in found_in(tx, task_ids).items()}


def _as_reply(it: Found) -> Concern:
    return {
        "kind": it.kind,
        "paths": it.paths,
        "detail": it.detail,
        "log": it.log_path,
        "held": bool(it.is_held),
    }


def tree_to_approve(tx: Transaction, task_id: int) -> str | None:
    """If the task is held."""
    return next((each.tree for each in of_task(tx, task_id) if each.is_held), None)


def approve(tx: Transaction, task_id: int) -> None:
    update = "UPDATE concerns SET approved = :yes WHERE implementation_id = :id AND holds"
    tx.execute(update, id=task_id, yes=True)


class Trial(NamedTuple):
    """How the check went with the harness and the tests put back as the base has them."""

    terms: str  # a digest of the check
    blames: str | None = None  # which of the two made it fail, if it did
    log: str | None = None
    failing_lines: str = ""


HARNESS, TESTS = "harness", "tests"


def add_trial(tx: Transaction, task_id: int, change_digest: str, trial: Trial) -> None:
    insert = """
        INSERT INTO trials
            (implementation_id, change_digest, terms, blames, log_path, failing_lines)
        VALUES (:id, :digest, :terms, :blames, :log, :failing_lines)
    """
    tx.execute(insert, id=task_id, digest=change_digest, **trial._asdict())


def trials_of(tx: Transaction, task_id: int, change_digest: str) -> list[Trial]:
    query = """
        SELECT terms, blames, log_path, failing_lines FROM trials
        WHERE implementation_id = :id AND change_digest = :digest ORDER BY id
    """
    return list(map(Trial._make, tx.rows(query, id=task_id, digest=change_digest)))


class ReadOnlyStep(NamedTuple):
    dispatch_id: int
    owner_id: int  # the task whose worktree it worked in
    node: str
    is_review: bool
    has_completed: bool
    edited: dict[str, str | None]  # with the digest that each had, if the task had changed it


def watch_step(
    tx: Transaction, dispatch_id: int, owner_id: int, is_review: bool, files: Json | None
) -> None:
    """`files` says how the worktree stands, unless others may be editing it too."""
    insert = """
        INSERT INTO read_only_steps
            (dispatch_id, implementation_id, is_review, files_before, edited)
        VALUES (:id, :owner, :is_review, :files, '{}')
    """
    before = files and json.dumps(files)
    tx.execute(insert, id=dispatch_id, owner=owner_id, is_review=is_review, files=before)


def watched(tx: Transaction, dispatch_id: int) -> tuple[int, Json] | None:
    """The owner of the step's worktree, and how that stood when the step began."""
    query = "SELECT implementation_id, files_before FROM read_only_steps WHERE dispatch_id = :id"
    rows = tx.rows(query, id=dispatch_id)
    return next(((id, json.loads(files)) for id, files in rows if files), None)


def set_edited(tx: Transaction, dispatch_id: int, edited: dict[str, str | None]) -> None:
    update = "UPDATE read_only_steps SET files_before = NULL, edited = :it WHERE dispatch_id = :id"
    tx.execute(update, id=dispatch_id, it=json.dumps(edited))


def read_only_steps(tx: Transaction, owner_ids: Sequence[int]) -> list[ReadOnlyStep]:
    query = f"""
        SELECT dispatch_id, step.implementation_id, node, is_review,
            state = 'complete' AND verdict <> '{QUESTION}', edited
        FROM read_only_steps AS step JOIN dispatches ON dispatches.id = dispatch_id
        WHERE step.implementation_id IN ({id_list(owner_ids)})
        ORDER BY dispatch_id
    """
    return [ReadOnlyStep._make([*row, json.loads(edited)]) for *row, edited in tx.rows(query)]
