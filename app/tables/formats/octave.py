"""Octave's text format: a block of "# key: value" lines before each variable's numbers."""

import math
import re
from typing import Any

import numpy as np
import scipy

from app.errors import InvalidInput
from app.tables.formats.variables import raw_of_variables
from app.tables.limits import check_width
from app.tables.raw import Raw
from app.tables.request import Request, Source, bytes_of

_VARIABLE = re.compile(r"^[#%] name: (?!<)(\S+)\s*?\n", re.MULTILINE)
_KEY = re.compile(r"[#%] (\w+): ([^\r\n]*)\r?\n")
_STRING = re.compile(r"^[#%] length: \d+\r?\n(.*)$", re.MULTILINE)
_NUMERIC = re.compile(r"(?:global )?(?:float |bool |sparse |u?int\d+ )*(?:matrix|scalar|bool)")


class _Variable:
    def __init__(self, name: str, block: str) -> None:
        self.name, self.keys, start = name, {}, 0
        while (key := _KEY.match(block, start)) and key[1] != "length":
            self.keys[key[1]], start = key[2].strip(), key.end()
        self.kind, self.text = self.keys.get("type", ""), block[start:]
        if "ndims" in self.keys:
            sizes, _, self.text = self.text.partition("\n")
            self.shape = tuple(map(int, sizes.split()))
        else:
            rows = self.keys.get("rows", self.keys.get("elements", 1))
            self.shape = int(rows), int(self.keys.get("columns", 1))

    def load(self) -> Any:
        if self.kind.endswith("string") or self.kind == "cell":
            strings = np.array(_STRING.findall(self.text), str)
            if len(strings) == math.prod(self.shape):
                return strings
        if not _NUMERIC.fullmatch(self.kind):
            raise InvalidInput(
                f'"{self.name}" is of the type "{self.kind}", not a matrix of real numbers. '
                "Save it as one, or pick others with the option `variables`."
            )
        numbers = np.fromstring(re.sub(r"NA\b", "NaN", self.text), sep=" ")
        if "sparse" in self.kind:
            return self._sparse(numbers)
        if len(numbers) != math.prod(self.shape):
            raise InvalidInput(
                f'"{self.name}" should have {math.prod(self.shape):,} numbers, and has '
                f"{len(numbers):,}. Save the file again."
            )
        return numbers.reshape(self.shape, order="F" if "ndims" in self.keys else "C")

    def _sparse(self, numbers: Any) -> Any:
        check_width(self.shape[1])
        check_width(self.shape[0])
        rows, columns, values = numbers.reshape(int(self.keys["nnz"]), 3).T
        for given, size in zip((rows, columns), self.shape, strict=True):
            if not ((given >= 1) & (given <= size) & (given == np.floor(given))).all():
                raise ValueError("A value lies outside its matrix")
        places = rows.astype(np.int64) - 1, columns.astype(np.int64) - 1
        return scipy.sparse.coo_array((values, places), shape=self.shape)


def read_octave(source: Source, request: Request) -> Raw:
    _, *parts = _VARIABLE.split(bytes_of(source).decode())
    variables = {
        name: _Variable(name, block) for name, block in zip(parts[::2], parts[1::2], strict=True)
    }
    shapes = {name: variable.shape for name, variable in variables.items()}
    return raw_of_variables(shapes, lambda name: variables[name].load(), request)
