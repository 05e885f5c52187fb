"""The contract of `learn`: versions, whole requests, keys, and every form of body."""

import io
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import orjson
import pandas as pd
import pytest

from tests.support.live import Live, offers
from tests.support.service import fresh_name, ok, refusal

PROBE = offers(20, seed=9)


def chances(model):
    return model.predict(PROBE)["probabilities"]


def test_a_model_learns_from_its_first_row(api):
    model = Live.create(api, {"name": "logistic_regression"}, "accepted")
    row = {"route": "AMS-BER", "price": 9.5}
    assert model.predict([row])["predictions"] == [None]
    answer = model.learn([row | {"accepted": True}])
    assert (answer["version"], answer["learned"], answer["examples_seen"]) == (1, 1, 1)
    assert {"accuracy", "log_loss"} <= answer["metrics"].keys()
    answer = model.predict([row])
    assert (answer["predictions"], answer["classes"]) == ([True], [False, True])
    described = model.get()
    assert described["live"]
    assert (described["features"], described["positive"]) == (["price", "route"], True)


def test_metrics_score_each_example_before_it_is_learned(api):
    model, rows = Live.create(api, classes=[False, True]), offers(40)
    losses, hits = [], []
    for row in rows:
        before = model.predict([row])
        losses.append(-np.log(before["probabilities"][0][row["y"]]))
        hits.append(before["predictions"] == [row["y"]])
        metrics = model.learn([row])["metrics"]
    assert metrics["log_loss"] == pytest.approx(np.mean(losses))
    assert metrics["accuracy"] == pytest.approx(np.mean(hits))


def test_predicting_changes_nothing(api):
    asked, quiet = Live.create(api), Live.create(api)
    for seed in range(3):
        asked.predict([{"price": 1e9, "route": "new", "other": "column"}, *PROBE])
        assert asked.learn(offers(50, seed))["metrics"] == quiet.learn(offers(50, seed))["metrics"]
    assert chances(asked) == chances(quiet)


def _arrow(table):
    file = io.BytesIO()
    table.to_feather(file)
    return file.getvalue()


@pytest.mark.parametrize(
    "encode",
    [
        lambda table: table.to_csv(index=False),
        lambda table: table.to_csv(index=False, sep=";", decimal=","),
        lambda table: b"\n".join(map(orjson.dumps, table.to_dict("records"))),
        _arrow,
    ],
    ids=["csv", "semicolons", "json_lines", "arrow"],
)
def test_every_format_teaches_the_same(api, encode):
    table = pd.DataFrame(offers(300)).assign(zip=["01234", "75001", "N1 7AA"] * 100)
    from_rows, from_file = Live.create(api), Live.create(api)
    from_rows.learn(table)
    # In the second part, every zip code looks like a number.
    for part in (table[:1], table[1:2], table[2:]):
        answer = ok(api.post(f"{from_file.path}/learn", content=encode(part)))
    assert answer["examples_seen"] == 300
    assert from_file.get()["summary"] == from_rows.get()["summary"]
    predicted = ok(api.post(f"{from_file.path}/predict", content=encode(table[:5])))
    assert predicted["probabilities"] == from_rows.predict(table[:5])["probabilities"]


def test_a_totals_row_is_not_learned_and_an_empty_record_is_still_answered(api):
    model = Live.create(api, "linear_regression")
    file = "shop,x,y\na,1,10\nb,2,20\nc,4,40\nTotal,7,70\n"
    answer = ok(api.post(f"{model.path}/learn", content=file))
    assert answer["learned"] == 3
    assert "total" in answer["notes"][0].lower()
    answer = ok(api.post(f"{model.path}/predict", content="shop,x\na,1\n,\nc,4\n"))
    assert len(answer["predictions"]) == 3


def test_rows_may_be_lists_in_the_order_of_the_features(api):
    model = Live.create(api, "linear_regression", features=["b", "a"])
    model.learn([[b, a, 2 * a - b] for a in range(9) for b in range(9)])
    assert model.predict([[1, 7]]) == model.predict([{"a": 7, "b": 1, "spare": 3}])
    assert "no column names" in refusal(Live.create(api).post("learn", rows=[[1, 2]]))


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ({"price": 1.0}, 'Row 2, column "y": there is no label'),
        ({"price": "cheap", "y": True}, 'Row 2, column "price": "cheap" is not a number'),
        ({"price": 1.0, "y": [1]}, 'Row 2, column "y": a label is a single value'),
        ({"price": 1.0, "y": True, "w": -1}, 'Row 2, column "w": a weight is from 0'),
        (7, "Row 2 has no column names"),
    ],
)
def test_a_bad_row_refuses_its_whole_request(api, bad, cause):
    model = Live.create(api, weights="w")
    model.learn(offers(50))
    before = chances(model)
    assert cause in refusal(model.post("learn", rows=[PROBE[0] | {"y": "new class"}, bad]))
    assert (model.get()["examples_seen"], chances(model)) == (50, before)


@pytest.mark.parametrize("algorithm", ["linear_regression", "logistic_regression"])
def test_a_file_is_learned_without_its_rows_that_have_no_target(api, algorithm):
    gappy, clean = Live.create(api, algorithm), Live.create(api, algorithm)

    def learn(model, content):
        return ok(api.post(f"{model.path}/learn", content=content))

    answer = learn(gappy, "x,kind,Y\n1,a,0\n2,b,\n3,a,1\n4,c,NA\n5,b,1\n")
    assert (answer["learned"], answer["notes"]) == (3, ["Skipped 2 rows with no target."])
    answer = learn(gappy, "x,kind,y\n1,a,\n")
    assert (answer["learned"], answer["notes"]) == (0, ["Skipped 1 row with no target."])
    learn(clean, "x,kind,y\n1,a,0\n3,a,1\n5,b,1\n")
    assert gappy.get()["summary"] == clean.get()["summary"]
    assert "no label" in refusal(api.post(f"{gappy.path}/learn", content="x,kind\n1,a\n"))


def test_a_bad_row_late_in_a_large_file_is_named_and_nothing_is_learned(api):
    model = Live.create(api, "linear_regression")
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(9000, 20))).add_prefix("x")
    table["y"] = [None] + [1.0] * 8998 + ["many"]
    assert "9001" in refusal(api.post(f"{model.path}/learn", content=table.to_csv(index=False)))
    assert model.get()["examples_seen"] == 0


def test_a_bad_request_does_not_fail_those_committed_with_it(api):
    model = Live.create(api)

    def send(number):
        return model.post("learn", rows=[{"x": number, "y": number % 2 if number % 5 else None}])

    with ThreadPoolExecutor(16) as pool:
        answers = list(pool.map(send, range(100)))
    assert [each.status_code for each in answers] == [422, 200, 200, 200, 200] * 20
    seen = sorted(each.json()["examples_seen"] for each in answers if each.is_success)
    assert seen == list(range(1, 81))


def test_a_retry_gets_the_first_answer_and_counts_once(api):
    model, rows = Live.create(api), offers(5)
    with ThreadPoolExecutor(8) as pool:
        first, *repeats = pool.map(lambda _: model.learn(rows, key="once"), range(8))
    model.learn(offers(3))
    assert [*repeats, model.learn(rows, key="once")] == [first] * 8
    assert model.get()["examples_seen"] == 8
    assert "different request" in refusal(model.post("learn", "once", rows=rows[:1]))


def test_a_model_made_again_does_not_inherit_keys_or_state(api):
    model = Live.create(api)
    model.learn(offers(5), key="first")
    assert api.delete(model.path).status_code == 204
    refusal(model.post("learn", rows=offers(1)), 404)
    Live.create(api, name=model.name).learn(offers(2))
    assert model.learn(offers(5), key="first")["examples_seen"] == 7


def test_learning_opens_a_live_version_and_the_frozen_one_stays(api):
    model = Live(api, api.train(offers(300), target="y")["name"])
    frozen = chances(model.at(1))
    assert "frozen" in refusal(model.at(1).post("learn", rows=offers(1)), 409)
    refusal(model.post("learn", rows=[{"price": 1}]))
    assert model.get()["version"] == 1
    answer = model.learn(offers(50, seed=1))
    assert (answer["version"], answer["examples_seen"]) == (2, 350)
    assert "opened" in answer["notes"][0]
    assert model.predict(PROBE)["version"] == model.learn(offers(1))["version"] == 2
    assert chances(model.at(1)) == frozen != chances(model)


def test_an_alias_follows_the_live_version(api):
    model = Live(api, api.train(offers(100), target="y")["name"])
    for alias in ("production", "audited"):
        ok(api.put(f"{model.path}/aliases/{alias}", json={"version": 1}))
    assert model.learn(offers(1))["version"] == model.at("production").get()["version"] == 2
    assert model.at("audited").get()["version"] == 1


def test_a_snapshot_never_changes_and_can_be_rolled_back_to(api):
    model, unbroken = Live.create(api), Live.create(api)
    for each in (model, unbroken):
        each.learn(offers(200))
    snapshot, good = ok(model.post("snapshots")), chances(unbroken)
    assert (snapshot["version"], snapshot["live_version"], snapshot["examples_seen"]) == (1, 2, 200)
    model.learn([row | {"y": not row["y"]} for row in offers(300)])
    assert chances(model.at(1)) == good != chances(model)
    refusal(model.at(1).post("learn", rows=offers(1)), 409)
    refusal(model.at(1).post("snapshots"), 409)
    refusal(model.post("rollback", version=2), 409)
    assert ok(model.post("rollback", version=1))["version"] == 3
    assert model.learn(offers(50, 1))["metrics"] == unbroken.learn(offers(50, 1))["metrics"]
    assert chances(model) == chances(unbroken)


def test_a_trained_version_can_be_continued_under_new_settings(api):
    trained = Live(api, api.train(offers(200), target="y")["name"])
    request = {"name": fresh_name(), "start": trained.name, "crosses": [["route", "price"]]}
    model = Live(api, ok(api.post("/v1/models", json=request))["name"])
    np.testing.assert_allclose(chances(model), chances(trained), rtol=1e-9)
    model.learn(offers(50, seed=1))
    assert "route=ams*price" in model.get()["summary"]["coefficients"]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"algorithm": None}, "Name an `algorithm`"),
        ({"algorithm": "random_forest"}, "does not learn online"),
        ({"algorithm": {"name": "svm", "kernel": "gaussian"}}, "linear"),
        ({"target": None}, "needs a `target`"),
        ({"algorithm": "kmeans"}, "takes no `target`"),
        ({"schedule": "constant"}, "learning_rate"),
        ({"cross": []}, "cross"),
    ],
)
def test_unsuitable_models_are_refused(api, fields, cause):
    request = {"name": fresh_name(), "target": "y", "algorithm": "logistic_regression"}
    assert cause in refusal(api.post("/v1/models", json=request | fields))


def test_a_name_is_taken_once_unless_a_new_version_is_asked_for(api):
    request = {"name": fresh_name(), "target": "y"}
    request["algorithm"] = {"name": "linear_regression", "solver": "lbfgs"}
    first = ok(api.post("/v1/models", json=request, headers={"Idempotency-Key": request["name"]}))
    assert "solver" in first["notes"][0]
    repeat = api.post("/v1/models", json=request, headers={"Idempotency-Key": request["name"]})
    assert ok(repeat) == first
    refusal(api.post("/v1/models", json=request), 409)
    assert ok(api.post("/v1/models", json=request | {"new_version": True}))["version"] == 2


def test_the_list_of_algorithms_says_which_learn_online(api):
    online = {each["name"]: each["online"] for each in ok(api.get("/v1/algorithms"))["items"]}
    assert (online["logistic_regression"], online["random_forest"]) == (True, False)
