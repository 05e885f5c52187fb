"""The examples of docs/online.md: the result rises, falls when taste changes, and recovers."""

import runpy
from pathlib import Path

import numpy as np
import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.parametrize(
    ("file", "function"),
    [("shipping_price.py", "revenue_by_day"), ("product_search.py", "click_rate_by_day")],
)
def test_it_rises_and_recovers(api, file, function):
    example = runpy.run_path(str(EXAMPLES / file))
    before, after = np.split(list(example[function](api)), [example["DAY_OF_CHANGE"]])
    settled, recovered = before[-5:].mean(), after[-5:].mean()
    assert settled > 1.15 * before[0]
    assert recovered > 1.15 * after[:3].mean()
    assert recovered > 0.85 * settled
