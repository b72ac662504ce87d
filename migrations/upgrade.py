"""Brings a database to this release's schema."""

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import Connection

from ..contract.errors import Conflict
from ..store.database import Database


def alembic_config(connection: Connection) -> Config:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "owlstream.migrations:.")
    return config


def upgrade(sql: Database) -> None:
    with sql.change_schema() as connection:
        config, current = alembic_config(connection), MigrationContext.configure(connection).get_current_revision()
        if current and current not in {
            script.revision for script in ScriptDirectory.from_config(config).walk_revisions()
        }:
            raise Conflict(f"The database has schema {current}, from a newer release. Upgrade owlstream to open it.")
        command.upgrade(config, "head")
