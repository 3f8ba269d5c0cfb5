"""Alembic's entry. The caller brings a connection, inside a transaction that holds the lock."""

from alembic import context

given = context.config.attributes
context.configure(
    connection=given["connection"], version_table=given["version_table"], transactional_ddl=True
)
context.run_migrations()
