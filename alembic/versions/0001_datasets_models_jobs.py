"""Datasets, models, jobs and idempotency keys."""

from functools import partial

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

required = partial(sa.Column, nullable=False)
key = partial(sa.Column, primary_key=True)


def upgrade() -> None:
    op.create_table(
        "datasets",
        key("position", sa.Integer),
        required("id", sa.String, unique=True),
        required("name", sa.String, index=True),
        required("created_at", sa.Double),
        required("blob", sa.String),
        required("document", sa.JSON),
    )
    op.create_table(
        "models",
        key("position", sa.Integer),
        required("name", sa.String, unique=True),
        required("created_at", sa.Double),
        required("last_number", sa.Integer),
    )
    op.create_table(
        "versions",
        key("id", sa.String),
        required("model", sa.String, sa.ForeignKey("models.name", ondelete="CASCADE")),
        required("number", sa.Integer),
        required("created_at", sa.Double),
        required("algorithm", sa.String),
        required("online", sa.Boolean),
        required("live", sa.Boolean),
        required("sequence", sa.BigInteger),
        sa.UniqueConstraint("model", "number"),
    )
    op.create_table(
        "version_contents",
        key("version_id", sa.String, sa.ForeignKey("versions.id", ondelete="CASCADE")),
        required("document", sa.JSON),
        required("summary", sa.JSON),
        required("history", sa.JSON),
        sa.Column("blob", sa.String),
        sa.Column("content", sa.LargeBinary),
    )
    op.create_table(
        "aliases",
        key("model", sa.String),
        key("alias", sa.String),
        required("number", sa.Integer),
        sa.ForeignKeyConstraint(
            ["model", "number"], ["versions.model", "versions.number"], ondelete="CASCADE"
        ),
    )
    op.create_table(
        "jobs",
        key("position", sa.Integer),
        required("id", sa.String, unique=True),
        required("kind", sa.String),
        required("status", sa.String, index=True),
        required("request", sa.JSON),
        required("inputs", sa.JSON),
        required("created_at", sa.Double),
        required("progress", sa.Double),
        required("attempt", sa.Integer),
        required("deaths", sa.Integer),
        sa.Column("cost", sa.Double),
        sa.Column("lease_until", sa.Double),
        sa.Column("started_at", sa.Double),
        sa.Column("finished_at", sa.Double),
        sa.Column("result", sa.JSON),
        sa.Column("error", sa.JSON),
    )
    op.create_table(
        "idempotency_keys",
        key("position", sa.Integer),
        required("key", sa.String, unique=True),
        required("fingerprint", sa.String),
        required("created_at", sa.Double, index=True),
        required("answer", sa.JSON),
    )
