"""Brings a database up to this release's schema, in one transaction."""

from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import Connection

from app.errors import Conflict
from app.storage.database import Database

# A wheel carries the migrations inside the package; a checkout has them at its top.
_PACKAGED = Path(__file__).parent / "migrations"
_SCRIPTS = _PACKAGED if _PACKAGED.is_dir() else Path(__file__).parents[2] / "alembic"


def migrate(database: Database) -> None:
    # A newer release's database is refused before a writer can change anything in it.
    with database.read() as connection:
        _configured(connection)
    with database.write() as connection:
        upgrade(connection)


def upgrade(connection: Connection, revision: str = "head") -> None:
    command.upgrade(_configured(connection, revision), revision)


def _configured(connection: Connection, wanted: str = "head") -> Config:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(_SCRIPTS).replace("%", "%%"))
    known = {script.revision for script in ScriptDirectory.from_config(config).walk_revisions()}
    found = MigrationContext.configure(connection).get_current_revision()
    if found not in {None, *known} or wanted not in {"head", *known}:
        raise Conflict("This data was written by a newer fitserve. Upgrade to open it.")
    return config
