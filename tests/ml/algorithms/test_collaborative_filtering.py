import numpy as np
import pandas as pd
import pytest

from tests.support.ratings import clicks, genre_of, listed, taste_groups
from tests.support.service import refusal

ALGORITHM = {"name": "collaborative_filtering", "user": "user", "item": "item"}
FILMS = ALGORITHM | {"user": "userId", "item": "movieId"}


@pytest.fixture(scope="module")
def movielens(shared):
    return pd.read_csv(shared / "ratings" / "ml-latest-small-ratings.csv.gz")


@pytest.fixture(scope="module")
def standard_split(api, movielens):
    held = movielens.index % 5 == 4
    train, test = movielens[~held], movielens[held]
    validation = {"method": "dataset", "dataset": api.upload(test)["id"]}
    return api.train(train, target="rating", algorithm=FILMS, validation=validation), train, test


def test_movielens_error_with_defaults(api, standard_split):
    model, _, test = standard_split
    predicted = api.predict(model, test[["userId", "movieId"]])["predictions"]
    error = np.sqrt(np.mean((predicted - test.rating) ** 2))
    assert error <= 0.85
    assert model["metrics"]["test"]["rmse"] == pytest.approx(error)


def test_movielens_lists_beat_the_most_popular(api, standard_split):
    model, train, test = standard_split
    popular = train.movieId.value_counts().index
    seen = train.groupby("userId").movieId.agg(set)
    ours, baseline = [], []
    for user, liked in test[test.rating >= 4].groupby("userId").movieId.agg(set).items():
        ours.append(len(liked & set(listed(api, model, user=user))) / 10)
        baseline.append(len(liked & set(popular[~popular.isin(seen[user])][:10])) / 10)
    assert np.mean(ours) > 1.5 * np.mean(baseline)
    reported = model["metrics"]["test"]
    assert reported["precision_at_10"] == pytest.approx(np.mean(ours))
    assert reported["baseline"]["precision_at_10"] == pytest.approx(np.mean(baseline), abs=0.003)


def test_movielens_lists_are_not_crowded_by_rarely_rated_films(api, standard_split):
    model, train, _ = standard_split
    counts = train.movieId.value_counts()
    lists = [listed(api, model, user=user) for user in (1, 2, 3, 414, "stranger")]
    lists += [listed(api, model, "similar", item=film) for film in (1, 260, 593)]
    assert min(counts[films].min() for films in lists) >= 10
    star_wars, its_sequels = 260, {1196, 1210}
    assert its_sequels <= set(listed(api, model, "similar", item=star_wars, count=3))


def test_movielens_as_events(api, movielens):
    model = api.train(movielens, algorithm=FILMS)
    scores = model["metrics"]["test"]
    assert model["summary"]["feedback"] == "implicit"
    assert scores["precision_at_10"] > 1.5 * scores["baseline"]["precision_at_10"]


def test_events_recommend_within_a_users_genre(api):
    model = api.train(clicks(), algorithm=ALGORITHM)
    assert {genre_of(item) for item in listed(api, model, user=4, count=5)} == {genre_of(4)}
    own, other = api.predict(model, [[4, 1], [4, 2]])["predictions"]
    assert own > other + 0.1


@pytest.mark.parametrize("rank_by", ["interest", "rating"])
def test_one_rave_rating_does_not_reach_the_top(api, rank_by):
    raves = pd.DataFrame({"user": range(30), "item": range(1000, 1030), "rating": 5.0})
    table = pd.concat([taste_groups(), raves])
    model = api.train(table, target="rating", algorithm=ALGORITHM | {"rank_by": rank_by})
    assert {genre_of(item) for item in listed(api, model, user=40, count=5)} == {genre_of(40)}
    assert max(listed(api, model, user=40, count=5)) < 1000
    assert max(listed(api, model, user="stranger")) < 1000
    assert max(listed(api, model, "similar", item=0)) < 1000


def test_unknown_users_and_items_get_flagged_answers_that_still_differ(api):
    table = taste_groups()
    table["rating"] += (table.item == 7) * 2.0 - (table.user == 8) * 2.0
    model = api.train(table, target="rating", algorithm=ALGORITHM)
    rows = [["new", 7], ["new", 1], [8, "new"], [2, "new"], ["new", "new"], [None, None], [1, 1]]
    answer = api.predict(model, rows)
    loved, plain, by_harsh, by_plain, neither, missing, _ = answer["predictions"]
    assert answer["cold_start"] == [True] * 6 + [False]
    assert loved > plain + 1
    assert by_harsh < by_plain - 1
    assert neither == missing == pytest.approx(table.rating.mean())


def test_a_handful_of_ratings_is_enough(api):
    grid = [[5, 5, 0, 0], [5, None, None, 0], [None, 4, 0, None], [0, 0, 5, 4], [0, 0, 5, None]]
    rows = [
        {"user": user, "item": film, "rating": rating}
        for film, ratings in enumerate(grid)
        for user, rating in zip("ABCD", ratings, strict=True)
        if rating is not None
    ]
    model = api.train(rows, target="rating", algorithm=ALGORITHM)
    liked, disliked = api.predict(model, [["B", 1], ["C", 1]])["predictions"]
    assert liked > 3.5
    assert disliked < 1.5


def test_a_changed_rating_replaces_the_earlier_one(api):
    rows = [{"user": "a", "item": "x", "rating": rating} for rating in (1, 1, 4.5)]
    dataset = api.upload(rows)["id"]
    result = api.result(
        "train", dataset=dataset, model="changed-rating", target="rating", algorithm=ALGORITHM
    )
    assert api.predict("changed-rating", [["a", "x"]])["predictions"] == [4.5]
    assert any("last rating counts" in note for note in result["notes"])


def test_gradient_descent_takes_exactly_its_steps(api):
    steps = {"solver": "gradient_descent", "max_iterations": 150, "tolerance": 0}
    algorithm = ALGORITHM | steps | {"learning_rate": 0.01, "factors": 4, "l2": 1}
    model = api.train(taste_groups(), target="rating", algorithm=algorithm)
    costs = api.get(f"/v1/models/{model['name']}/history").json()["cost"]
    assert len(costs) == 150
    assert costs == sorted(costs, reverse=True)
    assert model["metrics"]["test"]["rmse"] < 0.3


def test_a_rate_that_diverges_fails_the_job(api):
    algorithm = ALGORITHM | {"solver": "gradient_descent", "learning_rate": 5}
    dataset = api.upload(taste_groups())["id"]
    job = api.job("train", dataset=dataset, model="wild", target="rating", algorithm=algorithm)
    assert job["error"]["status"] == 422
    assert "smaller learning_rate" in job["error"]["detail"]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"item": "user"}, "two different columns"),
        ({"learning_rate": 0.1}, "gradient_descent"),
        ({"user": "usr"}, 'Did you mean "user"'),
    ],
)
def test_bad_settings_are_refused_at_once(api, change, words):
    request = {"dataset": api.upload(taste_groups())["id"], "model": "bad", "target": "rating"}
    response = api.post("/v1/jobs/train", json=request | {"algorithm": ALGORITHM | change})
    assert words in refusal(response)
