"""What a user may say about a file, in place of the readers' guesses."""

from typing import Any, Literal, get_args

from pydantic import BaseModel, ConfigDict, Field, field_validator

from app.errors import InvalidInput, did_you_mean
from app.tables.table import ColumnType, DateOrder, DecimalMark

Format = Literal[
    "csv", "tsv", "json", "jsonl", "xlsx", "xls", "ods", "parquet", "arrow",
    "mat", "octave", "npy", "npz", "libsvm",
]  # fmt: skip
_MARK_NAMES = {
    "comma": ",", "semicolon": ";", "tab": "\t", "\\t": "\t", "pipe": "|",
    "space": " ", "whitespace": " ", "point": ".", "dot": ".",
}  # fmt: skip


class ReadOptions(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    format: Format | None = Field(None, description="The file's format. Told from its content.")
    separator: str | None = Field(
        None,
        pattern=r"^[\t !#-/:-@\[-`{-~]$",
        description="One punctuation mark, or `comma`, `semicolon`, `tab`, `pipe` or `space`.",
    )
    decimal: DecimalMark | None = Field(
        None, description="The decimal mark, which settles numbers such as 1,234."
    )
    dates: DateOrder | None = Field(None, description="Settles dates such as 01/02/2024.")
    header: bool | None = Field(None, description="Whether the first row names the columns.")
    skip: int | None = Field(None, ge=0, description="How many lines lie above the table.")
    encoding: str | None = Field(
        None, description="The text's encoding, if not UTF-8, UTF-16 or Windows-1252."
    )
    sheet: str | None = Field(None, description="A sheet's name, or its number from 1.")
    variables: str | None = Field(
        None, description="The MATLAB, Octave or npz variables to read: `X:Xval,y:yval`."
    )
    types: str | None = Field(None, description="Types of columns: `zip:category,note:text`.")
    missing: list[str] = Field(
        [], description="A marker of missing values, such as `-200`. May be repeated."
    )

    @field_validator("separator", "decimal", mode="before")
    @classmethod
    def _spelled_out(cls, mark: Any) -> Any:
        return _MARK_NAMES.get(mark, mark) if isinstance(mark, str) else mark

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str | None) -> str | None:
        try:
            "a".encode(encoding or "utf-8")
        except LookupError:
            raise ValueError("not a known text encoding; try utf-8 or cp1252") from None
        return encoding

    @property
    def markers(self) -> list[str]:
        """`-200,n.d.` is two markers, and `-200,0` is one number."""
        parts = (part.strip() for each in self.missing for part in _marker_parts(each))
        return list(dict.fromkeys(parts))

    @property
    def column_types(self) -> dict[str, ColumnType]:
        known = {name: name for name in get_args(ColumnType)}
        pairs = [pair.rpartition(":") for pair in self.types.split(",")] if self.types else []
        for name, _, wanted in pairs:
            if not name:
                raise InvalidInput("Write `types` as column:type pairs: zip:category,note:text.")
            if wanted.strip() not in known:
                raise InvalidInput(f'"{wanted}" is not a type. {did_you_mean(wanted, known)}')
        return {name.strip(): known[wanted.strip()] for name, _, wanted in pairs}


def _marker_parts(marker: str) -> list[str]:
    whole, _, fraction = marker.partition(",")
    is_number = whole.lstrip("-").isdigit() and fraction.strip("0") == ""
    return [marker] if is_number else marker.split(",")
