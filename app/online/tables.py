"""The tables of online learning. The hot paths read and write them in plain SQL."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Integer,
    LargeBinary,
    String,
    Table,
    UniqueConstraint,
)

from app.storage.schema import metadata

# A version's state is its one `whole` entry and the deltas that follow it.
journal = Table(
    "journal",
    metadata,
    Column("version_id", String, ForeignKey("versions.id", ondelete="CASCADE"), primary_key=True),
    Column("sequence", BigInteger, primary_key=True),
    Column("whole", Boolean, nullable=False),
    Column("delta", LargeBinary, nullable=False),
    Column("blob", String),  # in place of `delta`, for a large whole state
)

# The idempotency keys and answers of one commit. `position` counts keys, so it also bounds them.
receipts = Table(
    "receipts",
    metadata,
    Column("position", Integer, primary_key=True),
    Column("created_at", Double, nullable=False),
    Column("content", LargeBinary, nullable=False),
)

# Rows that were served and await their labels.
pending_rows = Table(
    "pending_rows",
    metadata,
    Column("position", Integer, primary_key=True),
    Column("model", String, ForeignKey("models.name", ondelete="CASCADE"), nullable=False),
    Column("id", String, nullable=False),
    Column("expires_at", Double, nullable=False, index=True),
    Column("content", LargeBinary, nullable=False),
    UniqueConstraint("model", "id"),
)
