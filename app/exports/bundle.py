"""The `fitserve` bundle: a zip of a version's description, its model, and any live state."""

import io
import zipfile
from dataclasses import dataclass
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator

from app.errors import InvalidInput
from app.ml.legend import Task
from app.models.metrics import SplitMetrics
from app.models.readers import ReadingTask
from app.models.schemas import History
from app.storage.encoding import to_json
from app.tables.limits import check_unpacked
from app.tables.table import Label

FORMAT = 1

_MANIFEST, _MODEL, _STATE = "manifest.json", "model.npz", "state.bin"
# zipfile unpacks the other methods without a limit on the size.
_BOUNDED_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
_QUICKEST_LEVEL = 1


class _Training(BaseModel):
    model_config = ConfigDict(extra="allow")

    # An id: a name would lead to whichever dataset has it where the bundle is imported.
    dataset: str = Field(pattern="^[0-9a-f]{32}$")


class Document(BaseModel):
    """The fields of a version's description that the service relies on."""

    model_config = ConfigDict(extra="allow")

    algorithm: dict[str, Any]
    task: Task | ReadingTask
    features: list[str]
    target: str | None
    classes: list[Label] | None
    positive: Label | None
    metrics: dict[str, Any]
    examples_seen: int
    notes: list[str]
    request: dict[str, Any]
    # A version that learned online from the start has none of these.
    training_request: _Training | None = None
    feature_types: dict[str, str] = {}
    unused_columns: list[str] = []

    @field_validator("metrics")
    @classmethod
    def _as_documented(cls, metrics: dict[str, Any]) -> dict[str, Any]:
        SplitMetrics.model_validate(metrics, strict=True)
        return metrics


class _Format(BaseModel):
    format: int


class Manifest(_Format):
    model: str
    version: int
    live: bool
    document: Document
    summary: dict[str, Any]
    history: dict[str, list[Any]]

    @field_validator("history")
    @classmethod
    def _as_documented(cls, history: dict[str, list[Any]]) -> dict[str, list[Any]]:
        History.model_validate({"cost": []} | history, strict=True)
        return history


@dataclass(frozen=True)
class Bundle:
    manifest: Manifest
    content: bytes  # a stored `FittedModel`, or with a state a `Blueprint`
    state: bytes | None  # all that it has learned online, as one `Delta`

    def pack(self) -> bytes:
        members = {
            _MANIFEST: to_json(self.manifest.model_dump(exclude_unset=True)),
            _MODEL: self.content,
            _STATE: self.state,
        }
        file = io.BytesIO()
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=_QUICKEST_LEVEL) as out:
            for name, content in members.items():
                if content is not None:
                    out.writestr(name, content)
        return file.getvalue()

    @classmethod
    def unpack(cls, packed: bytes) -> Self:
        with zipfile.ZipFile(io.BytesIO(packed)) as archive:
            check_unpacked(sum(member.file_size for member in archive.infolist()), len(packed))
            manifest = _read(archive, _MANIFEST)
            if _Format.model_validate_json(manifest).format > FORMAT:
                raise InvalidInput("This bundle is from a newer fitserve. Upgrade to use it.")
            state = _read(archive, _STATE) if _STATE in archive.namelist() else None
            return cls(Manifest.model_validate_json(manifest), _read(archive, _MODEL), state)


def _read(archive: zipfile.ZipFile, name: str) -> bytes:
    """No more than the member says that it holds."""
    member = archive.getinfo(name)
    if member.compress_type not in _BOUNDED_METHODS:
        raise zipfile.BadZipFile(f"{name} is not deflated")
    with archive.open(member) as file:
        return file.read(member.file_size)
