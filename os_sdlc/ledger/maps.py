"""Frozen maps, stored once each under the digest of their definition."""

import json

from os_sdlc.ledger.connection import Transaction
from os_sdlc.model import Implementation, Map, Node

# A digest always means the same map, in any ledger, so nothing here can go stale.
_thawed: dict[str, Map] = {}


def freeze(tx: Transaction, map: Map) -> str:
    from hashlib import sha256

    definition = json.dumps(map.as_json())
    digest = sha256(definition.encode()).hexdigest()
    tx.execute(
        "INSERT INTO maps VALUES (:digest, :definition) ON CONFLICT DO NOTHING",
        digest=digest,
        definition=definition,
    )
    return digest


def of(tx: Transaction, implementation: Implementation) -> Map:
    digest = implementation.map_digest
    if digest not in _thawed:
        [(definition,)] = tx.rows("SELECT definition FROM maps WHERE digest = :key", key=digest)
        fields = json.loads(definition)
        nodes = {node["name"]: Node(**node) for node in fields.pop("nodes")}
        _thawed[digest] = Map(**fields, nodes=nodes)
    return _thawed[digest]
