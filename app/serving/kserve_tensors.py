"""Tensors of the Open Inference Protocol, as JSON or in Triton's binary extension."""

import base64
import io
import math
import zlib
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal

import numpy as np
import orjson
from pydantic import BaseModel, Field

from app.arrays import Array
from app.errors import InvalidInput, TooLarge
from app.storage.encoding import to_json
from app.tables.json_text import load_json

JSON_LENGTH_HEADER = "inference-header-content-length"

Datatype = Literal[
    "BOOL", "UINT8", "UINT16", "UINT32", "UINT64", "INT8", "INT16", "INT32", "INT64",
    "FP16", "FP32", "FP64", "BYTES",
]  # fmt: skip
_OUTPUT_DATATYPES: dict[str, Datatype] = {"b": "BOOL", "i": "INT64", "f": "FP64", "O": "BYTES"}
_LENGTH_BYTES = 4
_GZIP_OR_DEFLATE = zlib.MAX_WBITS | 32
# MLServer's ways of packing a cell into a string.
_CELL_DECODERS: dict[str, Callable[[str], Any]] = {
    "pd_json": orjson.loads,
    "base64": lambda cell: base64.b64decode(cell).decode(),
}


class TensorParameters(BaseModel):
    content_type: str | None = None
    binary_data_size: int | None = Field(None, ge=0)
    binary_data: bool | None = None
    binary_data_output: bool = False


_NO_PARAMETERS = TensorParameters()


class Parameterised(BaseModel):
    parameters: TensorParameters | None = None

    @property
    def given(self) -> TensorParameters:
        return self.parameters or _NO_PARAMETERS


class InputTensor(Parameterised):
    name: str
    shape: list[Annotated[int, Field(ge=1)]] = Field(max_length=8)
    datatype: Datatype
    data: list[Any] | None = None


class RequestedOutput(Parameterised):
    name: str


class InferenceRequest(Parameterised):
    id: str | None = None
    inputs: list[InputTensor] = Field(min_length=1)
    outputs: list[RequestedOutput] | None = None


def inflated(content: bytes, limit: int) -> bytes:
    try:
        plain = zlib.decompressobj(_GZIP_OR_DEFLATE).decompress(content, limit + 1)
    except zlib.error:
        raise InvalidInput("The body does not unpack. Send it plain, gzip or deflate.") from None
    if len(plain) > limit:
        raise TooLarge(
            f"The body unpacks to over {limit:,} bytes. Send less at once, or raise "
            "FITSERVE_MAX_REQUEST_BYTES."
        )
    return plain


def decode(content: bytes, headers: Mapping[str, str]) -> tuple[InferenceRequest, dict[str, Array]]:
    """The request, and each of its inputs in its own shape."""
    length = headers.get(JSON_LENGTH_HEADER, str(len(content)))
    if not (length.isdecimal() and len(length) < 20 and int(length) <= len(content)):
        raise InvalidInput("Set Inference-Header-Content-Length to the size of the JSON part.")
    inference = InferenceRequest.model_validate(load_json(content[: int(length)]))
    binary = io.BytesIO(content)
    binary.seek(int(length))
    tensors = {}
    for tensor in inference.inputs:
        if tensor.name in tensors:
            raise InvalidInput(f'Two inputs are named "{tensor.name[:60]}". Send each once.')
        size = tensor.given.binary_data_size
        raw = None if size is None else binary.read(min(size, len(content)))
        tensors[tensor.name] = _shaped(tensor, raw)
    if binary.read(1):
        raise InvalidInput("Bytes follow the last input. Check each `binary_data_size`.")
    return inference, tensors


def _shaped(tensor: InputTensor, raw: bytes | None) -> Array:
    name = f'Input "{tensor.name[:60]}"'
    try:
        cells = np.array(tensor.data or [], object) if raw is None else _unpacked(raw, tensor)
        if decoder := _CELL_DECODERS.get(tensor.given.content_type or ""):
            decoded = (None if cell is None else decoder(cell) for cell in cells.flat)
            cells = np.fromiter(decoded, object)
    except (ValueError, TypeError):
        kind = tensor.given.content_type or tensor.datatype
        raise InvalidInput(f"{name} cannot be read as {kind[:60]}. Check its data.") from None
    if cells.size != math.prod(tensor.shape):
        raise InvalidInput(
            f"{name} has {cells.size:,} values, which do not fill the shape {tensor.shape}. "
            "Correct its data or its shape."
        )
    return cells.reshape(tensor.shape or 1)


def _unpacked(raw: bytes, tensor: InputTensor) -> Array:
    if tensor.datatype != "BYTES":
        dtype = np.dtype(tensor.datatype.replace("FP", "float").lower())
        return np.frombuffer(raw, dtype.newbyteorder("<"))
    strings, end = [], 0
    while end < len(raw):
        start = end + _LENGTH_BYTES
        end = start + int.from_bytes(raw[end:start], "little")
        strings.append(raw[start:end].decode())
    if end > len(raw):
        raise ValueError("the last string is cut short")
    return np.array(strings, object)


def datatype_of(values: Array) -> Datatype:
    return _OUTPUT_DATATYPES[values.dtype.kind]


def encode(
    head: dict[str, Any], outputs: list[tuple[str, Array, bool]]
) -> tuple[bytes, dict[str, str]]:
    """The body and headers of an answer. An output is a name, values, and whether to pack them."""
    listed, packed = [], []
    for name, values, binary in outputs:
        shape = [len(values), values.size // len(values)]
        tensor: dict[str, Any] = {"name": name, "datatype": datatype_of(values), "shape": shape}
        if binary:
            packed.append(_packed(values))
            tensor["parameters"] = {"binary_data_size": len(packed[-1])}
        else:
            tensor["parameters"] = {"content_type": "str" if values.dtype == object else "np"}
            tensor["data"] = values.ravel()
        listed.append(tensor)
    document = to_json(head | {"outputs": listed})
    if not packed:
        return document, {"content-type": "application/json"}
    headers = {"content-type": "application/octet-stream", JSON_LENGTH_HEADER: str(len(document))}
    return b"".join([document, *packed]), headers


def _packed(values: Array) -> bytes:
    if values.dtype != object:
        return values.astype(f"<{values.dtype.kind}{1 if values.dtype == bool else 8}").tobytes()
    strings = map(str.encode, values.tolist())
    return b"".join(len(each).to_bytes(_LENGTH_BYTES, "little") + each for each in strings)
