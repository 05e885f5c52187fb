import io
import json
import struct
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.errors import Damaged
from app.tables.combine import table_of
from app.tables.conform import conform
from app.tables.convert import convert
from app.tables.options import ReadOptions
from app.tables.profile import Profile
from app.tables.raw import Origin
from app.tables.read import read_table
from app.tables.rows import to_rows
from app.tables.stored import StoredTable, open_table
from app.tables.table import Column, Schema
from app.tables.writing import with_shared_levels, write_table

ROWS = [
    {
        "n": at / 2,
        "kind": "abc"[at % 3],
        "text": None if at == 7 else f"row number {at} é",
        "dense": [at, 1],
        "sparse": {"indices": list(range(at % 3)), "values": [at + 1] * (at % 3)},
    }
    for at in range(40)
]
NUMBERS = st.sampled_from([0, 1, 2.5, -7, 10**6, 2**53, np.nan])
TABLE = read_table(json.dumps(ROWS).encode(), ReadOptions()).table


def stored_bytes(blocks):
    file = io.BytesIO()
    write_table(sum(block.rows for block in blocks), with_shared_levels(blocks), file)
    return file.getvalue()


def stored(content):
    return StoredTable(lambda start, stop: content[start:stop])


CONTENT = stored_bytes([TABLE.take(rows) for rows in np.split(np.arange(40), [9, 10, 30])])


@given(st.integers(0, 45), st.integers(0, 45), st.sets(st.sampled_from(list(ROWS[0])), min_size=1))
def test_any_rows_of_any_columns_are_read_back(start, count, names):
    part = stored(CONTENT).read(start, start + count, sorted(names))
    assert to_rows(part) == [{name: row[name] for name in names} for row in ROWS[start:][:count]]


@pytest.mark.parametrize(("name", "size"), [("n", 16), ("dense", 32), ("text", 19), ("sparse", 36)])
def test_no_other_bytes_are_read(name, size):
    sizes = []
    table = StoredTable(lambda start, stop: sizes.append(stop - start) or CONTENT[start:stop])
    sizes.clear()
    table.read(*((9, 10) if name == "text" else (12, 14)), [name])
    assert sum(sizes) <= size


def test_opening_maps_the_numbers_and_decodes_no_text(tmp_path):
    (path := tmp_path / "table").write_bytes(CONTENT.replace(b'"row number 20', b"'row number 20"))
    table = open_table(path)
    assert not table.cells.flags.owndata
    assert to_rows(table.select(["n"]), 20, 21) == [{"n": 10}]
    with pytest.raises(Damaged):
        table.texts["text"]


def test_blocks_with_levels_of_their_own_are_merged_by_label():
    def block(levels, codes):
        return table_of([(Column(name="c", type="category", levels=levels), np.array(codes))])

    blocks = [block(["a"], [0.0]), block(["b", "a"], [1, np.nan, 0])]
    rows = to_rows(stored(stored_bytes(blocks)).read(0, 4))
    assert [row["c"] for row in rows] == ["a", "a", None, "b"]
    profile = Profile()
    list(profile.watching(with_shared_levels(blocks)))
    assert profile.columns()[0]["top"] == [{"value": "a", "count": 2}, {"value": "b", "count": 1}]


def test_a_long_profile_is_the_same_to_the_last_bit_in_any_blocks():
    values = np.random.default_rng(0).normal(1e9, 1, 300_000)
    values[::1000] = np.nan
    found = []
    for borders in ([], [1, 131_072, 131_080, 299_999]):
        profile = Profile()
        for part in np.split(values, borders):
            profile.add(table_of([(Column(name="x", type="number"), part)]))
        found += profile.columns()
    assert found[0] == found[1]
    assert found[0]["std"] == pytest.approx(np.nanstd(values, ddof=1), 1e-8)


def test_the_first_format_still_opens(tmp_path):
    sparse = TABLE.vectors["sparse"]
    texts = np.frombuffer(json.dumps(TABLE.texts["text"].tolist()).encode(), np.uint8)
    arrays = [
        TABLE.cells,
        texts,
        TABLE.vectors["dense"],
        sparse.data,
        sparse.indices,
        sparse.indptr,
    ]
    heading = json.dumps(
        {
            "format": 1,
            "rows": 40,
            "schema": TABLE.schema.model_dump(exclude_defaults=True),
            "unseen": {},
            "arrays": [(array.dtype.str, array.shape) for array in arrays],
        }
    ).encode()
    parts = [
        b"FITTABLE" + struct.pack("<Q", len(heading)) + heading,
        *map(np.ndarray.tobytes, arrays),
    ]
    content = b"".join(part + bytes(-len(part) % 64) for part in parts)
    (path := tmp_path / "table").write_bytes(content)
    assert to_rows(open_table(path)) == ROWS
    assert to_rows(stored(content).read(11, 14)) == ROWS[11:14]
    with pytest.raises(Damaged, match="newer release"):
        stored(content.replace(b'"format": 1', b'"format": 3'))


@given(st.lists(st.integers(1, 9), min_size=1), st.integers(1, 40), st.integers(1, 60))
def test_cells_read_back_however_their_blocks_are_gathered(sizes, fewest_rows, slab):
    cells, file = np.arange(5.0 * sum(sizes)).reshape(5, -1), io.BytesIO()
    blocks = [
        table_of([(Column(name=f"x{at}", type="number"), own) for at, own in enumerate(part)])
        for part in np.split(cells, np.cumsum(sizes)[:-1], axis=1)
    ]
    with patch.multiple("app.tables.writing", _FEWEST_ROWS_WRITTEN=fewest_rows, _SLAB_CELLS=slab):
        write_table(sum(sizes), blocks, file)
    np.testing.assert_array_equal(stored(file.getvalue()).mapped().cells, cells)


@given(st.lists(NUMBERS, min_size=1), st.permutations([1, 2.5, "-7", "a", 2**53 + 1]))
def test_stored_numbers_find_the_levels_that_a_file_of_them_would(numbers, levels):
    numbers, unseen = np.array(numbers, float), []
    wanted = Column(name="id", type="category", levels=levels)
    table = conform(
        table_of([(Column(name="id", type="number"), numbers)]), Schema(columns=[wanted])
    )
    np.testing.assert_array_equal(table.values("id"), convert(numbers, wanted, Origin(), unseen))
    assert table.unseen.get("id", []) == unseen
