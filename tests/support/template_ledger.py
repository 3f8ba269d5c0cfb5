"""A new SQLite ledger is copied from one that was migrated once, which halves most tests' time."""

import sqlite3
from contextlib import closing

from os_sdlc.ledger.connection import connect
from os_sdlc.ledger.location import Location
from os_sdlc.ledger.sqlite import Sqlite


def make_template(folder):
    path = folder / "template.db"
    with connect(Location(str(path), str(folder)), create=True):
        return path


def copy_in_place_of_migrating(template, monkeypatch):
    """Only in this process, and only for an empty ledger: any other is really migrated."""
    migrate = Sqlite._migrate

    def copy_or_migrate(self, file):
        with closing(self._connect(file)) as new:
            if new.execute("SELECT count(*) FROM sqlite_master").fetchone()[0]:
                return migrate(self, file)
            with closing(sqlite3.connect(template)) as made:
                return made.backup(new)

    monkeypatch.setattr(Sqlite, "_migrate", copy_or_migrate)
