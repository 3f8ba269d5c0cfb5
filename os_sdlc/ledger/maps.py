"""Frozen maps, stored once each under the digest of their definition."""

import json

from os_sdlc.errors import UnreadableMap
from os_sdlc.ledger import tasks
from os_sdlc.ledger.connection import Transaction
from os_sdlc.model import Dispatch, Json, Map, Node, Task

# Raise it when a frozen map gains a field or a kind of node that an earlier release lacks.
VERSION = 4

# A digest always means the same map, in any ledger, so nothing here can go stale.
_thawed: dict[str, Map] = {}


def freeze(tx: Transaction, map: Map) -> str:
    from hashlib import sha256

    definition = json.dumps({"version": VERSION, **_as_json(map)})
    digest = sha256(definition.encode()).hexdigest()
    tx.execute(
        "INSERT INTO maps VALUES (:digest, :definition) ON CONFLICT DO NOTHING",
        digest=digest,
        definition=definition,
    )
    return digest


def _as_json(map: Map) -> Json:
    submaps = {node: _as_json(each) for node, each in map.submaps.items()}
    return {**map._asdict(), **map.as_json(), "submaps": submaps}


def of(tx: Transaction, task: Task) -> Map:
    digest = task.map_digest
    if digest not in _thawed:
        [(definition,)] = tx.rows("SELECT definition FROM maps WHERE digest = :key", key=digest)
        try:
            _thawed[digest] = _thaw(definition)
        except (ValueError, TypeError, LookupError, AttributeError) as error:
            message = f"the map of task {task.id} can't be read: {error}"
            cancel = tx.location.command("cancel", task.id)
            remedy = f"upgrade os-sdlc, or give that task up: {cancel}"
            raise UnreadableMap("unreadable_map", message, remedy) from None
    return _thawed[digest]


def node_of(tx: Transaction, dispatch: Dispatch) -> Node:
    """After `resume --map`, an ended dispatch's node may be gone. It then has no verdicts."""
    nodes = of(tx, tasks.get(tx, dispatch.task_id)).nodes
    return nodes.get(dispatch.node) or Node(dispatch.node, dispatch.kind, {})


def _thaw(definition: str) -> Map:
    fields = json.loads(definition)
    if (version := fields.pop("version", 1)) > VERSION:
        raise ValueError(f"it has version {version}, and this release reads up to {VERSION}")
    return _from_json(fields)


def _from_json(fields: Json) -> Map:
    nodes = fields.pop("nodes")
    submaps = {node: _from_json(each) for node, each in fields.pop("submaps", {}).items()}
    known = {*Map._fields, *Node._fields}
    # Ignoring a key could change what the map means.
    if unknown := {key for each in (fields, *nodes) for key in each} - known:
        raise ValueError(f"it has the unknown key '{min(unknown)}'")
    return Map(**fields, nodes={node["name"]: Node(**node) for node in nodes}, submaps=submaps)


def refreeze(tx: Transaction, id: int, map: Map) -> None:
    update = "UPDATE implementations SET map_name = :name, map_digest = :digest WHERE id = :id"
    tx.execute(update, id=id, name=map.name, digest=freeze(tx, map))
