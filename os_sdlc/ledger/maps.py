"""Frozen maps, stored once each under the digest of their definition."""

import json

from os_sdlc.errors import UnreadableMap
from os_sdlc.ledger import implementations
from os_sdlc.ledger.connection import Transaction
from os_sdlc.model import Dispatch, Implementation, Json, Map, Node

# Raise it when a frozen map gains a field or a kind of node that an earlier release lacks.
VERSION = 2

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


def of(tx: Transaction, implementation: Implementation) -> Map:
    digest = implementation.map_digest
    if digest not in _thawed:
        [(definition,)] = tx.rows("SELECT definition FROM maps WHERE digest = :key", key=digest)
        try:
            _thawed[digest] = _thaw(definition)
        except (ValueError, TypeError, LookupError, AttributeError) as error:
            message = f"the map of implementation {implementation.id} can't be read: {error}"
            cancel = tx.location.command("cancel", implementation.id)
            remedy = f"upgrade os-sdlc, or give that task up: {cancel}"
            raise UnreadableMap("unreadable_map", message, remedy) from None
    return _thawed[digest]


def node_of(tx: Transaction, dispatch: Dispatch) -> Node:
    """After `resume --map`, an ended dispatch's node may be gone. It then has no verdicts."""
    nodes = of(tx, implementations.get(tx, dispatch.implementation_id)).nodes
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
