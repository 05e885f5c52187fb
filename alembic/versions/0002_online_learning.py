"""Online learning: the journal, receipts for idempotency keys, and rows that await labels."""

from functools import partial

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

required = partial(sa.Column, nullable=False)
key = partial(sa.Column, primary_key=True)


def upgrade() -> None:
    op.create_table(
        "journal",
        key("version_id", sa.String, sa.ForeignKey("versions.id", ondelete="CASCADE")),
        key("sequence", sa.BigInteger),
        required("whole", sa.Boolean),
        required("delta", sa.LargeBinary),
    )
    op.create_table(
        "receipts",
        key("position", sa.Integer),
        required("created_at", sa.Double),
        required("content", sa.LargeBinary),
    )
    op.create_table(
        "pending_rows",
        key("position", sa.Integer),
        required("model", sa.String, sa.ForeignKey("models.name", ondelete="CASCADE")),
        required("id", sa.String),
        required("expires_at", sa.Double, index=True),
        required("content", sa.LargeBinary),
        sa.UniqueConstraint("model", "id"),
    )
