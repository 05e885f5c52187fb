"""A table in one file, in its own layout, so that opening it maps it and decodes no numbers.

The file is a signature, the length of a JSON description, that description, then the arrays.
"""

import mmap
import struct
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import orjson
import scipy

from app.arrays import Array
from app.errors import Damaged
from app.tables.combine import assemble
from app.tables.table import Schema, Table

FORMAT_VERSION = 1
_SIGNATURE = b"FITTABLE"
_PREFIX = struct.Struct("<8sQ")
_ALIGNMENT = 64


def write_table(table: Table, file: BinaryIO) -> None:
    schema = table.schema
    if table.slots != schema.slots:
        contents = (table.content(name) for name in schema.names)
        cells = assemble(schema, table.rows, contents).cells
    else:
        cells = table.cells[: len(schema.slots)]
    arrays: list[Array] = [cells]
    for column in schema.columns:
        if column.type == "text":
            arrays.append(np.frombuffer(orjson.dumps(table.texts[column.name].tolist()), np.uint8))
        elif column.type == "vector":
            vectors = table.vectors[column.name]
            if isinstance(vectors, np.ndarray):
                arrays.append(vectors)
            else:
                arrays += [vectors.data, vectors.indices, vectors.indptr]
    description = orjson.dumps(
        {
            "format": FORMAT_VERSION,
            "rows": table.rows,
            "schema": schema.model_dump(exclude_defaults=True),
            "unseen": table.unseen,
            "arrays": [(array.dtype.str, array.shape) for array in arrays],
        }
    )
    start = _PREFIX.pack(_SIGNATURE, len(description)) + description
    arrays.insert(0, np.frombuffer(start, np.uint8))
    for part in arrays:
        file.write(np.ascontiguousarray(part).reshape(-1).view(np.uint8).data)
        file.write(bytes(-part.nbytes % _ALIGNMENT))


def open_table(path: Path) -> Table:
    try:
        with path.open("rb") as file:
            # A private mapping is writable, so kernels take it like any other array.
            content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
        signature, length = _PREFIX.unpack_from(content)
        description = orjson.loads(content[_PREFIX.size : _PREFIX.size + length])
        if signature != _SIGNATURE or description["format"] > FORMAT_VERSION:
            raise Damaged("This dataset was stored by a newer release of fitserve. Upgrade it.")
        return _table(description, _arrays(content, _PREFIX.size + length, description["arrays"]))
    except (ValueError, TypeError, KeyError, FileNotFoundError, struct.error) as error:
        raise Damaged("The stored dataset is damaged. Restore it or upload it again.") from error


def _arrays(content: mmap.mmap, offset: int, layouts: list[Any]) -> list[Array]:
    arrays = []
    for kind, shape in layouts:
        offset += -offset % _ALIGNMENT
        arrays.append(np.frombuffer(content, kind, np.prod(shape), offset).reshape(shape))
        offset += arrays[-1].nbytes
    return arrays


def _table(description: dict[str, Any], arrays: list[Array]) -> Table:
    schema, rows = Schema.model_validate(description["schema"]), description["rows"]
    parts = iter(arrays)
    table = Table(schema, rows, next(parts), schema.slots, unseen=description["unseen"])
    for column in schema.columns:
        if column.type == "text":
            table.texts[column.name] = np.array(orjson.loads(next(parts).data), object)
        elif column.sparse:
            layout = next(parts), next(parts), next(parts)
            table.vectors[column.name] = scipy.sparse.csr_array(layout, (rows, column.width))
        elif column.type == "vector":
            table.vectors[column.name] = next(parts)
    return table
