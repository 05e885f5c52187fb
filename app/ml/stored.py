"""Fitted values as JSON plus arrays. Loading follows the declared types and runs no code."""

import io
import json
import struct
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from functools import cache
from typing import IO, Any, ClassVar, TypeAlias, TypeVar

import numpy as np
import scipy
from pydantic import BaseModel, ConfigDict, TypeAdapter

from app.arrays import Array
from app.errors import Damaged
from app.ml.spill import BytesFile, is_cut_short, mapping_of, release

FORMAT_VERSION = 1
# A shorter model or array is not worth the open file that a mapping takes.
LEAST_MAPPED_BYTES = 2**24
T = TypeVar("T")
# A long model's bytes come as a mapped file.
Bytes: TypeAlias = bytes | Array

# The lengths of a zip member's name and extra field, which lie between this and its content.
_LOCAL_HEADER = struct.Struct("<26xHH")
_DAMAGED = "The stored model is damaged. Restore it or train it again."


@dataclass(frozen=True, eq=False)
class Stored:
    """Base of frozen dataclasses whose fields are arrays, plain data, settings or more of these.

    A union of such classes needs a `kind: Literal[...]` field in each to tell them apart.
    """

    __pydantic_config__ = ConfigDict(arbitrary_types_allowed=True)
    # Fields that are flat arrays, of which little is read at a time and nothing by a kernel.
    # Loaded from a mapped file, they stay there.
    left_on_disk: ClassVar[tuple[str, ...]] = ()


class Archive:
    """One `.npz` file, with the structure as JSON in its member `structure`."""

    def __init__(self, value: Stored) -> None:
        self._arrays: dict[str, Array] = {}
        structure = json.dumps({"format": FORMAT_VERSION, "value": value}, default=self._encode)
        self._arrays = {"structure": np.frombuffer(structure.encode(), np.uint8)} | self._arrays
        self.least_size = sum(array.nbytes for array in self._arrays.values())

    def write(self, file: IO[bytes]) -> None:
        with zipfile.ZipFile(file, "w") as archive:
            for name, array in self._arrays.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array(_Releasing(member, array), array, allow_pickle=False)

    def content(self) -> bytes:
        file = io.BytesIO()
        self.write(file)
        return file.getvalue()

    def _encode(self, part: object) -> object:
        if isinstance(part, np.ndarray):
            return self._named(part)
        if isinstance(part, np.generic):
            return part.item()
        if isinstance(part, Stored):
            values = {field.name: getattr(part, field.name) for field in fields(part)}
            long = (name for name in part.left_on_disk if values[name] is not None)
            return values | {name: self._named(values[name]) | {"mapped": True} for name in long}
        if isinstance(part, BaseModel):
            return part.model_dump(mode="json")
        if isinstance(part, scipy.sparse.csr_array):
            return {"$sparse": [part.data, part.indices, part.indptr], "shape": part.shape}
        raise TypeError(f"{type(part).__name__} cannot be stored")

    def _named(self, array: Array) -> dict[str, Any]:
        name = f"array_{len(self._arrays)}"
        self._arrays[name] = readable(array)
        return {"$array": name}


@dataclass(frozen=True)
class _Releasing:
    """NumPy writes an array in pieces, and a mapped one must not stay in memory behind them."""

    member: IO[bytes]
    array: Array

    def write(self, content: bytes) -> None:
        self.member.write(content)
        release(self.array)


def load(kind: type[T], content: Bytes) -> T:
    with _opened(content) as archive:

        def decode(part: dict[str, Any]) -> Array | dict[str, Any]:
            if "$array" in part:
                stays = (
                    _mapped_array(archive, part["$array"], content) if "mapped" in part else None
                )
                return _read_array(archive, part["$array"]) if stays is None else stays
            if "$sparse" in part:
                part = scipy.sparse.csr_array(tuple(part["$sparse"]), shape=part["shape"])
            return part

        structure = json.loads(_read_array(archive, "structure").tobytes(), object_hook=decode)
        if structure["format"] > FORMAT_VERSION:
            raise Damaged(
                "This model was stored by a newer release of fitserve. Upgrade to use it."
            )
        value: T = _adapter(kind).validate_python(structure["value"])  # type: ignore[arg-type]
    return value


def readable(array: Array) -> Array:
    """For one that was left on disk, where it may have come to harm since."""
    if is_cut_short(array):
        raise Damaged(_DAMAGED)
    return array


def intact(content: Bytes) -> bytes:
    """For bytes that are passed on without being loaded."""
    with _opened(content) as archive:
        if archive.testzip():
            raise ValueError("A checksum differs")
    return bytes(content)


@contextmanager
def _opened(content: Bytes) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(BytesFile(np.frombuffer(content, np.uint8))) as archive:
            yield archive
    except (Damaged, MemoryError):
        raise
    except Exception as error:
        # Damaged bytes can fail in any of the ways that zip, NumPy and JSON have.
        raise Damaged(_DAMAGED) from error


def _read_array(archive: zipfile.ZipFile, name: str) -> Array:
    with archive.open(f"{name}.npy") as member:
        array: Array = np.lib.format.read_array(member, allow_pickle=False)
        # A member's checksum is tested at its end, which a damaged shape would stop short of.
        if member.read(1):
            raise ValueError("The array is shorter than its member")
    return array


def _mapped_array(archive: zipfile.ZipFile, name: str, content: Bytes) -> Array | None:
    """The array where it lies, if it is long and flat and its file is mapped."""
    place = archive.getinfo(f"{name}.npy")
    if (
        isinstance(content, bytes)
        or not mapping_of(content)
        or place.file_size < LEAST_MAPPED_BYTES
    ):
        return None
    with archive.open(place) as member:
        np.lib.format.read_magic(member)
        shape, _, kind = np.lib.format.read_array_header_1_0(member)
        if len(shape) != 1:
            return None
        heading = member.tell()
        while member.read(LEAST_MAPPED_BYTES):  # which tests its checksum
            pass
    lengths = _LOCAL_HEADER.unpack_from(content.data, place.header_offset)
    release(content)
    start = place.header_offset + _LOCAL_HEADER.size + sum(lengths)
    return np.frombuffer(content[start + heading : start + place.file_size], kind).reshape(shape)


@cache
def _adapter(kind: type) -> TypeAdapter[Any]:
    return TypeAdapter(kind)
