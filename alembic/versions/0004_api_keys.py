"""API keys, each stored as its hash."""

from functools import partial

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

required = partial(sa.Column, nullable=False)


def upgrade() -> None:
    op.create_table(
        "api_keys",
        sa.Column("position", sa.Integer, primary_key=True),
        required("id", sa.String, unique=True),
        required("digest", sa.String, unique=True),
        required("name", sa.String),
        required("scopes", sa.String),
        sa.Column("models", sa.String),
        required("created_at", sa.Double),
    )
