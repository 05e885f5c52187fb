"""These only document: no answer passes through them."""

from pydantic import BaseModel, Field


class ReadWord(BaseModel):
    text: str
    box: list[int] = Field(description="x, y, width and height, in the upright image.")
    confidence: float = Field(description="From 0 to 1.")
    line: int = Field(description="Counted from 0 at the top.")


class ReadText(BaseModel):
    model: str
    version: int
    text: str = Field(description="With spaces between words, and line breaks between lines.")
    words: list[ReadWord]
    width: int = Field(description="Of the upright image.")
    height: int


class ReadingMetrics(BaseModel):
    word_accuracy: float | None = Field(description="Labelled words found and read exactly.")
    character_accuracy: float | None = Field(description="1 − edits over labelled characters.")
    detection_precision: float | None = Field(description="Words found that are labelled.")
    detection_recall: float | None = Field(description="Labelled words that were found.")


class Misreading(BaseModel):
    file: str
    box: list[int] | None
    text: str
    read: str
