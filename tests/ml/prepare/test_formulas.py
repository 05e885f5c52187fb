from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.errors import InvalidInput
from app.ml.prepare.formulas import parse

COLUMNS = {"a": np.array([2.0]), "class": np.array([9.0]), "CO(GT) 2": np.array([4.0])}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1 + a * 3 ^ 2", 19),
        ("-a ^ 2", -4),
        ("a ** 3 ** 2", 512),
        ("a ^ -1 * 4", 2),
        ("class - a - 1", 6),
        ("class / a / 3e-1", 15),
        ("sqrt(class) * max(`CO(GT) 2`, (a + 1))", 12),
        ("log(a - 2)", np.nan),
        ("a ^ 9 ^ 9 ^ 9", np.nan),
    ],
)
def test_formulas_follow_the_rules_of_arithmetic(text, expected):
    np.testing.assert_allclose(parse(text).evaluate(COLUMNS.__getitem__), [expected])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("lg(a)", 'Did you mean "log"'),
        ("open('a')", 'No function "open"'),
        ("a +", "its end"),
        ("a[0]", "an operator"),
        ("log(a, 2)", '"\\)" should be'),
        ("1 + 2", "no column"),
        ("(" * 900 + "a" + ")" * 900, "deep"),
    ],
)
def test_bad_formulas_are_refused_with_their_cause(text, cause):
    with pytest.raises(InvalidInput, match=cause):
        parse(text)


@given(st.lists(st.sampled_from([*"a1+-*/^(),`", "log(", " "]), max_size=8).map("".join))
def test_any_text_is_refused_or_gives_a_value_for_each_row(text):
    with suppress(InvalidInput):
        assert parse(text).evaluate(lambda name: np.ones(3)).shape == (3,)
