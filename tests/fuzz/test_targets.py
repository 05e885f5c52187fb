"""The fuzzing targets still take their first inputs, and each kind of fault found stays mended."""

import struct
import zlib

import numpy as np
import pytest
import scipy

from app.errors import InvalidInput
from app.tables.options import ReadOptions
from app.tables.read import read_raw
from tests.fuzz.targets import targets, upload, written

TARGETS = targets()


@pytest.mark.parametrize("name", TARGETS)
def test_the_first_inputs_are_accepted(name):
    target, seeds = TARGETS[name]
    for seed in seeds:
        target(seed)


def matlab(matrix, old, new, packed):
    content = written(lambda file: scipy.io.savemat(file, {"X": matrix}))
    header, body = content[:128], content[128:]
    old, new = (struct.pack(f"<{len(words)}I", *words) for words in (old, new))
    assert old in body
    body = body.replace(old, new)
    if packed:
        body = struct.pack("<II", 15, len(deflated := zlib.compress(body))) + deflated
    return header + body


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize(
    ("matrix", "old", "new"),
    [
        (np.eye(3), (9, 72), (0x0C09, 72)),
        (np.eye(3), (9, 72), (14, 72)),
        (np.eye(3), (6, 8, 6), (6, 8, 0x806)),
        (np.eye(3), (6, 8, 6), (6, 8, 5)),
        (np.array([[1.0], ["a"]], object), (9, 8), (8, 8)),
        (scipy.sparse.csc_array(np.eye(3)), (12, 0, 1, 2), (12, 0, 1, 2**30)),
    ],
    ids=["unknown type", "array as data", "complex", "not sparse", "in a cell", "far index"],
)
def test_a_matlab_file_that_would_crash_scipy_is_refused(matrix, old, new, packed):
    with pytest.raises(InvalidInput):
        upload(matlab(matrix, old, new, packed))


def test_a_numpy_header_that_does_not_close_is_refused():
    with pytest.raises(InvalidInput, match="damaged"):
        upload(written(lambda file: np.save(file, np.eye(2))).replace(b"}", b"("))


def test_rows_with_no_columns_are_refused():
    with pytest.raises(InvalidInput, match="no columns"):
        read_raw(b"{}", ReadOptions())


@pytest.mark.parametrize("column", ["1e30", "NaN", "1.5", "0"])
def test_an_octave_value_outside_its_sparse_matrix_is_refused(column):
    head = "# name: s\n# type: sparse matrix\n# nnz: 1\n# rows: 2\n# columns: 2\n"
    with pytest.raises(InvalidInput, match="damaged"):
        upload(f"{head}1 {column} 5\n".encode())
