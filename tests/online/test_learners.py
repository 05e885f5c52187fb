"""What holds for every learner, and then what each must be able to learn."""

from contextlib import suppress
from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import multivariate_normal
from sklearn.naive_bayes import GaussianNB

from app.errors import InvalidInput, TooLarge
from app.ml.online.state import Delta, State
from app.storage.encoding import to_json
from tests.support.live import Live, Stream, offers, records
from tests.support.service import frame, ok

CLASSIFIERS = [
    "logistic_regression",
    "svm",
    "perceptron",
    "winnow",
    "naive_bayes",
    "neural_network",
]
LEARNERS = {name: ({"name": name}, "y") for name in CLASSIFIERS} | {
    "linear_regression": ({"name": "linear_regression"}, "price"),
    "network_regression": ({"name": "neural_network", "task": "regression"}, "price"),
    "kmeans": ({"name": "kmeans", "k": 3}, None),
    "diagonal_gaussian": ({"name": "gaussian_anomaly"}, None),
    "full_gaussian": ({"name": "gaussian_anomaly", "covariance": "full"}, None),
}
RECOMMENDERS = {
    "ratings": ({"name": "collaborative_filtering", "user": "route", "item": "note"}, "price"),
    "events": ({"name": "collaborative_filtering", "user": "route", "item": "note"}, None),
}
each_learner = pytest.mark.parametrize("kind", LEARNERS)
with_recommenders = pytest.mark.parametrize("kind", LEARNERS | RECOMMENDERS)
PROBE = offers(30, seed=9)


def stream(kind, **settings):
    params, target = (LEARNERS | RECOMMENDERS)[kind]
    return Stream(params["name"], target, params, **settings)


def numbers(answer):
    for field in ("probabilities", "scores", "predictions"):
        if field in answer:
            return np.asarray(answer[field], float)
    raise AssertionError(answer)


def unruly():
    """New columns, categories and classes arrive along the way, and overflow the vocabulary."""
    rows = offers(90)
    for number, row in enumerate(rows):
        row["code"] = number % 3 if number < 10 else f"c{number % 17}"
        row["y"] = "maybe" if number > 40 and number % 4 == 0 else ["no", "yes"][row["y"]]
        if number > 25:
            row |= {"added": number % 5, "when": f"2025-03-{number % 28 + 1:02}T10:00:00Z"}
    return rows


@with_recommenders
@settings(max_examples=4)
@given(cuts=st.sets(st.integers(1, 89), min_size=1, max_size=12))
def test_cuts_and_restarts_change_nothing(kind, cuts):
    rows, options = unruly(), {"vocabulary": 20, "crosses": [["route", "weight"]]}
    whole, cut = stream(kind, **options), stream(kind, **options)
    expected = whole.learn(rows)
    for start, stop in zip([0, *sorted(cuts)], [*sorted(cuts), None], strict=True):
        report = cut.learn([dict(reversed(row.items())) for row in rows[start:stop]])
        cut.state = State(Delta.decode(cut.state.whole().encode()))
    assert report["metrics"] == pytest.approx(expected["metrics"], rel=1e-12)
    np.testing.assert_allclose(numbers(cut.predict(rows)), numbers(whole.predict(rows)), rtol=1e-12)


@with_recommenders
def test_a_row_of_weight_zero_teaches_nothing(kind):
    plain, padded, rows = stream(kind), stream(kind, weights="w"), offers(60)
    plain.learn(rows)
    padded.learn(rows + [row | {"w": 0, "y": True, "price": 1} for row in rows])
    assert to_json(padded.predict(PROBE)) == to_json(plain.predict(PROBE))


@cache
def recent_cost(kind, extreme_at=None):
    model, rows = stream(kind), offers(1200)
    if extreme_at is not None:
        rows.insert(extreme_at, rows[0] | {"price": 1e300, "weight": -1e300})
    model.learn(rows)
    recent = model.learn(offers(1100, seed=1))["recent"]
    (name,) = recent.keys() & {"log_loss", "rmse", "distortion", "negative_log_density"}
    return recent[name]


@each_learner
@pytest.mark.parametrize("position", [0, 1, 700])
def test_an_extreme_row_does_not_poison_the_model(kind, position):
    assert recent_cost(kind, position) == pytest.approx(recent_cost(kind), rel=0.1)


CELLS = st.one_of(
    st.none(),
    st.booleans(),
    st.floats(),
    st.integers(-(2**63), 2**64 - 1),
    st.text(max_size=8),
    st.sampled_from(["NA", "1,5", "007", "2024-02-30", "0001-01-01", "a b", "[1]", [], {"a": 1}]),
    st.lists(st.floats(allow_nan=False), max_size=2),
)


@with_recommenders
@settings(max_examples=15)
@given(
    st.lists(
        st.dictionaries(st.sampled_from(["price", "route", "note", "y", "z"]), CELLS), max_size=5
    )
)
def test_any_rows_are_learned_or_refused(kind, rows):
    model = stream(kind, crosses=[["z", "route"]])
    for row in rows:
        for action in (model.learn, model.predict):
            with suppress(InvalidInput, TooLarge):
                to_json(action([{"y": True, "price": 1, "route": 1, "note": 1} | row]))
    assert model.state.whole().finite
    to_json([model.summary(), model.status()])


@with_recommenders
def test_a_live_version_starts_where_the_trained_one_stands(api, kind):
    algorithm, target = (LEARNERS | RECOMMENDERS)[kind]
    rows = [row | {"w": 1} for row in offers(300)]
    model = Live(api, api.train(rows, algorithm=algorithm, target=target, weights="w")["name"])
    trained = model.predict(PROBE)
    model.learn([rows[0] | {"w": 0}])
    live = model.predict(PROBE)
    assert (live["version"], live.keys()) == (2, trained.keys())
    np.testing.assert_allclose(numbers(live), numbers(trained), rtol=1e-5, atol=1e-9)
    model.learn([row | {"new": 1.5} for row in offers(100, seed=1)])
    later = model.predict(PROBE)
    assert model.get()["summary"]
    if "probabilities" in later:
        assert np.abs(numbers(later) - numbers(trained)).mean() < 0.15
    elif kind == "kmeans":
        assert np.mean(numbers(later) == numbers(trained)) > 0.8
    elif target:
        assert np.abs(numbers(later) - numbers(trained)).mean() < 400


@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_classes_may_arrive_mid_stream(kind):
    random, model = np.random.default_rng(0), stream(kind)
    centres = np.array([[0, 0], [6000, 0], [0, 6]])
    for classes in (2, 3):
        y = random.integers(classes, size=600)
        X = centres[y] + random.normal(size=(600, 2)) * [1000, 1]
        model.learn(frame(X, np.array(["c", "a", "b"])[y]))
    answer = model.predict(frame(centres))
    assert (answer["classes"], answer["predictions"]) == (["a", "b", "c"], ["c", "a", "b"])
    assert answer["probabilities"].argmax(axis=1).tolist() == [2, 0, 1]


def test_naive_bayes_agrees_with_scikit_learn():
    random = np.random.default_rng(0)
    y = random.integers(3, size=200)
    X, model = random.normal(size=(200, 3)) + y[:, None], stream("naive_bayes")
    X[:2] = [[-2], [4]]  # so that no later value is far out, by the spread seen before it
    model.learn(frame(X, y))
    # Older rows count slightly less.
    fading = np.exp(np.arange(200) / 10_000)
    expected = GaussianNB().fit(X, y, sample_weight=fading).predict_proba(X)
    np.testing.assert_allclose(model.predict(frame(X))["probabilities"], expected, atol=1e-6)


def test_the_network_learns_what_no_line_can():
    X = np.random.default_rng(0).normal(size=(2500, 2))
    assert (
        stream("neural_network").learn(frame(X, X[:, 0] * X[:, 1] > 0))["recent"]["accuracy"] > 0.95
    )
    model = Stream("neural_network", params={"task": "regression"})
    assert model.learn(frame(X, 100 * X[:, 0] * X[:, 1]))["recent"]["r2"] > 0.9


@pytest.mark.parametrize("seed", range(5))
def test_kmeans_finds_every_group_and_follows_one_that_moves(seed):
    random, model = np.random.default_rng(seed), Stream("kmeans", None, {"k": 4})
    units = np.array([1, 1000])
    for last, count in (([10, 10], 1000), ([30, 20], 20_000)):
        centres = np.array([[0, 0], [10, 0], [0, 10], last])
        X = centres[random.integers(4, size=count)] + random.normal(size=(count, 2))
        model.learn(frame(X * units))
        found = model.summary()["centroids"] / units
        assert np.linalg.norm(centres[:, None] - found, axis=2).min(axis=1).max() < 1
        assert len(set(model.predict(frame(centres * units))["predictions"])) == 4


def test_the_detector_gives_the_density_and_flags_its_share():
    random, model = np.random.default_rng(0), stream("full_gaussian")
    X = random.multivariate_normal([50, 0], [[100, 9], [9, 1]], 2500)
    assert 0.004 < model.learn(frame(X))["metrics"]["anomaly_share"] < 0.02
    expected = multivariate_normal(X.mean(axis=0), np.cov(X.T)).logpdf(X[:50])
    np.testing.assert_allclose(model.predict(frame(X[:50]))["scores"], expected, atol=0.1)
    assert model.predict(frame([[65, 1.5], [65, -1.5]]))["predictions"].tolist() == [False, True]


def test_the_detector_does_not_learn_rows_marked_as_anomalies():
    model, X = Stream("gaussian_anomaly"), np.random.default_rng(0).normal(size=(200, 1))
    model.learn(pd.concat([frame(X), frame(X + 6, 1)]))
    assert model.summary()["mean"] == pytest.approx([X.mean()], abs=0.05)


def two_tastes(count, seed=0):
    """Even users like even items, and odd users odd ones."""
    users, items = np.random.default_rng(seed).integers([[60], [30]], size=(2, count))
    return pd.DataFrame(
        {"user": users, "item": items, "rating": np.where((users + items) % 2, 1, 5)}
    )


@pytest.mark.parametrize("start", ["empty", "trained"])
@pytest.mark.parametrize("target", ["rating", None])
@pytest.mark.parametrize("name", ["collaborative_filtering", "content_based"])
def test_a_new_users_ratings_change_their_list_at_once(api, name, target, start):
    algorithm, rows = {"name": name}, two_tastes(1500)
    if name == "content_based":
        items = [{"item": item, "genre": "ab"[item % 2], "year": item % 7} for item in range(30)]
        algorithm["item_features"] = api.upload(items)["id"]
    rows = rows if target else rows[rows.rating == 5].drop(columns="rating")
    if start == "trained":
        model = Live(api, api.train(rows, algorithm=algorithm, target=target)["name"])
    else:
        model = Live.create(api, algorithm, target)
        model.learn(rows)
    for user, liked in (("007", [1, 3, 5]), ("newcomer", [2, 4, 6])):
        assert model.get("recommendations", user=user)["cold_start"]
        given = [(item, 5) for item in liked] + [(item + 7, 1) for item in liked if target]
        model.learn([{"user": user, "item": item, "rating": rating} for item, rating in given])
        answer = model.get("recommendations", user=user, count=5)
        listed = [each["item"] for each in answer["items"]]
        assert not answer["cold_start"]
        assert [item % 2 for item in listed] == [liked[0] % 2] * 5
        assert not set(listed) & {item for item, _ in given}
    pairs = [{"user": "7", "item": "3"}, {"user": 7, "item": 3}, {"user": "0007", "item": 3}]
    answer = model.predict(pairs)
    assert answer["cold_start"] == [False, False, True]
    assert answer["predictions"][0] == answer["predictions"][1]


def test_a_new_item_reaches_those_who_like_its_fans_items(api):
    algorithm = {"name": "collaborative_filtering"}
    model = Live(api, api.train(two_tastes(1500), algorithm=algorithm, target="rating")["name"])
    model.learn(
        [{"user": user, "item": "new", "rating": 1 if user % 2 else 5} for user in range(40)]
    )
    fan, other = model.predict([{"user": user, "item": "new"} for user in (50, 51)])["predictions"]
    assert fan > 4 > 2 > other
    similar = ok(api.get(f"{model.path}/similar", params={"item": "new", "count": 5}))
    assert [each["item"] % 2 for each in similar["items"]] == [0] * 5


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_a_spam_filter_learns_new_words_from_one_sided_reports(api, shared, name):
    lines = (shared / "tables" / "SMSSpamCollection").read_text().splitlines()
    messages = pd.DataFrame([line.split("\t", 1) for line in lines], columns=["y", "text"])
    request = {"algorithm": name, "target": "y", "validation": "none"}
    model, held_out = Live(api, api.train(messages[:1500], **request)["name"]), messages[4500:]

    def accuracy():
        return np.mean(model.predict(held_out)["predictions"] == held_out.y)

    before, fresh = accuracy(), [{"text": "hey are you up for some zorblax quuxcoin later"}]
    assert model.predict(fresh)["predictions"] == ["ham"]
    openings = ["hi", "hey mate", "good morning", "did you see", "look", "are you into"] * 5
    answer = model.learn([{"text": f"{each} zorblax quuxcoin", "y": "spam"} for each in openings])
    assert "one-sided" in " ".join(answer["notes"])
    assert model.predict([{"text": "some zorblax quuxcoin"}])["predictions"] == ["spam"]
    model.learn(messages[1500:4500].query("y == 'spam'"))
    assert accuracy() > before - 0.02
    assert "one-sided" not in " ".join(model.learn(records(messages[1500:1520]))["notes"])
