"""Fitted values as JSON plus arrays. Loading follows the declared types and runs no code."""

import io
import json
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from functools import cache
from typing import Any, TypeVar

import numpy as np
import scipy
from pydantic import BaseModel, ConfigDict, TypeAdapter

from app.arrays import Array
from app.errors import Damaged

FORMAT_VERSION = 1
T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Stored:
    """Base of frozen dataclasses whose fields are arrays, plain data, settings or more of these.

    A union of such classes needs a `kind: Literal[...]` field in each to tell them apart.
    """

    __pydantic_config__ = ConfigDict(arbitrary_types_allowed=True)


def dump(value: Stored) -> bytes:
    """One `.npz` file, with the structure as JSON in its member `structure`."""
    arrays: dict[str, Any] = {}

    def encode(part: object) -> object:
        if isinstance(part, np.ndarray):
            name = f"array_{len(arrays)}"
            arrays[name] = part
            return {"$array": name}
        if isinstance(part, np.generic):
            return part.item()
        if isinstance(part, Stored):
            return {field.name: getattr(part, field.name) for field in fields(part)}
        if isinstance(part, BaseModel):
            return part.model_dump(mode="json")
        if isinstance(part, scipy.sparse.csr_array):
            return {"$sparse": [part.data, part.indices, part.indptr], "shape": part.shape}
        raise TypeError(f"{type(part).__name__} cannot be stored")

    structure = json.dumps({"format": FORMAT_VERSION, "value": value}, default=encode)
    file = io.BytesIO()
    text = np.frombuffer(structure.encode(), np.uint8)
    np.savez(file, allow_pickle=False, structure=text, **arrays)
    return file.getvalue()


def load(kind: type[T], content: bytes) -> T:
    with _opened(content) as archive:

        def decode(part: dict[str, Any]) -> Array | dict[str, Any]:
            if "$array" in part:
                return _read_array(archive, part["$array"])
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


def intact(content: bytes) -> bytes:
    """For bytes that are passed on without being loaded."""
    with _opened(content) as archive:
        if archive.testzip():
            raise ValueError("A checksum differs")
    return content


@contextmanager
def _opened(content: bytes) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            yield archive
    except (Damaged, MemoryError):
        raise
    except Exception as error:
        # Damaged bytes can fail in any of the ways that zip, NumPy and JSON have.
        raise Damaged("The stored model is damaged. Restore it or train it again.") from error


def _read_array(archive: zipfile.ZipFile, name: str) -> Array:
    with archive.open(f"{name}.npy") as member:
        array: Array = np.lib.format.read_array(member, allow_pickle=False)
        # A member's checksum is tested at its end, which a damaged shape would stop short of.
        if member.read(1):
            raise ValueError("The array is shorter than its member")
    return array


@cache
def _adapter(kind: type) -> TypeAdapter[Any]:
    return TypeAdapter(kind)
