"""On SQLite, a column's name says whether it holds a time or a flag."""

from sqlalchemy import Boolean, DateTime

from os_sdlc.ledger.schema import metadata
from os_sdlc.ledger.sqlite import FLAGS, TIMES


def test_each_column_is_read_as_the_type_that_the_schema_gives_it():
    for column in (each for table in metadata.tables.values() for each in table.columns):
        assert column.name.endswith(TIMES) == isinstance(column.type, DateTime), column
        assert (column.name in FLAGS) == isinstance(column.type, Boolean), column
