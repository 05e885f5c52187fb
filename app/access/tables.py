"""The table of keys. The gate reads it in plain SQL, so its lists are words between spaces."""

from sqlalchemy import Column, Double, Integer, String, Table

from app.storage.schema import metadata

api_keys = Table(
    "api_keys",
    metadata,
    Column("position", Integer, primary_key=True),
    Column("id", String, nullable=False, unique=True),
    Column("digest", String, nullable=False, unique=True),
    Column("name", String, nullable=False),
    Column("scopes", String, nullable=False),
    Column("models", String),  # null for every model
    Column("created_at", Double, nullable=False),
)
