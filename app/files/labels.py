"""A table that says what text is in which image, and where."""

from collections.abc import Iterator
from typing import Annotated, Any, Self

import numpy as np
import orjson
from pydantic import (
    AfterValidator,
    AliasChoices,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from app.arrays import dense
from app.errors import InvalidInput, TooLarge, describe_faults, quoted
from app.files.images import LONGEST_SIDE
from app.ml.ocr.strips import Box
from app.tables.options import ReadOptions
from app.tables.raw import Cells, Raw, cell_at, is_vectors, name_key

MOST_WORDS = 50_000
LONGEST_TEXT = 200

_FILE_COLUMNS = ("file", "filename", "image", "path")
_TEXT_COLUMNS = ("text", "label")
_BOX_COLUMNS = ("x", "y", "width", "height")
_LIST_COLUMNS = ("words", "box", "box_xywh", "box_ltrb", "char_boxes_xywh")
_KNOWN = {*_FILE_COLUMNS, *_TEXT_COLUMNS, *_BOX_COLUMNS, *_LIST_COLUMNS}
# A serial number may look like a number, and 1.50 is not 1.5.
_AS_TEXT = ",".join(f"{name}:text" for name in _FILE_COLUMNS + _TEXT_COLUMNS)


def _unquoted(cell: Any) -> Any:
    """A flat table holds a list as JSON text."""
    return orjson.loads(cell) if isinstance(cell, str) else cell


def _in_fours(cell: Any) -> Any:
    """Parquet's lists of boxes arrive laid out flat."""
    boxes = _unquoted(cell)
    if isinstance(boxes, list) and boxes and isinstance(boxes[0], float):
        return [boxes[start : start + 4] for start in range(0, len(boxes), 4)]
    return boxes


def _rounded(cell: Any) -> list[int]:
    box = _unquoted(cell)
    is_four = isinstance(box, list) and len(box) == len(_BOX_COLUMNS)
    if not is_four or not all(isinstance(each, int | float) for each in box):
        raise ValueError("A box is a list of four numbers")
    if not all(abs(each) <= LONGEST_SIDE for each in box):
        raise ValueError("The box lies outside the image")
    return [round(each) for each in box]


def _not_empty(box: Box) -> Box:
    if min(box[2:]) < 1:
        raise ValueError("A box is in pixels, and at least one wide and high")
    return box


def _from_edges(box: Box) -> Box:
    left, top, right, bottom = box
    return _not_empty((left, top, right - left, bottom - top))


_Sized = Annotated[Box, BeforeValidator(_rounded), AfterValidator(_not_empty)]
_Edges = Annotated[Box, BeforeValidator(_rounded), AfterValidator(_from_edges)]


class TrueWord(BaseModel):
    """With no box, it is all the text of a cropped image."""

    model_config = ConfigDict(coerce_numbers_to_str=True, str_strip_whitespace=True)

    text: str = Field(
        min_length=1, max_length=LONGEST_TEXT, validation_alias=AliasChoices(*_TEXT_COLUMNS)
    )
    box_xywh: _Sized | None = Field(None, validation_alias=AliasChoices("box", "box_xywh"))
    box_ltrb: _Edges | None = None
    characters: Annotated[list[_Sized], BeforeValidator(_in_fours)] = Field(
        [], validation_alias="char_boxes_xywh"
    )

    @property
    def box(self) -> Box | None:
        return self.box_xywh or self.box_ltrb

    @model_validator(mode="after")
    def _has_a_box_for_each_character(self) -> Self:
        if len(self.characters) not in (0, len("".join(self.text.split()))):
            raise ValueError("`char_boxes_xywh` needs one box for each character but spaces")
        return self


class _Row(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    file: str = Field(validation_alias=AliasChoices(*_FILE_COLUMNS))
    words: Annotated[list[TrueWord], Field(max_length=MOST_WORDS), BeforeValidator(_unquoted)]


def read_labels_table(content: bytes, name: str) -> Raw:
    """Refuses whatever is not a table with a column of file names."""
    from app.tables.read import read_raw

    # A single line of JSON Lines would pass for a document that wraps a table of words.
    options = ReadOptions(types=_AS_TEXT, format="jsonl" if name.endswith(".jsonl") else None)
    raw = read_raw(content, options)
    if not set(map(name_key, raw.names or [])) & set(_FILE_COLUMNS):
        raise InvalidInput(f'It has no column "file", only {quoted(raw.names or [])}.')
    return raw


def labels_of(raw: Raw, name: str) -> Iterator[tuple[str, list[TrueWord]]]:
    """Each row's image and words."""
    if raw.rows > MOST_WORDS:
        raise TooLarge(f'"{name}" has over {MOST_WORDS:,} rows. Send the images in several zips.')
    keys = (each.strip().lower() for each in raw.names or [])
    columns = {key: cells for key, cells in zip(keys, raw.columns, strict=True) if key in _KNOWN}
    for at in range(raw.rows):
        cells = {key: _cell(column, at) for key, column in columns.items()}
        try:
            row = _parsed({key: cell for key, cell in cells.items() if cell not in (None, "")})
        except ValidationError as error:
            faults = describe_faults(error.errors())
            raise InvalidInput(f'{raw.origin.place(at)} of "{name}": {faults}') from None
        yield row.file, row.words


def _cell(cells: Cells, row: int) -> Any:
    if not is_vectors(cells):
        return cell_at(cells, row)
    numbers = dense(cells[row : row + 1])[0]
    return None if np.isnan(numbers).all() else numbers.tolist()


def _parsed(cells: dict[str, Any]) -> _Row:
    """A row lists its image's words, or else is one of them."""
    if cells.keys() >= set(_BOX_COLUMNS):
        cells["box"] = [cells[key] for key in _BOX_COLUMNS]
    if "words" not in cells:
        cells["words"] = [TrueWord.model_validate(cells)]
    return _Row.model_validate(cells)
