"""Brings a database up to this release's schema, in one transaction."""

from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory

from app.errors import Conflict
from app.storage.database import Database

# A wheel carries the migrations inside the package; a checkout has them at its top.
_PACKAGED = Path(__file__).parent / "migrations"
_SCRIPTS = _PACKAGED if _PACKAGED.is_dir() else Path(__file__).parents[2] / "alembic"


def migrate(database: Database) -> None:
    config = Config()
    config.set_main_option("script_location", str(_SCRIPTS).replace("%", "%%"))
    known = {script.revision for script in ScriptDirectory.from_config(config).walk_revisions()}
    with database.write() as connection:
        if MigrationContext.configure(connection).get_current_revision() not in {None, *known}:
            raise Conflict("This data folder was written by a newer fitserve. Upgrade to open it.")
        config.attributes["connection"] = connection
        command.upgrade(config, "head")
