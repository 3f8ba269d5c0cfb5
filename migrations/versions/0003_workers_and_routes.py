"""A dispatch records who does its work, and a routed event its two nodes. Any kind may be stored.

Three columns of `bindings` also get plainer names.
"""

import json
import re

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

WORKER = (
    "CASE kind WHEN 'agent' THEN 'agent' WHEN 'run' THEN 'command' WHEN 'ask' THEN 'person' END"
)
ARROW = " -> "
RENAMED = {"look": "seen_state", "looked_at": "seen_at", "doubted": "prompt_unconfirmed"}


def upgrade() -> None:
    if op.get_bind().dialect.name == "sqlite":
        _rebuild("dispatches", "kind", {"worker": WORKER}, without_check="known_kind")
        route = _route("instr").items()
        _rebuild("events", "source", {n: f"CASE kind WHEN 'routed' THEN {v} END" for n, v in route})
    else:
        op.drop_constraint("known_kind", "dispatches")
        _add("dispatches", {"worker": WORKER})
        _add("events", _route("strpos"), where="kind = 'routed'")
    _mend_routes_with_several_arrows()
    for old, new in RENAMED.items():
        op.execute(f"ALTER TABLE bindings RENAME COLUMN {old} TO {new}")


def _route(find: str) -> dict[str, str]:
    """A routed event's text, split at its first arrow."""
    at = f"{find}(detail, '{ARROW}')"
    return {
        "from_node": f"substr(detail, 1, {at} - 1)",
        "to_node": f"substr(detail, {at} + {len(ARROW)})",
    }


def _add(table: str, columns: dict[str, str], where: str = "true") -> None:
    for name in columns:
        op.add_column(table, sa.Column(name, sa.Text()))
    changes = ", ".join(f"{name} = {value}" for name, value in columns.items())
    op.execute(f"UPDATE {table} SET {changes} WHERE {where}")


def _rebuild(table: str, after: str, columns: dict[str, str], without_check: str = "") -> None:
    """Add text columns ahead of a SQLite table's long texts, and fill them in as it is copied.

    Alembic's own rebuild would need a second pass over every row, and would forget the highest id.
    """
    execute = op.get_bind().exec_driver_sql
    listing = "SELECT sql FROM sqlite_master WHERE tbl_name = ? AND sql NOT NULL"
    create, *indexes = execute(f"{listing} ORDER BY type <> 'table'", (table,)).scalars()
    kept = execute("SELECT name FROM pragma_table_info(?)", (table,)).scalars().all()
    create = re.sub(rf"\s*CONSTRAINT {without_check} CHECK .*", "", create)
    neighbour = f"\t{after} TEXT NOT NULL,"
    create = create.replace(neighbour, neighbour + "".join(f" {name} TEXT," for name in columns))
    execute(create.replace(table, "rebuilt", 1))
    execute(
        "INSERT INTO sqlite_sequence SELECT 'rebuilt', seq FROM sqlite_sequence WHERE name = ?",
        (table,),
    )
    names, values = ", ".join([*kept, *columns]), ", ".join([*kept, *columns.values()])
    execute(f"INSERT INTO rebuilt ({names}) SELECT {values} FROM {table}")
    execute(f"DROP TABLE {table}")
    execute(f"ALTER TABLE rebuilt RENAME TO {table}")
    for index in indexes:
        execute(index)


def _mend_routes_with_several_arrows() -> None:
    """A node's name may hold an arrow. A route begins at the node that settled just before it."""
    execute = op.get_bind().execute
    unclear = sa.text("""
        SELECT routed.id, routed.detail, map_digest, (
            SELECT node FROM events JOIN dispatches ON dispatches.id = dispatch_id
            WHERE events.implementation_id = routed.implementation_id
              AND events.id < routed.id AND events.kind = 'settled'
            ORDER BY events.id DESC LIMIT 1)
        FROM events AS routed JOIN implementations ON implementations.id = implementation_id
        WHERE routed.kind = 'routed' AND routed.detail LIKE '%->%->%'
    """)
    update = sa.text("UPDATE events SET from_node = :source, to_node = :target WHERE id = :id")
    parents: dict[str, dict[str, str | None]] = {}
    for id, detail, digest, settled in execute(unclear).all():
        if digest not in parents:
            parents[digest] = _parents(digest)
        source = parents[digest].get(settled) or settled
        if detail.startswith(beginning := f"{source}{ARROW}"):
            execute(update, {"source": source, "target": detail.removeprefix(beginning), "id": id})


def _parents(digest: str) -> dict[str, str | None]:
    """A branch is left by the edges of its parent, which the frozen map names."""
    query = sa.text("SELECT definition FROM maps WHERE digest = :digest")
    definition = op.get_bind().scalar(query, {"digest": digest})
    try:
        return {node["name"]: node["parent"] for node in json.loads(definition)["nodes"]}
    except (ValueError, TypeError, LookupError):
        return {}  # a damaged map must not lock anyone out of the ledger
