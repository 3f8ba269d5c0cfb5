"""Large ledgers, made by copying in bulk the rows that the product wrote for one task."""

import os
import sqlite3
from contextlib import closing

from bench.repository import Repository, chain

_TABLES = ("implementations", "dispatches", "events", "bindings")
DISPATCHES_EACH = 10


def with_history(lab, tasks):
    """A repository that has finished a task every quarter of an hour, up to now."""
    repository = Repository(lab)
    [dispatch_id] = repository.hand_out(repository.start(chain(DISPATCHES_EACH - 1)))
    for verdict in ["done", "error"] + ["done"] * (DISPATCHES_EACH - 2):
        repository.claim(dispatch_id)
        [step] = repository.settle(dispatch_id, verdict).json["next"]
        dispatch_id = step["dispatch_id"]
    multiply(repository, tasks, minutes_apart=15)
    return repository


def multiply(repository, copies, minutes_apart=0):
    """Replace the ledger's only task with copies of it, the oldest first."""
    with closing(sqlite3.connect(repository.ledger, isolation_level=None)) as db:
        db.executescript("PRAGMA journal_mode=OFF; PRAGMA cache_size=-200000; BEGIN")
        sizes = {
            name: db.execute(f"SELECT max(rowid) FROM {name}").fetchone()[0] for name in _TABLES
        }
        db.execute("CREATE TEMP TABLE copies (n, shift)")
        shifts = (f"-{age * minutes_apart} minutes" for age in reversed(range(copies)))
        db.executemany("INSERT INTO copies VALUES (?, ?)", enumerate(shifts))
        for table in _TABLES:
            columns = db.execute("SELECT name, type FROM pragma_table_info(?)", [table]).fetchall()
            values = ", ".join(_copied(table, name, type, sizes) for name, type in columns)
            db.execute(f"CREATE TEMP TABLE original AS SELECT * FROM {table}")
            db.execute(f"DELETE FROM {table}")
            db.execute(f"INSERT INTO {table} SELECT {values} FROM copies CROSS JOIN original")
            db.execute("DROP TABLE original")
        db.execute("COMMIT")
    os.sync()  # or a timed commit would wait for it


def _copied(table, column, type, sizes):
    """The SQL for a column's value in copy `n`."""
    numbered_in = {"id": table, "implementation_id": "implementations", "dispatch_id": "dispatches"}
    if column in numbered_in:
        return f"{column} + n * {sizes[numbered_in[column]] or 0}"
    if type == "DATETIME":
        return f"datetime({column}, shift) || substr({column}, 20)"  # and its microseconds
    if column in ("agent_id", "claimed_by"):
        return f"{column} || n"
    return column
