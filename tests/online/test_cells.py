"""Cells as applications really send them: amounts with units, typos, tags and ids."""

import json

import numpy as np
import pandas as pd
import pytest

from tests.support.live import Live, Stream, records
from tests.support.service import ok

WEIGHTS = np.random.default_rng(0).uniform(1, 100, 1500).round(2)


@pytest.mark.parametrize("form", ["{} kg", "{}m²"])
def test_an_amount_with_a_unit_is_a_number(form):
    model = Stream("linear_regression")
    model.learn([{"size": form.format(size), "y": 3 * size + 5} for size in WEIGHTS.tolist()])
    said = model.predict([{"size": form.format(size)} for size in (10.005, 90.005)])
    assert said["predictions"] == pytest.approx([35, 275], abs=1)


def test_an_early_typo_does_not_cost_a_column_its_numbers():
    rows = [{"size": size, "y": 3 * size + 5} for size in WEIGHTS.tolist()]
    rows[3]["size"] = "12..5"
    whole, cut = Stream("linear_regression"), Stream("linear_regression")
    whole.learn(rows)
    for start, stop in [(0, 2), (2, 5), (5, None)]:
        cut.learn(rows[start:stop])
    asked = [{"size": 10.005}, {"size": 90.005}]
    assert whole.predict(asked)["predictions"] == pytest.approx([35, 275], abs=1)
    assert (
        cut.predict(asked)["predictions"].tolist() == whole.predict(asked)["predictions"].tolist()
    )


def test_a_list_of_words_is_a_category_for_each(api):
    tags = [[], ["sale"], ["red", "sale"], ["red"]] * 200
    rows = [{"tags": each, "y": 10 * ("sale" in each) + ("red" in each)} for each in tags]
    model, from_file = (Live.create(api, "linear_regression") for _ in range(2))
    model.learn(rows)
    content = pd.DataFrame(rows).assign(tags=list(map(json.dumps, tags))).to_csv(index=False)
    ok(api.post(f"{from_file.path}/learn", content=content))
    asked = [{"tags": each} for each in ([], ["sale", "red"], ["sale", "unheard of"])]
    assert model.predict(asked)["predictions"] == pytest.approx([0, 11, 10], abs=0.1)
    assert from_file.predict(asked)["predictions"] == model.predict(asked)["predictions"]


def test_a_column_never_learned_is_named_in_a_prediction():
    model = Stream()
    model.learn([{"price": 1, "y": True}])
    assert model.predict([{"price": 1}])["notes"] == []
    assert '"prise"' in model.predict([{"prise": 1}])["notes"][0]


def test_event_ids_do_not_blind_the_detector():
    readings = pd.DataFrame(np.random.default_rng(0).normal(size=(1000, 3)), columns=list("abc"))
    plain, with_ids = Stream("gaussian_anomaly", None), Stream("gaussian_anomaly", None)
    plain.learn(readings)
    with_ids.learn(readings.assign(id=[f"event-{number}" for number in range(1000)]))
    asked = records(pd.DataFrame({"a": [0, 6], "b": 0, "c": 0, "id": ["event-x", "event-y"]}))
    assert with_ids.predict(asked)["predictions"].tolist() == [False, True]
    assert with_ids.predict(asked)["scores"] == pytest.approx(plain.predict(asked)["scores"])
