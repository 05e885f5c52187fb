import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from app.tables.table import NumberedLevels

NUMBERS = st.integers(-20, 20) | st.integers(-(2**52), 2**52) | st.floats(-3, 3)


@given(st.lists(NUMBERS | st.text(max_size=2), unique=True), st.lists(NUMBERS | st.floats()))
def test_a_number_gets_the_code_of_its_level(levels, others):
    numbers = [level for level in levels if not isinstance(level, str)] + others
    expected = [levels.index(number) if number in levels else np.nan for number in numbers]
    np.testing.assert_array_equal(NumberedLevels(levels).codes(np.array(numbers, float)), expected)
