"""The linear learners' steps, and what cells come to mean."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from app.errors import InvalidInput, TooLarge
from tests.support.live import Live, Stream, offers
from tests.support.service import frame, ok


def test_defaults_follow_the_electricity_market(api, shared):
    model, file = Live.create(api, target="class"), shared / "tables" / "elec.csv.gz"
    answer = ok(api.post(f"{model.path}/learn", content=file.read_bytes()))
    assert answer["learned"] == 45_312
    assert answer["metrics"]["accuracy"] >= 0.86


def test_on_a_steady_stream_it_nears_the_batch_optimum():
    random = np.random.default_rng(0)
    X = random.normal(size=(22_000, 10))
    y = random.logistic(size=len(X)) < X @ random.normal(size=10)
    best = LogisticRegression().fit(X[:20_000], y[:20_000]).predict_proba(X[20_000:])
    model, raw = Stream(), X * 10.0 ** np.arange(-4, 6) + 1e3
    model.learn(frame(raw[:20_000], y[:20_000]))
    found = model.predict(frame(raw[20_000:]))["probabilities"]
    assert log_loss(y[20_000:], found) < log_loss(y[20_000:], best) + 0.005


def test_coefficients_are_in_the_datas_own_units():
    random, model = np.random.default_rng(0), Stream("linear_regression")
    area, rooms = random.normal(2000, 500, 5000), random.integers(1, 6, 5000)
    model.learn(pd.DataFrame({"area": area, "rooms": rooms, "y": 9e4 + 140 * area - 8e3 * rooms}))
    summary = model.summary()
    assert summary["coefficients"] == pytest.approx({"area": 140, "rooms": -8e3}, rel=0.01)
    assert summary["intercept"] == pytest.approx(9e4, rel=0.01)


def test_the_summary_of_a_continued_model_gives_its_predictions(api):
    rows = [{key: row[key] for key in ("price", "route", "y")} for row in offers(600)]
    model = Live(api, api.train(rows[:300], target="y")["name"])
    model.learn([row | {"y": row["price"] > 5000} for row in rows[300:]])
    summary = model.get()["summary"]
    terms = summary["coefficients"]
    odds = [
        summary["intercept"] + terms["price"] * row["price"] + terms[f"route={row['route']}"]
        for row in rows
    ]
    np.testing.assert_allclose(
        np.array(model.predict(rows)["probabilities"])[:, 1], expit(odds), atol=1e-9
    )


def test_a_long_past_does_not_slow_it_down():
    random, model = np.random.default_rng(0), Stream()
    X = random.normal(size=(101_300, 2))
    model.learn(frame(X[:100_000], X[:100_000, 0] > 0))
    assert model.learn(frame(X[100_000:], X[100_000:, 0] < 0))["recent"]["accuracy"] > 0.9


def test_it_follows_a_change_of_units():
    random, model = np.random.default_rng(0), Stream("linear_regression")
    X = random.normal(size=(8000, 2))
    model.learn(frame(X[:4000], X[:4000] @ [1, 2]))
    report = model.learn(frame(X[4000:] * [1000, 1], X[4000:] @ [1, 2]))
    assert report["recent"]["r2"] > 0.99


@pytest.mark.parametrize("schedule", ["constant", "decaying"])
def test_a_plain_rate_takes_the_textbook_steps(api, schedule):
    algorithm = {"name": "logistic_regression", "solver": "sgd", "learning_rate": 0.1}
    model, rows = (
        Live.create(api, algorithm | {"schedule": schedule}, features=["route"]),
        offers(200),
    )
    model.learn(rows)
    weights, seen = (
        dict.fromkeys(["", "AMS", "BER", "CDG"], 0.0),
        dict.fromkeys(["", "AMS", "BER", "CDG"], 0),
    )
    for row in rows:
        slope = expit(weights[""] + weights[row["route"]]) - row["y"]
        for name in ("", row["route"]):
            seen[name] += 1
            weights[name] -= 0.1 * slope / (np.sqrt(seen[name]) if schedule == "decaying" else 1)
    summary = model.get()["summary"]
    assert summary["intercept"] == pytest.approx(weights.pop(""))
    assert summary["coefficients"] == pytest.approx(
        {f"route={name.lower()}": value for name, value in weights.items()}
    )


@pytest.mark.parametrize(
    ("params", "options"),
    [
        ({}, {"weights": "w"}),
        ({"class_weight": {"true": 4}}, {}),
        ({"class_weight": "balanced"}, {}),
    ],
)
def test_weights_shift_the_odds(params, options):
    rows = [{"y": not number % 5, "w": 1 if number % 5 else 4} for number in range(3000)]
    model = Stream(params=params, learning_rate=0.02, features=[], **options)
    model.learn(rows)
    assert model.predict([{}])["probabilities"][0, 1] == pytest.approx(0.5, abs=0.03)


def test_threshold_and_penalty():
    rows = offers(500)
    plain, eager, tight = (Stream(params=each) for each in ({}, {"threshold": 0.1}, {"l2": 300}))
    for model in (plain, eager, tight):
        model.learn(rows)
    answer = eager.predict(rows)
    assert answer["predictions"] == (answer["probabilities"][:, 1] >= 0.1).tolist()
    slopes = [model.summary()["coefficients"]["price"] for model in (plain, tight)]
    assert slopes[0] * 0.5 < slopes[1] < 0


def test_a_cross_lets_price_act_differently_on_each_route():
    rows = [row | {"y": (row["price"] > 5000) == (row["route"] == "AMS")} for row in offers(2500)]
    assert Stream(crosses=[["route", "price"]]).learn(rows)["recent"]["accuracy"] > 0.95
    assert Stream().learn(rows)["recent"]["accuracy"] < 0.8


def test_hashing_bounds_the_state_and_still_learns():
    model = Stream(vocabulary=100)
    model.learn([{"id": f"u{number}", "y": number % 2} for number in range(2000)])
    size = model.state.size
    late = [
        {"id": f"v{number}", "word": "ab"[number % 2], "y": number % 2} for number in range(2000)
    ]
    assert model.learn(late)["recent"]["accuracy"] > 0.95
    assert len(model.summary()["coefficients"]) == 200
    assert model.state.size < size + 1000
    with pytest.raises(TooLarge, match="columns"):
        model.learn([{"y": 1} | {f"c{number}": 1 for number in range(5000)}])


def test_what_cells_mean():
    model = Stream(types={"shop": "category"})
    row = {
        "shop": 12,
        "zip": "01234",
        "price": "$1,250.50",
        "gap": "NA",
        "when": "2025-03-04T15:00:00Z",
        "review": "Arrived quickly, works very well",
        "size": {"depth": 2},
        "pixels": [0.5, 1],
        "bag": {"indices": [70_000], "values": [2]},
    }
    model.learn([row | {"y": True}])
    assert set(model.summary()["coefficients"]) == {
        *("shop=12", "zip=01234", "price", "size.depth", "pixels[0]", "pixels[1]", "bag[70000]"),
        *("when.hour=15", "when.weekday=2", "when.month=3"),
        *(f"review:{word}" for word in ("arriv", "quickli", "work", "veri", "well")),
    }


def test_ids_too_long_for_a_float_stay_apart():
    model, ids = Stream(), [2**53, 2**53 + 1, 10**400]
    for row_id in ids * 20:
        model.learn([{"id": row_id, "x": 1, "y": row_id % 2}])
    assert model.predict([{"id": row_id} for row_id in ids])["predictions"] == [0, 1, 0]


def test_an_early_word_makes_a_column_categories_and_a_late_one_is_refused():
    model = Stream()
    report = model.learn([{"ticket": ticket, "y": True} for ticket in (113803, "PC17599", 113803)])
    assert "categories" in report["notes"][0]
    assert "ticket=113803" in model.summary()["coefficients"]
    with pytest.raises(InvalidInput, match='Row 21, column "fare"'):
        model.learn([{"fare": fare, "y": True} for fare in [*range(20), "free"]])


@pytest.mark.parametrize("share", [0.005, 0.02])
def test_revenue_from_the_few_who_buy_is_not_clipped_away(share):
    bought = np.random.default_rng(0).random(30_000) < share
    model, said = Stream("linear_regression"), []
    for revenues in np.split(100.0 * bought, 60):
        model.learn([{"page": "home", "y": revenue} for revenue in revenues.tolist()])
        said.append(model.predict([{"page": "home"}])["predictions"][0])
    assert np.mean(said[20:]) == pytest.approx(100 * bought.mean(), rel=0.2)


@pytest.mark.parametrize("effect", [3, 1000])
def test_a_rare_flag_gets_its_true_effect(effect):
    random = np.random.default_rng(0)
    X = np.column_stack([random.random(30_000) < 0.005, random.normal(size=30_000)])
    model = Stream("linear_regression")
    model.learn(frame(X, X @ [effect, 1] + random.normal(0, 0.3, len(X))))
    said = model.predict(frame(np.array([[1.0, 0.0]]), [0]))["predictions"]
    assert said == pytest.approx([effect], rel=0.1)


@pytest.mark.parametrize("wild", [1e3, 1e9])
@pytest.mark.parametrize("column", [0, 1])
def test_a_few_wild_values_are_still_not_believed(wild, column):
    cells = np.random.default_rng(0).normal(size=(3000, 1)) * [1, 2]
    cells[[500, 900, 1300], column] = wild
    model = Stream("linear_regression")
    model.learn(frame(cells[:, :1], cells[:, 1]))
    said = model.predict(frame(np.array([[0.0], [1.0]]), [0, 0]))["predictions"]
    assert said == pytest.approx([0, 2], abs=0.05)
