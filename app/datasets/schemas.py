from datetime import datetime
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from app.tables.options import ReadOptions
from app.tables.table import ColumnType

LONGEST_NAME = 200


def _fits_in_a_path(name: str) -> str:
    if "/" in name or not name.isprintable() or not name.strip(". "):
        raise ValueError("A dataset's name is printable text with no slash, such as houses-2024")
    return name


DatasetName = Annotated[str, Field(max_length=LONGEST_NAME), AfterValidator(_fits_in_a_path)]


class UploadOptions(ReadOptions):
    name: DatasetName | None = Field(
        None,
        description="What to call the dataset. By default, the file's name.",
        examples=["houses"],
    )
    like: str | None = Field(
        None, description="A stored dataset, whose columns settle what this file leaves open."
    )


class ColumnProfile(BaseModel):
    """Further fields depend on the column's type."""

    model_config = ConfigDict(extra="allow")

    name: str
    type: ColumnType
    missing: int


class Dataset(BaseModel):
    id: str
    name: str
    created_at: datetime
    rows: int
    notes: list[str]
    detected: dict[str, Any] = Field(description="How the file was read.")
    columns: list[ColumnProfile]
