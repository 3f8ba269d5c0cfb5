"""The `implementations` table, which has a row for each task.

Whoever changes a task or its dispatches locks its row first, and several in id order.
"""

import json
import os
import re
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from datetime import datetime
from typing import TYPE_CHECKING, NamedTuple

from os_sdlc.errors import Problem
from os_sdlc.ledger.connection import MAX_ID, Row, Transaction, id_list, storable
from os_sdlc.ledger.folders import FOLDER, WORKTREES, is_elsewhere
from os_sdlc.ledger.location import Location, locate
from os_sdlc.model import Branch, Place, Task, TaskState
from os_sdlc.system import checkouts
from os_sdlc.system.checkouts import is_within

if TYPE_CHECKING:
    from os_sdlc.model.starting import NewTask


_COLUMNS = ", ".join("task" if name == "text" else name for name in Task._fields)
_SELECT = f"SELECT {_COLUMNS}, ledger_owner FROM implementations"
_COUNTS = Task._fields.index("visit_counts")

_NAMES_IN_A_STATEMENT = 500
_NOTE = "os-sdlc-key-scope"

# What `status --state` takes: each state, and then some parts of them.
STATES = {
    **{state.value: f"state = '{state}'" for state in TaskState},
    "waiting": """
        state = 'active' AND visit = 0 AND EXISTS (
            SELECT 1 FROM dependencies
            JOIN implementations AS earlier ON earlier.id = predecessor_id
            WHERE implementation_id = implementations.id AND earlier.state <> 'complete')
    """,
    "paused": "state = 'active' AND (paused_at IS NOT NULL OR EXISTS (SELECT 1 FROM ledger_pause))",
    "unlanded": """
        state = 'complete' AND worktree IS NOT NULL AND landed_at IS NULL AND pull_request IS NULL
    """,
    "landed": "landed_commit IS NOT NULL AND reverted_at IS NULL",
    "reverted": "reverted_at IS NOT NULL",
}
# Each part has an index. Joined by OR, they would read every task that was ever stored.
_AT_WORK_SINCE = """
    id IN (
        SELECT id FROM implementations WHERE state = 'active'
        UNION ALL SELECT id FROM implementations WHERE finished_at >= :since
        UNION ALL SELECT id FROM implementations WHERE landed_at >= :since)
"""


def _read(tx: Transaction, rows: list[Row]) -> list[Task]:
    found = []
    for *fields, then in rows:
        fields[_COUNTS] = json.loads(fields[_COUNTS])
        task, now = Task._make(fields), tx.location.owner
        moved = then and now and then != now
        found.append(_moved(task, then, str(now)) if moved else task)
    return found


def _outside_today(worktree: str, then: str, now: str) -> str:
    """A worktree outside the repository went along with it, or stayed behind."""
    along = os.path.normpath(os.path.join(now, os.path.relpath(worktree, then)))
    folder, new_folder = os.path.dirname(worktree), os.path.dirname(along)
    folder_went = os.path.isdir(new_folder) and not os.path.isdir(folder)
    if along != worktree and (os.path.exists(along) or folder_went):
        return along
    if os.path.exists(worktree):
        its_own = checkouts.git_folder(worktree)
        is_the_originals = is_within(its_own, then) and os.path.isdir(its_own)
    else:
        is_the_originals = os.path.isdir(os.path.join(then, FOLDER))
    in_the_copy = os.path.join(now, FOLDER, WORKTREES, os.path.basename(worktree))
    return in_the_copy if is_the_originals else worktree


def _moved(task: Task, then: str, now: str) -> Task:
    """A ledger acts on the repository that it is in, also once that was moved or copied."""

    outside = task.worktree if task.worktree and is_elsewhere(task.worktree) else None
    went_to = outside and not is_within(outside, then) and _outside_today(outside, then, now)

    def today(path: str) -> str:
        if outside and went_to and is_within(path, outside):
            return went_to + path[len(outside) :]
        return now + path[len(then) :] if is_within(path, then) else path

    repository, worktree = task.repository, task.worktree
    return task._replace(
        directory=today(task.directory),
        repository=repository and today(repository),
        worktree=worktree and today(worktree),
        checkout=task.checkout and today(task.checkout),
    )


def add(
    tx: Transaction, tasks: Sequence["NewTask"], digest: str, key_scope: str, now: datetime
) -> None:
    """Store tasks that have the same map, with ids from `reserve_ids`."""
    tx.execute_for_each(
        """
        INSERT INTO implementations (id, state, map_name, map_digest, node, visit, visit_counts,
            directory, branch, repository, worktree, checkout, ledger_owner, machine, created_at,
            key, key_scope, priority, base, start_ref, start_commit, parent_id, parent_dispatch_id,
            remote, task)
        VALUES (:id, 'active', :name, :digest, :node, 0, '{}',
            :directory, :branch, :repository, :worktree, :checkout, :owner, :machine, :now,
            :key, :key_scope, :priority, :base, :start_ref, :start_commit, :parent, :dispatch,
            :remote, :text)
        """,
        [
            {
                "id": each.id,
                "key": each.key,
                "priority": each.priority,
                "base": each.base,
                "remote": each.remote,
                "start_ref": each.start_ref,
                "start_commit": each.start_commit,
                "parent": each.parent_id,
                "dispatch": each.parent_dispatch_id,
                "text": each.text,
                **each.place._asdict(),
            }
            for each in tasks
        ],
        name=tasks[0].map.name,
        node=tasks[0].map.start,
        digest=digest,
        key_scope=key_scope,
        owner=tx.location.owner,
        machine=tx.location.machine,
        now=now,
    )


def reserve_ids(tx: Transaction, count: int) -> Sequence[int]:
    """Ids, in order, that only the caller can give to tasks."""
    return tx.reserve_ids("implementations", count)


def find(tx: Transaction, id: int, *, lock: bool = False) -> Task | None:
    query = tx.locked_rows if lock else tx.rows
    return next(iter(_read(tx, query(f"{_SELECT} WHERE id = :id", id=min(id, MAX_ID)))), None)


def get(tx: Transaction, id: int, *, lock: bool = False) -> Task:
    if found := find(tx, id, lock=lock):
        return found
    message = f"there is no task {id} in the ledger {tx.location}"
    remedy = f"see the ids: {tx.location.command('status', '--all')}"
    raise Problem("unknown_implementation", message, remedy)


def where(tx: Transaction, condition: str, **parameters: object) -> list[Task]:
    return _read(tx, tx.rows(f"{_SELECT} WHERE {condition}", **parameters))


def with_ids(tx: Transaction, ids: Sequence[int]) -> list[Task]:
    return sorted(where(tx, f"id IN ({id_list(ids)})")) if ids else []


def owner_of(tx: Transaction, worktree: str) -> Task | None:
    """The task of this machine for which we made that worktree. Its name begins with the id."""
    id = os.path.basename(worktree).partition("-")[0]
    task = find(tx, int(id)) if id.isdecimal() else None
    return task if task and task.worktree == worktree and tx.location.is_home_of(task) else None


def active(tx: Transaction) -> list[Task]:
    return where(tx, "state = 'active' ORDER BY id")


def active_here(tx: Transaction) -> list[Task]:
    return list(filter(tx.location.is_home_of, active(tx)))


def priorities(tx: Transaction) -> dict[int, int]:
    """The priority of each active task."""
    query = "SELECT id, priority FROM implementations WHERE state = 'active'"
    return {row[0]: row[1] for row in tx.rows(query)}


def finished(tx: Transaction, limit: int | None, *, children: bool = True) -> list[Task]:
    """The finished tasks, the latest first."""
    query = f"""
        {_SELECT} WHERE finished_at IS NOT NULL {"" if children else "AND parent_id IS NULL"}
        ORDER BY finished_at DESC, id DESC LIMIT :n
    """
    return _read(tx, tx.rows(query, n=limit or MAX_ID))


def count(tx: Transaction) -> int:
    return int(tx.rows("SELECT count(*) FROM implementations")[0][0])


def save_if_active(tx: Transaction, task: Task) -> None:
    """Store where a locked task now stands."""
    tx.execute(
        """
        UPDATE implementations SET node = :node, visit = :visit, visit_counts = :counts
        WHERE id = :id AND state = 'active'
        """,
        id=task.id,
        node=task.node,
        visit=task.visit,
        counts=json.dumps(task.visit_counts),
    )


def finish_if_active(tx: Transaction, id: int, state: TaskState, now: datetime) -> bool:
    """Finish a task. Return False, changing nothing, unless it is active."""
    changed = tx.execute(
        """
        UPDATE implementations SET state = :state, finished_at = :now, paused_at = NULL
        WHERE id = :id AND state = 'active'
        """,
        id=id,
        state=state,
        now=now,
    )
    return changed == 1


def reopen_unless_complete(tx: Transaction, id: int) -> bool:
    """Make it active, with no visits counted. Return False, changing nothing, if it is complete."""
    changed = tx.execute(
        """
        UPDATE implementations SET state = 'active', finished_at = NULL, visit_counts = '{}'
        WHERE id = :id AND state <> 'complete'
        """,
        id=id,
    )
    return changed == 1


def relocate(tx: Transaction, id: int, place: Place) -> None:
    """Move the work to a place on this machine."""
    tx.execute(
        """
        UPDATE implementations
        SET directory = :directory, branch = :branch, repository = :repository,
            worktree = :worktree, checkout = :checkout, ledger_owner = :owner, machine = :machine
        WHERE id = :id
        """,
        id=id,
        owner=tx.location.owner,
        machine=tx.location.machine,
        **place._asdict(),
    )


def set_start_commit(tx: Transaction, id: int, commit: str | None) -> None:
    update = "UPDATE implementations SET start_commit = :commit WHERE id = :id"
    tx.execute(update, id=id, commit=commit)


def set_base(tx: Transaction, id: int, base: Branch) -> None:
    update = "UPDATE implementations SET base = :name, remote = :remote WHERE id = :id"
    tx.execute(update, id=id, **base._asdict())


def reopen_if_unlanded(tx: Transaction, id: int) -> bool:
    """Make it active, with no visits counted. Return False, changing nothing, if it has landed."""
    update = """
        UPDATE implementations
        SET state = 'active', finished_at = NULL, landed_at = NULL, landed_tip = NULL,
            visit_counts = '{}'
        WHERE id = :id AND landed_commit IS NULL
    """
    return tx.execute(update, id=id) == 1


def key_scope_of(location: Location, directory: str) -> str:
    """What the directory's repository is called among keys. It stays the same when that moves.

    For a ledger outside it, that is where the repository was when it got its first key.
    """
    home = locate(None, directory).home
    if home == location.owner:
        return ""
    with suppress(OSError), open(_note_of(home), errors="replace") as note:
        if noted := note.read():
            return noted
    return f"{location.machine}:{home}"


def remember_key_scope(directory: str, scope: str) -> None:
    """Where the git folder can't be written, keys still work until the repository moves."""
    if scope:
        path = _note_of(locate(None, directory).home)
        with suppress(OSError), open(path, "x", errors="replace") as note:
            note.write(scope)


def _note_of(home: str) -> str:
    if checkouts.is_checkout(home):
        return os.path.join(checkouts.common_git_folder(home), _NOTE)
    return os.path.join(home, *([] if checkouts.is_git_folder(home) else [FOLDER]), _NOTE)


def ids_of_keys(tx: Transaction, scope: str, keys: Iterable[str]) -> dict[str, int]:
    """The id of each of these keys that is taken."""
    wanted = list(keys)
    found: dict[str, int] = {}
    for first in range(0, len(wanted), _NAMES_IN_A_STATEMENT):
        some = {f"k{n}": key for n, key in enumerate(wanted[first : first + _NAMES_IN_A_STATEMENT])}
        listed = ", ".join(f":{name}" for name in some)
        query = (
            f"SELECT key, id FROM implementations WHERE key IN ({listed}) AND key_scope = :scope"
        )
        found |= {row[0]: row[1] for row in tx.rows(query, scope=scope, **some)}
    return found


def texts_of(tx: Transaction, ids: Collection[int]) -> dict[int, str]:
    query = f"SELECT id, task FROM implementations WHERE id IN ({id_list(ids)})"
    return {row[0]: row[1] for row in tx.rows(query)} if ids else {}


class Search(NamedTuple):
    state: str | None = None  # a name in `STATES`
    text: str | None = None
    since: datetime | None = None
    id: int | None = None  # this one matches, whatever its text is


def matching(tx: Transaction, search: Search) -> list[Task]:
    """The active ones, oldest first; then the finished ones, latest first."""
    conditions = [STATES[search.state]] if search.state else []
    if search.since:
        conditions.append(_AT_WORK_SINCE)
    pattern = None
    if search.text:
        # Not `lower()`: SQLite's knows only ASCII, and PostgreSQL's depends on the locale.
        operator, write = ("~", _regex) if tx.location.shared else ("GLOB", _glob)
        pattern = write(storable(search.text))
        conditions.append(f"task {operator} :pattern OR key {operator} :pattern OR id = :id")
    condition = " AND ".join(f"({each})" for each in conditions) or "TRUE"
    found = where(tx, condition, since=search.since, pattern=pattern, id=search.id or 0)
    finished = sorted((each.finished_at, each) for each in found if each.finished_at)
    return [*sorted(each for each in found if each.active), *(each for _, each in finished[::-1])]


def _cases(character: str) -> str:
    forms = {character, character.lower(), character.upper(), character.casefold()}
    return "".join(sorted(form for form in forms if len(form) == 1))


def _regex(text: str) -> str:
    return "".join(f"[{re.escape(_cases(character))}]" for character in text)


def _glob(text: str) -> str:
    # In brackets, only `^` has a meaning when it stands alone.
    return "*" + "".join(each if each == "^" else f"[{_cases(each)}]" for each in text) + "*"


def set_needs_attention(tx: Transaction, id: int) -> None:
    """For a finished task that leaves work for a person. The board keeps it at any age."""
    tx.execute("INSERT INTO unheeded VALUES (:id) ON CONFLICT DO NOTHING", id=id)


def clear_needs_attention(tx: Transaction, id: int) -> bool:
    return tx.execute("DELETE FROM unheeded WHERE implementation_id = :id", id=id) == 1


def needing_attention(tx: Transaction) -> set[int]:
    return {id for (id,) in tx.rows("SELECT implementation_id FROM unheeded")}
