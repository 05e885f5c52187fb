from sqlalchemy import JSON, Column, Double, Integer, String, Table

from app.storage.schema import metadata

files = Table(
    "files",
    metadata,
    Column("position", Integer, primary_key=True),
    Column("id", String, nullable=False, unique=True),
    Column("name", String, nullable=False, index=True),
    Column("created_at", Double, nullable=False),
    Column("blob", String, nullable=False),
    Column("document", JSON, nullable=False),
)
