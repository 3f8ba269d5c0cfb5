"""The landing queue, and what its checks have found: recent passes, and red bases."""

import json
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from os_sdlc.ledger.connection import Transaction
from os_sdlc.model import Branch, Json, QueueStage

PASS_COUNTS_FOR = timedelta(minutes=30)


class Terms(NamedTuple):
    """How a commit is checked. Tasks can share a run of the check only if these are the same."""

    check: str
    prepare: str | None
    subfolder: str  # where both run, from the top of the checkout


class Request(NamedTuple):
    """All that is needed to land a task, so that any process can do it."""

    terms: Terms
    source: str
    dispatch_id: int | None  # if a node asks
    task_stood_at: tuple[str, int]  # its state and its visit; if either changes, it leaves
    message: str
    tip: str  # the commit that holds its work
    anchors: Sequence[str]  # what its own change is measured from
    paths: Sequence[str]  # those that it changes
    noise: Sequence[str] = ()
    after: Sequence[int] = ()  # the tasks that must go first
    is_revert: bool = False
    remote: str | None = None  # the one that has the base, and gets the push


class Entry(NamedTuple):
    id: int
    task_id: int
    gate_id: int  # of the process that waits for the result
    git_folder: str
    base: str
    stage: str  # a `QueueStage`
    goes_alone: bool
    attempts: int  # the rounds that came to nothing, as when someone else moved the base
    new_commit: str | None  # stored before the base is moved to it
    queued_at: datetime
    request: Request
    result: Json | None

    @property
    def base_branch(self) -> Branch:
        return Branch(self.base, self.request.remote)

    @property
    def is_open(self) -> bool:
        return self.stage in (QueueStage.WAITING, QueueStage.CHECKING)


def enter(
    tx: Transaction, task_id: int, gate_id: int, line: tuple[str, str], it: Request, now: datetime
) -> int:
    """`line` is the git folder and the base. Return the entry's id."""
    insert = """
        INSERT INTO landing_queue
            (implementation_id, gate_id, git_folder, base, stage, attempts, queued_at, request)
        VALUES (:task, :gate, :git_folder, :base, 'waiting', 0, :now, :request)
    """
    git_folder, base, request = *line, json.dumps(it._asdict())
    return tx.insert(
        insert,
        task=task_id,
        gate=gate_id,
        git_folder=git_folder,
        base=base,
        now=now,
        request=request,
    )


def _where(tx: Transaction, condition: str, **parameters: object) -> list[Entry]:
    query = f"""
        SELECT entry.id, implementation_id, gate_id, git_folder, base, stage, goes_alone, attempts,
            new_commit, queued_at, request, result
        FROM landing_queue AS entry JOIN gates ON gates.id = gate_id
        WHERE {condition} ORDER BY entry.id
    """
    entries = []
    for *fields, request, result in tx.rows(query, **parameters):
        given = json.loads(request)
        given |= {"terms": Terms(*given["terms"]), "task_stood_at": tuple(given["task_stood_at"])}
        entries.append(Entry._make([*fields, Request(**given), result and json.loads(result)]))
    return entries


def at_base(tx: Transaction, git_folder: str, base: str) -> list[Entry]:
    """Oldest first, whatever has become of them."""
    condition = "git_folder = :folder AND base = :base AND machine = :machine"
    return _where(tx, condition, folder=git_folder, base=base, machine=tx.location.machine)


def of_gate(tx: Transaction, gate_id: int) -> list[Entry]:
    return _where(tx, "gate_id = :gate AND stage <> 'resolving'", gate=gate_id)


def in_line(tx: Transaction) -> list[Entry]:
    """Those that someone waits for, and those whose conflicts are being resolved, on every base."""
    return _where(tx, "stage = 'resolving' OR (stage <> 'ended' AND gates.ended_at IS NULL)")


def is_queued(tx: Transaction, task_id: int) -> bool:
    condition = "implementation_id = :id AND stage <> 'resolving' AND gates.ended_at IS NULL"
    return bool(_where(tx, condition, id=task_id))


def save_if_open(tx: Transaction, entry: Entry) -> bool:
    """Return False, changing nothing, if it has ended or was taken out."""
    update = """
        UPDATE landing_queue
        SET stage = :stage, goes_alone = :alone, attempts = :attempts, new_commit = :commit,
            result = :result
        WHERE id = :id AND stage IN ('waiting', 'checking')
    """
    changed = tx.execute(
        update,
        id=entry.id,
        stage=entry.stage,
        alone=entry.goes_alone,
        attempts=entry.attempts,
        commit=entry.new_commit,
        result=entry.result and json.dumps(entry.result),
    )
    return changed == 1


def is_open(tx: Transaction, id: int) -> bool:
    query = "SELECT id FROM landing_queue WHERE id = :id AND stage IN ('waiting', 'checking')"
    return bool(tx.rows(query, id=id))


def wait_again(tx: Transaction, ids: Iterable[int]) -> None:
    update = "UPDATE landing_queue SET stage = 'waiting' WHERE id = :id AND stage = 'checking'"
    tx.execute_for_each(update, [{"id": id} for id in ids])


def keep_while_resolving(tx: Transaction, id: int) -> None:
    tx.execute("UPDATE landing_queue SET stage = 'resolving' WHERE id = :id", id=id)


def stop_resolving(tx: Transaction, task_id: int) -> None:
    delete = "DELETE FROM landing_queue WHERE implementation_id = :id AND stage = 'resolving'"
    tx.execute(delete, id=task_id)


def remove(tx: Transaction, ids: Iterable[int]) -> None:
    tx.execute_for_each("DELETE FROM landing_queue WHERE id = :id", [{"id": id} for id in ids])


def log_of_pass(tx: Transaction, digest: str, now: datetime) -> str | None:
    """If a run with this digest has passed lately."""
    query = "SELECT log_path FROM passes WHERE digest = :digest AND passed_at > :since"
    rows = tx.rows(query, digest=digest, since=now - PASS_COUNTS_FOR)
    return next((tx.location.current_path(row[0]) for row in rows), None)


def add_pass(tx: Transaction, digest: str, log: str, now: datetime) -> None:
    tx.execute("DELETE FROM passes WHERE passed_at <= :old", old=now - PASS_COUNTS_FOR)
    tx.execute("DELETE FROM red_bases WHERE digest = :digest", digest=digest)
    insert = """
        INSERT INTO passes (digest, passed_at, log_path) VALUES (:digest, :now, :log)
        ON CONFLICT (digest) DO UPDATE SET passed_at = :now, log_path = :log
    """
    tx.execute(insert, digest=digest, now=now, log=log)


def forget_pass(tx: Transaction, digest: str) -> None:
    tx.execute("DELETE FROM passes WHERE digest = :digest", digest=digest)


class RedBase(NamedTuple):
    """A base that failed its check, with no task's work on it."""

    digest: str  # of the run
    machine: str
    git_folder: str
    base: str  # as in `main` or `origin/main`
    base_commit: str
    found_at: datetime
    log_path: str
    gist: str


def red_bases(tx: Transaction) -> list[RedBase]:
    query = f"SELECT {', '.join(RedBase._fields)} FROM red_bases ORDER BY found_at"
    return list(map(RedBase._make, tx.rows(query)))


def add_red_base(tx: Transaction, red: RedBase) -> None:
    forget_red_base(tx, red.git_folder, red.base, unless_at=red.base_commit)
    names = RedBase._fields
    insert = f"INSERT INTO red_bases ({', '.join(names)}) VALUES (:{', :'.join(names)})"
    tx.execute(f"{insert} ON CONFLICT DO NOTHING", **red._asdict())


def forget_red_base(tx: Transaction, git_folder: str, base: str, *, unless_at: str = "") -> None:
    delete = """
        DELETE FROM red_bases
        WHERE machine = :machine AND git_folder = :folder AND base = :base
          AND base_commit <> :commit
    """
    tx.execute(delete, machine=tx.location.machine, folder=git_folder, base=base, commit=unless_at)


def forget_red_bases(tx: Transaction) -> None:
    """A person has asked for another try, and may have mended something outside git."""
    tx.execute("DELETE FROM red_bases WHERE machine = :machine", machine=tx.location.machine)
