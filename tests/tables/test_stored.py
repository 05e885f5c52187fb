import io
from unittest.mock import patch

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from app.tables.combine import table_of
from app.tables.conform import conform
from app.tables.convert import convert
from app.tables.raw import Origin
from app.tables.stored import StoredTable
from app.tables.table import Column, Schema
from app.tables.writing import write_table

NUMBERS = st.sampled_from([0, 1, 2.5, -7, 10**6, 2**53, np.nan])


@given(st.lists(st.integers(1, 9), min_size=1), st.integers(1, 40), st.integers(1, 60))
def test_cells_read_back_however_their_blocks_are_gathered(sizes, fewest_rows, slab):
    cells, file = np.arange(5.0 * sum(sizes)).reshape(5, -1), io.BytesIO()
    blocks = [
        table_of([(Column(name=f"x{at}", type="number"), own) for at, own in enumerate(part)])
        for part in np.split(cells, np.cumsum(sizes)[:-1], axis=1)
    ]
    with patch.multiple("app.tables.writing", _FEWEST_ROWS_WRITTEN=fewest_rows, _SLAB_CELLS=slab):
        write_table(sum(sizes), blocks, file)
    stored = StoredTable(lambda start, stop: file.getvalue()[start:stop])
    np.testing.assert_array_equal(stored.mapped().cells, cells)


@given(st.lists(NUMBERS, min_size=1), st.permutations([1, 2.5, "-7", "a", 2**53 + 1]))
def test_stored_numbers_find_the_levels_that_a_file_of_them_would(numbers, levels):
    numbers, unseen = np.array(numbers, float), []
    wanted = Column(name="id", type="category", levels=levels)
    table = conform(
        table_of([(Column(name="id", type="number"), numbers)]), Schema(columns=[wanted])
    )
    np.testing.assert_array_equal(table.values("id"), convert(numbers, wanted, Origin(), unseen))
    assert table.unseen.get("id", []) == unseen
