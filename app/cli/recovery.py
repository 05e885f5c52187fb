"""Whoever can open the stored data owns the service, and so may have an admin key."""

from app.access import keys
from app.backup.commands import existing_store, explained
from app.settings import Settings
from app.storage.migrate import migrate


def new_admin_key() -> str:
    with explained("make a key"), existing_store(Settings()) as store:
        migrate(store.database)
        with store.database.write() as connection:
            return str(keys.add(connection, "admin", ["admin"])["key"])
