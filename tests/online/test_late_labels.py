"""`ids`, `feedback`, expiry and `rank`."""

import numpy as np
import pytest

from tests.support.live import Live, offers
from tests.support.service import ok, refusal
from tests.support.waiting import until


@pytest.fixture(scope="module")
def taught(api):
    model = Live.create(api)
    model.learn(offers(500))
    return model


def test_feedback_teaches_what_learn_would_and_each_id_once(api):
    late, prompt, rows = Live.create(api), Live.create(api), offers(30)
    unlabelled = [{name: row[name] for name in row if name != "y"} for row in rows]
    assert late.predict(unlabelled, ids=list(range(30)))["ids"] == list(range(30))
    labels = {str(number): row["y"] for number, row in enumerate(rows)} | {"stranger": True}
    first = late.feedback(labels, key="labels")
    assert (first["learned"], first["unknown"]) == (30, ["stranger"])
    assert late.feedback(labels, key="labels") == first
    assert late.feedback({0: True})["unknown"] == [0]
    prompt.learn(rows)
    assert late.predict(rows)["probabilities"] == prompt.predict(rows)["probabilities"]


def test_an_id_twice_in_one_request_is_learned_once(api):
    model = Live.create(api)
    model.predict(offers(1), ids=["a"])
    answer = ok(model.post("feedback", labels=[{"id": "a", "value": True}] * 2))
    assert (answer["learned"], answer["unknown"]) == (1, ["a"])


def test_a_late_label_is_scored_against_what_was_served(api):
    model = Live.create(api, "linear_regression", weights="w")
    model.learn([{"x": 1, "y": 10}])
    assert model.predict([{"x": 1}], ids=["a"])["predictions"] == [10]
    before = model.learn([{"x": 1, "y": 50}])["metrics"]["mae"]
    assert model.feedback({"a": 13})["metrics"]["mae"] == pytest.approx((2 * before + 3) / 3)


def test_rows_served_by_a_trained_version_teach_the_one_now_serving(api):
    model, rows = Live(api, api.train(offers(200), target="y")["name"]), offers(4, seed=1)
    served = np.array(model.predict(rows, ids=list("abcd"))["probabilities"])
    api.train(offers(100, seed=2), target="y", model=model.name)
    answer = model.feedback(dict.fromkeys("abcd", True))
    assert (answer["version"], answer["examples_seen"]) == (3, 104)
    assert answer["metrics"]["log_loss"] == pytest.approx(-np.log(served[:, 1]).mean())


def test_an_id_is_for_one_row(api):
    model, rows = Live.create(api), offers(3)
    for _ in range(2):
        model.predict(rows[:1], ids=["a"])
    assert "another row" in refusal(model.post("predict", rows=rows[1:], ids=["b", "a"]), 409)
    assert "2 ids for 3 rows" in refusal(model.post("predict", rows=rows, ids=["c", "d"]))
    assert model.get("status")["pending"] == 1


def test_a_bad_label_refuses_its_request_and_the_rows_wait_on(api):
    model = Live.create(api, "linear_regression")
    model.predict([{"x": 1}, {"x": 2}], ids=["a", "b"])
    labels = [{"id": name, "value": value} for name, value in [("z", 1), ("a", 1), ("b", "much")]]
    assert "Label 3" in refusal(model.post("feedback", labels=labels))
    assert model.feedback({"a": 1, "b": 2})["learned"] == 2


def test_rows_expire_and_only_those_shown_teach_the_default_label(api):
    plain = Live.create(api, pending_seconds=0.05)
    plain.predict(offers(2), ids=["a", "b"])
    model = Live.create(api, default_label=False)
    candidates = [{"product": name} for name in "abc"]
    ok(model.post("rank", candidates=candidates, ids=list("abc"), count=2, pending_seconds=0.05))
    model.predict([{"product": "d"}], ids=["still waiting"])
    until(lambda: (model.get("status")["pending"], plain.get("status")["pending"]) == (1, 0))
    assert model.get()["examples_seen"] == 2
    assert model.predict(candidates)["predictions"] == [False] * 3
    answer = plain.feedback({"a": True})
    assert (answer["unknown"], answer["examples_seen"]) == (["a"], 0)


@pytest.mark.parametrize("trained", [False, True])
def test_rank_orders_by_probability_or_by_expected_value(api, taught, trained):
    model = Live(api, api.train(offers(300), target="y")["name"]) if trained else taught
    context, prices = offers(1)[0], np.array([6000, 1000, 4000, 5000])
    candidates = [{"price": price} for price in prices.tolist()]
    chances = np.array(model.predict([context | row for row in candidates])["probabilities"])[:, 1]
    for value, scores in ((None, chances), ("price", chances * prices)):
        ranking = ok(
            model.post("rank", context=context, candidates=candidates, count=3, value=value)
        )
        assert [item["index"] for item in ranking["items"]] == np.argsort(-scores)[:3].tolist()
        assert [item["score"] for item in ranking["items"]] == pytest.approx(sorted(scores)[:0:-1])
    assert 'Did you mean "price"' in refusal(
        model.post("rank", candidates=[context], value="prise")
    )


def test_exploring_gives_some_places_to_chance(taught):
    request = {"candidates": [{"price": 4000 + number} for number in range(400)], "explore": 0.25}
    items = ok(taught.post("rank", seed=1, **request))["items"]
    assert sorted(item["index"] for item in items) == list(range(400))
    assert 70 < sum(item["explored"] for item in items) < 130
    earned = [item["index"] for item in items if not item["explored"]]
    assert earned == sorted(earned)
    assert ok(taught.post("rank", seed=1, **request))["items"] == items
    assert ok(taught.post("rank", "key", **request)) == ok(taught.post("rank", "key", **request))


def test_rank_needs_a_class_to_speak_of(api):
    rows = [{"x": number, "y": "abc"[number // 10]} for number in range(30)] * 5
    model, told = Live.create(api), Live.create(api, positive="a")
    for each in (model, told):
        each.learn(rows)
    candidates = [{"x": 29}, {"x": 0}]
    assert "`positive`" in refusal(model.post("rank", candidates=candidates))
    assert ok(told.post("rank", candidates=candidates))["items"][0]["index"] == 1


def test_rank_names_the_class_that_it_speaks_of(api):
    model = Live.create(api)
    model.learn([{"x": 1, "y": "click"}, {"x": 1, "y": "click"}, {"x": 0, "y": "skip"}])
    assert ok(model.post("rank", candidates=[{"x": 1}]))["positive"] == "skip"


@pytest.mark.parametrize(("action", "field"), [("predict", "rows"), ("rank", "candidates")])
def test_a_retry_that_comes_after_the_label_stores_nothing(api, action, field):
    model, request = Live.create(api), {field: offers(1), "ids": ["a"]}
    first = ok(model.post(action, model.name, **request))
    assert model.feedback({"a": True})["learned"] == 1
    assert ok(model.post(action, model.name, **request)) == first
    assert model.feedback({"a": True})["unknown"] == ["a"]


def test_a_default_label_teaches_the_alias_that_served_its_row(api):
    model = Live(api, api.train(offers(100), target="y")["name"])
    ok(api.put(f"{model.path}/aliases/production", json={"version": 1}))
    request = {"name": model.name, "start": model.name, "default_label": False}
    ok(api.post("/v1/models", json=request))
    ok(api.put(f"{model.path}/aliases/canary", json={"version": 2}))
    canary = model.at("canary")
    canary.predict(offers(1), ids=["a"], pending_seconds=0.05)
    until(lambda: canary.get("status")["pending"] == 0)
    assert (model.get()["version"], canary.get()["examples_seen"]) == (1, 101)
