"""The shapes of JSON rows give one table."""

import math

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from app.tables.combine import stacked
from app.tables.rows import Titled, from_rows
from app.tables.table import Column, Schema

NUMBERS = st.none() | st.floats() | st.integers(-1000, 1000) | st.sampled_from([-200, "2.5"])
CITIES = ["Oslo", "Rome"]


def expected(cell):
    if cell in CITIES:
        return CITIES.index(cell)
    return math.nan if cell in (None, -200, math.inf, -math.inf) else float(cell)


@given(st.data(), st.integers(1, 3), st.booleans())
def test_objects_lists_and_titled_lists_are_read_alike(data, numbers, has_city):
    columns = [Column(name=f"x{at}", type="number", missing=["-200"]) for at in range(numbers)]
    columns += [Column(name="city", type="category", levels=CITIES)] * has_city
    schema = Schema(columns=data.draw(st.permutations(columns)))
    cells = {name: st.sampled_from(CITIES) if name == "city" else NUMBERS for name in schema.names}
    objects = data.draw(st.lists(st.fixed_dictionaries(cells), min_size=1, max_size=4))
    titles = data.draw(st.permutations(schema.names + ["spare"] * data.draw(st.booleans())))
    lists = [[row[name] for name in schema.names] for row in objects]
    titled = Titled(titles, [[row.get(name, 7) for name in titles] for row in objects])

    tables = [from_rows(rows, schema) for rows in (objects, lists, titled, list(titled))]
    tables.append(stacked([from_rows([row], schema) for row in objects]))
    for table in tables:
        np.testing.assert_array_equal(table.cells.T, [list(map(expected, row)) for row in lists])
