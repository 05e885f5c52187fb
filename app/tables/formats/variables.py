"""Named matrices, as MATLAB, Octave and NumPy save them, as the columns of one table."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from app.arrays import Array
from app.errors import InvalidInput, did_you_mean, quoted
from app.tables.limits import check_cells
from app.tables.numbers import LARGEST_EXACT_INTEGER
from app.tables.raw import Cells, Coded, Raw
from app.tables.request import Request
from app.tables.vectors import as_csr

Shapes = dict[str, tuple[int, ...]]


def raw_of_variables(shapes: Shapes, load: Callable[[str], Any], request: Request) -> Raw:
    """`load` gives a variable as an array or a sparse matrix; only those chosen are loaded."""
    shapes = {name: shape for name, shape in shapes.items() if 0 not in shape}
    if not shapes:
        raise InvalidInput("The file holds no matrix. Save numbers, one example a row.")
    chosen = _asked_for(shapes, request.options.variables) or _by_default(shapes, request)
    matrices = {name: load(variable) for name, variable in chosen.items()}
    tall = [matrix.shape[0] for matrix in matrices.values() if matrix.shape[:1] > (1,)]
    rows = tall[0] if tall else _rows_of_flat(list(matrices.values()))
    columns = []
    for name, matrix in matrices.items():
        upright = matrix.T if matrix.shape == (1, rows) else matrix
        if (upright.shape or (1,))[0] != rows:
            sizes = ", ".join(f"{each} is {_size(shapes[each])}" for each in chosen.values())
            raise InvalidInput(
                f"The variables differ in their number of rows: {sizes}. "
                "Save one example a row, or pick others with the option `variables`."
            )
        columns.append(cells_of_matrix(name, upright))
    notes = []
    if others := [name for name in shapes if name not in chosen.values()]:
        notes.append(
            f"Read {quoted(chosen.values())} and not {quoted(others)}. "
            f"To read another, add an option such as variables={next(iter(chosen))}:{others[0]}."
        )
    return Raw(list(chosen), columns, rows, notes=notes, detected={"variables": chosen})


def _size(shape: tuple[int, ...]) -> str:
    return "x".join(map(str, shape))


def _rows_of_flat(matrices: list[Any]) -> int:
    """Several row vectors of one length are columns. Anything else is one example."""
    lengths = {matrix.size for matrix in matrices}
    return int(lengths.pop()) if len(matrices) > 1 and len(lengths) == 1 else 1


def _asked_for(shapes: Shapes, variables: str | None) -> dict[str, str]:
    chosen = {}
    for pair in variables.split(",") if variables else []:
        name, _, variable = (part.strip() for part in pair.rpartition(":"))
        if variable not in shapes:
            raise InvalidInput(
                f'There is no variable "{variable}". {did_you_mean(variable, shapes)}'
            )
        chosen[name or variable] = variable
    return chosen


def _by_default(shapes: Shapes, request: Request) -> dict[str, str]:
    """The model's columns, else X and y (or a lone Xtest and ytest), else all of one length."""
    if request.schema and request.schema.by_name.keys() <= shapes.keys():
        return {name: name for name in request.schema.by_name}
    if "X" in shapes:
        return {name: name for name in ("X", "y" if "y" in shapes else "Y") if name in shapes}
    features = [name for name in shapes if name.startswith("X")]
    if len(features) == 1 and (target := f"y{features[0][1:]}") in shapes:
        return {"X": features[0], "y": target}
    lengths = {
        name: shape[shape[0] == 1 and len(shape) == 2] if shape else 1
        for name, shape in shapes.items()
    }
    longest = max(
        Counter(lengths.values()).items(), key=lambda pair: (pair[0] > 1, pair[1], pair[0])
    )[0]
    return {name: name for name, length in lengths.items() if length == longest}


def cells_of_matrix(name: str, matrix: Any) -> Cells:
    """One column: of vectors if the matrix is wider than one."""
    if not isinstance(matrix, np.ndarray):
        if matrix.dtype.kind == "c":
            raise not_real(name)
        return as_csr(matrix) if matrix.shape[1] > 1 else cells_of_matrix(name, matrix.toarray())
    check_cells(matrix.size)
    rows = matrix.reshape(len(matrix) if matrix.ndim else 1, -1 if matrix.size else 0)
    if rows.shape[1] == 1:
        return _scalars(name, rows[:, 0])
    if matrix.dtype.kind not in "biuf" or not matrix.size:
        raise not_real(name)
    return np.array(rows, np.float64, order="C")


def _scalars(name: str, values: Array) -> Cells:
    kind = values.dtype.kind
    if kind == "f" or (kind in "iu" and np.abs(values.astype(float)).max() < LARGEST_EXACT_INTEGER):
        return values.astype(np.float64)
    if kind == "O":  # a MATLAB cell array
        if any(
            not isinstance(cell, np.ndarray) or cell.size > 1 or cell.dtype.kind not in "biufU"
            for cell in values
        ):
            raise not_real(name)
        return Coded.of([cell.item() if cell.size else None for cell in values])
    if kind not in "biuUSM":
        raise not_real(name)
    return Coded.of(
        values.astype({"S": "U", "M": "datetime64[us]"}.get(kind, values.dtype)).tolist()
    )


def not_real(name: str) -> InvalidInput:
    return InvalidInput(
        f'"{name}" is not a matrix of real numbers or a column of text. '
        "Save it as one, or pick others with the option `variables`."
    )
