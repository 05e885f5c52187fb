import numpy as np
import orjson
import pytest
from sklearn import metrics

from app.ml.online.scoring import Scorer
from app.ml.online.sheet import Sheet
from app.tables.options import ReadOptions
from app.tables.read import read_table
from tests.support.live import Live, Stream, offers
from tests.support.service import frame, ok, refusal
from tests.support.waiting import until


def flipped(rows):
    return [row | {"y": not row["y"]} for row in rows]


def test_metrics_agree_with_scikit_learn():
    model, rows, said = Stream(classes=[True, False]), offers(200), []
    for row in rows:
        said += model.predict([row])["predictions"]
        found = model.learn([row])["metrics"]
    y = [row["y"] for row in rows]
    for name in ("accuracy", "precision", "recall", "f1"):
        assert found[name] == pytest.approx(getattr(metrics, f"{name}_score")(y, said))
    model, said = Stream("linear_regression", "price"), []
    for row in rows:
        said += model.predict([row])["predictions"].tolist()
        found = model.learn([row])["metrics"]
    y = [row["price"] for row in rows]
    assert found["rmse"] == pytest.approx(metrics.root_mean_squared_error(y, said))
    assert found["mae"] == pytest.approx(metrics.mean_absolute_error(y, said))
    assert found["r2"] == pytest.approx(metrics.r2_score(y, said))


def test_history_and_the_recent_window(api):
    model = Live.create(api)
    answers = [model.learn(offers(size, size)) for size in (1000, 900, 100, 1000)]
    total = {
        each["examples_seen"]: each["metrics"]["log_loss"] * each["examples_seen"]
        for each in answers
    }
    history = model.get("history")
    assert history["examples_seen"] == [1000, 2000, 3000]
    assert history["cost"] == pytest.approx(
        np.diff([0, total[1000], total[2000], total[3000]]) / 1000
    )
    recent = model.get("status")["recent"]
    assert recent["log_loss"] == pytest.approx((total[3000] - total[1900]) / 1100)
    listed = f"{model.path}/versions"
    until(lambda: ok(api.get(listed))["items"][0]["examples_seen"] == 3000)


def test_history_keeps_the_latest_thousand_points():
    model = Stream("linear_regression")
    sheet = Sheet(1_200_500, {"y": np.arange(1_200_500.0) % 7})
    model.state.apply(model.model.learn(model.state, sheet).delta)
    history = model.state.read(model.model.history)
    assert history["examples_seen"].tolist() == list(range(201_000, 1_200_001, 1000))
    assert history["cost"] == pytest.approx(2.0, rel=0.05)


def test_a_steady_stream_raises_no_alarm_and_a_change_does():
    model = Stream()
    for seed in range(10):
        model.learn(offers(2000, seed))
        drift = model.status()["drift"]
        assert (drift["error"]["alarms"], drift["inputs"]["features"]) == (0, [])
    assert "changed" in model.learn(flipped(offers(100)))["notes"][0]
    assert 20_000 < model.status()["drift"]["error"]["last_alarm_at"] <= 20_100
    model.learn([row | {"price": row["price"] + 900, "route": "AMS"} for row in offers(400)])
    shifted = {each["name"] for each in model.status()["drift"]["inputs"]["features"]}
    assert shifted == {"price", "route=ams", "route=ber", "route=cdg"}


def test_the_event_stream_follows_learning_drift_and_deletion(api):
    model = Live.create(api)
    model.learn(offers(3000))

    def next_event(lines):
        kind = next(line for line in lines if line.startswith("event: "))
        return kind.removeprefix("event: "), orjson.loads(next(lines).removeprefix("data: "))

    with api.stream("GET", f"{model.path}/events") as response:
        lines = response.iter_lines()
        assert next_event(lines)[1]["examples_seen"] == 3000
        model.learn(flipped(offers(150)))
        kind, status = next_event(lines)
        assert (kind, status["examples_seen"], next_event(lines)[0]) == ("status", 3150, "drift")
        api.delete(model.path)
        assert next_event(lines)[0] == "end"
    refusal(api.get(f"{model.path}/events"), 404)


def test_an_explanation_adds_up_to_the_answer(api):
    X = np.random.default_rng(0).normal(size=(200, 2))
    rows = frame(X, X @ [3, -2]).assign(kind=["a", "b"] * 100)
    for model in (
        Live.create(api, "linear_regression"),
        Live(api, api.train(rows, target="y")["name"]),
    ):
        model.learn(rows.assign(y=rows.y + 5))
        answer = model.predict(rows[:3], explain=True)
        totals = [
            each["base"] + sum(each["contributions"].values()) for each in answer["explanations"]
        ]
        assert totals == pytest.approx(answer["predictions"])
        assert {"x0", "x1", "kind"} <= answer["explanations"][0]["contributions"].keys()


def test_a_job_can_score_a_table_as_predict_does():
    model, rows = Stream(), [row | {"y": "ab"[row["y"]]} for row in offers(300)]
    model.learn(rows)
    table = read_table(orjson.dumps([row | {"spare": 1} for row in rows]), ReadOptions()).table
    scorer, answer = Scorer.of(model.model, model.state, table.schema), model.predict(rows)
    assert sorted(scorer.schema.names) == ["note", "price", "route", "weight"]
    prediction = scorer.predict(table.select(scorer.schema.names))
    assert prediction.probabilities.tolist() == answer["probabilities"].tolist()
    assert [scorer.target.classes[at] for at in prediction.values] == answer["predictions"]
    assert scorer.typical[0] == pytest.approx(np.mean([row["y"] == "a" for row in rows]))
