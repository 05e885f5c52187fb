"""Run by `app.storage.migrate`, which holds the write lock and the transaction."""

from alembic import context

context.configure(connection=context.config.attributes["connection"])
context.run_migrations()
