from datetime import datetime
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from app.datasets.schemas import DatasetName

Kind = Literal["font", "word_list", "image", "images", "labelled_images"]


class FileOptions(BaseModel):
    model_config = ConfigDict(extra="forbid")

    name: DatasetName | None = Field(
        None, description="What to call it. By default, the file's name.", examples=["meter-font"]
    )


class StoredFile(BaseModel):
    id: str
    name: str
    created_at: datetime
    kind: Kind = Field(description="Told from the content.")
    bytes: int
    sha256: str
    notes: list[str]
    family: str | None = Field(None, description="Of a font.")
    width: int | None = Field(None, description="Of an image, when upright.")
    height: int | None = None
    images: int | None = Field(None, description="In a zip.")
    words: int | None = Field(None, description="In a word list, or labelled in a zip.")
