"""Uploaded files that are not tables: fonts, word lists and images."""

from functools import partial

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

required = partial(sa.Column, nullable=False)


def upgrade() -> None:
    op.create_table(
        "files",
        sa.Column("position", sa.Integer, primary_key=True),
        required("id", sa.String, unique=True),
        required("name", sa.String, index=True),
        required("created_at", sa.Double),
        required("blob", sa.String),
        required("document", sa.JSON),
    )
