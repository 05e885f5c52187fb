import numpy as np
import pandas as pd
import pytest

from tests.support.ratings import clicks, genre_of, listed, taste_groups
from tests.support.service import fresh_name, ok, refusal

UNRATED = [60, 61, 62]
WORDS = {
    "romance": "love wedding kiss heart letters summer",
    "action": "chase explosion spy heist fight mission",
    "horror": "ghost cellar curse scream night haunted",
}


def films(count=63):
    return pd.DataFrame({"item": range(count), "genre": [genre_of(n) for n in range(count)]})


def algorithm(api, items, **settings):
    return {"name": "content_based", "item_features": api.upload(items)["name"], **settings}


def request(api, items):
    dataset = api.upload(taste_groups())["id"]
    names = {"dataset": dataset, "model": fresh_name(), "target": "rating"}
    return names | {"algorithm": algorithm(api, items)}


def test_items_that_nobody_rated_are_predicted_and_recommended(api):
    ratings = taste_groups()
    model = api.train(ratings, target="rating", algorithm=algorithm(api, films()))
    assert model["metrics"]["test"]["rmse"] < 0.25
    assert model["summary"]["unrated_items"] == 3
    answer = api.predict(model, [[1, item] for item in [*UNRATED, 999]])
    assert answer["predictions"][:3] == pytest.approx([2, 4.5, 2], abs=0.2)
    assert answer["cold_start"] == [False, False, False, True]
    left = set(range(1, 63, 3)) - set(ratings.item[ratings.user == 1])
    assert set(listed(api, model, user=1, count=len(left))) == left
    assert {genre_of(item) for item in listed(api, model, "similar", item=61)} == {genre_of(61)}


def test_numeric_features_recover_each_users_line(api):
    random = np.random.default_rng(0)
    features, preferences = (
        random.normal(size=(50, 3)) * [1, 100, 0.01],
        random.normal(size=(30, 3)),
    )
    truth = 50 + (preferences / [1, 100, 0.01]) @ features.T
    user, item = np.nonzero(random.random((30, 45)) < 0.7)
    ratings = pd.DataFrame({"user": user, "item": item, "rating": truth[user, item]})
    items = pd.DataFrame(features).add_prefix("x").assign(item=range(50))
    model = api.train(ratings, target="rating", algorithm=algorithm(api, items))
    predicted = api.predict(model, [[user, 47] for user in range(30)])["predictions"]
    assert predicted == pytest.approx(truth[:, 47], abs=0.1)


def test_a_stranger_gets_what_everyone_prefers(api):
    ratings = taste_groups().assign(rating=lambda table: 1.0 + 3 * (table.item % 3 == 2))
    model = api.train(ratings, target="rating", algorithm=algorithm(api, films()))
    predicted = api.predict(model, [["stranger", item] for item in UNRATED])["predictions"]
    assert predicted == pytest.approx([1, 1, 4], abs=0.1)


def test_events_and_descriptions(api):
    random = np.random.default_rng(0)
    plots = [" ".join(random.choice(WORDS[genre].split(), 8)) for genre in films().genre]
    items = pd.DataFrame({"id": range(63), "plot": plots})
    model = api.train(clicks(), algorithm=algorithm(api, items, factors=4))
    assert {genre_of(item) for item in listed(api, model, user=2, count=5)} == {genre_of(2)}
    assert next(item for item in listed(api, model, user=2, count=63) if item in UNRATED) == 62
    scores = model["metrics"]["test"]
    assert scores["recall_at_10"] > 2 * scores["baseline"]["recall_at_10"]


def test_lists_of_genres_are_split(api):
    sides = ["Drama", "War", "Crime", "Musical", "Western", "Noir", "Fantasy"]
    lists = [f"{genre_of(item)}|{sides[item % 7]}" for item in range(60)]
    items = films().assign(genre=lists + [f"Short|{genre_of(item)}" for item in UNRATED])
    model = api.train(taste_groups(), target="rating", algorithm=algorithm(api, items))
    romance, action, horror = api.predict(model, [[1, item] for item in UNRATED])["predictions"]
    assert action > max(romance, horror) + 1


def test_gaps_and_repeats_in_the_features_are_noted(api):
    items = pd.concat([films()[1:], films()[5:6]])
    notes = " ".join(api.result("train", **request(api, items))["notes"])
    assert 'count as average ones: "0"' in notes
    assert "the last row counts" in notes


def test_features_of_other_items_are_refused_at_once(api):
    strangers = films().assign(item=range(1000, 1063))
    response = api.post("/v1/jobs/train", json=request(api, strangers))
    assert "Use the same ids" in refusal(response)


def test_features_that_never_differ_are_refused(api):
    error = api.job("train", **request(api, films().assign(genre="drama")))["error"]
    assert error["status"] == 422
    assert "no column that tells items apart" in error["detail"]


def test_a_model_names_its_item_features_by_id(api):
    asked = request(api, films())
    items = ok(api.get(f"/v1/datasets/{asked['algorithm']['item_features']}"))
    api.result("train", **asked)
    pinned = ok(api.get(f"/v1/models/{asked['model']}"))["training_request"]
    assert pinned["algorithm"]["item_features"] == items["id"]


def test_a_search_cannot_vary_the_item_features(api):
    asked = request(api, films())
    grid = {"algorithm.item_features": [asked["algorithm"]["item_features"], "others"]}
    own, other = api.result("search", grid=grid, **asked)["trials"]
    assert (own["status"], other["status"]) == ("succeeded", "failed")
    assert "cannot vary a dataset" in other["error"]
