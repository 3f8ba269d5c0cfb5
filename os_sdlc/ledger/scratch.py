"""A ledger in memory, for trying the rules out."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager

from sqlalchemy import StaticPool, create_engine

from os_sdlc.ledger.connection import Transaction
from os_sdlc.ledger.location import Location
from os_sdlc.ledger.schema import metadata
from os_sdlc.ledger.sqlite import Sqlite


class _InMemory(Sqlite):
    def __init__(self) -> None:
        self._db = sqlite3.connect(":memory:", detect_types=sqlite3.PARSE_DECLTYPES)
        engine = create_engine("sqlite://", creator=lambda: self._db, poolclass=StaticPool)
        metadata.create_all(engine)


@contextmanager
def scratch(location: Location) -> Iterator[Transaction]:
    """A transaction on an empty ledger. `location` is only for the words of commands.

    It never commits, so nothing that follows a commit happens, such as notifying a person.
    """
    with closing(_InMemory()) as database:
        yield Transaction(database, location, warn=lambda text: None)
