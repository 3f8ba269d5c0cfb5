"""Alembic's entry. The caller brings a connection, inside a transaction that holds the lock."""

from alembic import context

context.configure(connection=context.config.attributes["connection"], transactional_ddl=True)
context.run_migrations()
