"""The database's tables. Times are seconds since 1970; `position` orders rows by creation."""

from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    ForeignKeyConstraint,
    Integer,
    LargeBinary,
    MetaData,
    String,
    Table,
    UniqueConstraint,
)

from app.storage.seals import SealedJson

metadata = MetaData()


def _required(name: str, *details: Any, **options: Any) -> Column[Any]:
    return Column(name, *details, nullable=False, **options)


datasets = Table(
    "datasets",
    metadata,
    Column("position", Integer, primary_key=True),
    _required("id", String, unique=True),
    _required("name", String, index=True),
    _required("created_at", Double),
    _required("blob", String),
    _required("document", JSON),
)

models = Table(
    "models",
    metadata,
    Column("position", Integer, primary_key=True),
    _required("name", String, unique=True),
    _required("created_at", Double),
    # Counted here so that, while a model lasts, a deleted version's number is not given again.
    _required("last_number", Integer),
)

# Read on every prediction and updated on every `learn`, so the bulk is in `version_contents`.
versions = Table(
    "versions",
    metadata,
    Column("id", String, primary_key=True),
    _required("model", String, ForeignKey("models.name", ondelete="CASCADE")),
    _required("number", Integer),
    _required("created_at", Double),
    _required("algorithm", String),
    # Whether it began as a live version; if so, `app.online` keeps its state.
    _required("online", Boolean),
    _required("live", Boolean),
    _required("sequence", BigInteger),
    UniqueConstraint("model", "number"),
)

version_contents = Table(
    "version_contents",
    metadata,
    Column("version_id", String, ForeignKey("versions.id", ondelete="CASCADE"), primary_key=True),
    _required("document", SealedJson),
    _required("summary", SealedJson),
    _required("history", SealedJson),
    Column("blob", String),
    Column("content", LargeBinary),
)

aliases = Table(
    "aliases",
    metadata,
    Column("model", String, primary_key=True),
    Column("alias", String, primary_key=True),
    _required("number", Integer),
    ForeignKeyConstraint(
        ["model", "number"], ["versions.model", "versions.number"], ondelete="CASCADE"
    ),
)

jobs = Table(
    "jobs",
    metadata,
    Column("position", Integer, primary_key=True),
    _required("id", String, unique=True),
    _required("kind", String),
    _required("status", String, index=True),
    _required("request", JSON),
    # The ids that the request's names stood for when it was submitted.
    _required("inputs", JSON),
    _required("created_at", Double),
    _required("progress", Double),
    _required("attempt", Integer),
    _required("deaths", Integer),
    Column("cost", Double),
    Column("lease_until", Double),
    Column("started_at", Double),
    Column("finished_at", Double),
    Column("result", JSON),
    Column("error", JSON),
    Column("submitter", String),  # the name of its key
)

idempotency_keys = Table(
    "idempotency_keys",
    metadata,
    Column("position", Integer, primary_key=True),
    _required("key", String, unique=True),
    _required("fingerprint", String),
    _required("created_at", Double, index=True),
    _required("answer", JSON),
)
