import pandas as pd
import pytest

from tests.support.ratings import clicks, genre_of, listed, taste_groups
from tests.support.service import ok, refusal

ALGORITHM = {"name": "collaborative_filtering"}
RATINGS = taste_groups()
ACTION_FAN = {"1": 5, "4": 4.5, "7": 5, "0": 2, "2": 1.5, "3": 2}


@pytest.fixture(scope="module")
def model(api):
    return api.train(RATINGS, target="rating", algorithm=ALGORITHM)


def post(api, model, **body):
    return api.post(f"/v1/models/{model['name']}/recommendations", json=body)


def items_of(answer):
    return [each["item"] for each in answer["items"]]


def test_a_list_holds_every_unrated_item_once_best_first(api, model):
    answer = ok(api.get(f"/v1/models/{model['name']}/recommendations?user=5&count=1000"))
    scores = [each["score"] for each in answer["items"]]
    assert sorted(items_of(answer)) == sorted(set(range(60)) - set(RATINGS.item[RATINGS.user == 5]))
    assert scores == sorted(scores, reverse=True)
    assert {genre_of(item) for item in items_of(answer)[:8]} == {genre_of(5)}
    assert answer["cold_start"] is False


def test_a_stranger_is_flagged(api, model):
    answer = ok(post(api, model, user="nobody"))
    assert answer["cold_start"] is True
    assert items_of(answer) == model["summary"]["top_for_a_new_user"] == listed(api, model)


def test_exclude_and_candidates(api, model):
    best = listed(api, model, user=5, count=12)
    assert items_of(ok(post(api, model, user=5, exclude=[best[0], str(best[1]), "x"]))) == best[2:]
    rated = int(RATINGS.item[RATINGS.user == 5].iloc[0])
    answer = ok(post(api, model, user=5, candidates=[best[9], rated, best[3], best[3], "ghost"]))
    assert items_of(answer) == [best[3], best[9]]
    assert "ghost" in answer["notes"][0]
    assert items_of(ok(post(api, model, user=5, candidates=[]))) == []


def test_a_new_users_ratings_count_at_once_and_change_nothing(api, model):
    answer = ok(post(api, model, user="new", ratings=ACTION_FAN))
    as_list = [{"item": int(item), "rating": rating} for item, rating in ACTION_FAN.items()]
    assert {genre_of(item) for item in items_of(answer)} == {"action"}
    assert not {1, 4, 7} & set(items_of(answer))
    assert answer["cold_start"] is False
    assert ok(post(api, model, ratings=as_list)) == answer
    assert ok(post(api, model, user="new"))["cold_start"] is True


def test_ratings_sent_join_and_replace_a_known_users(api, model):
    own = RATINGS.item[RATINGS.user == 0].tolist()
    assert not set(own) & set(items_of(ok(post(api, model, user=0, ratings={"1": 2}, count=60))))
    converted = {str(item): 5 if genre_of(item) == "horror" else 1 for item in own}
    answer = ok(post(api, model, user=0, ratings=converted, count=5))
    assert {genre_of(item) for item in items_of(answer)} == {"horror"}


def test_an_absurd_rating_still_gives_a_list(api, model):
    scores = [each["score"] for each in ok(post(api, model, ratings={"1": 1e300}))["items"]]
    assert len(scores) == 10
    assert None not in scores


def test_events_fold_in_without_a_rating(api):
    model = api.train(clicks(), algorithm=ALGORITHM)
    answer = ok(post(api, model, ratings=[{"item": 2}, {"item": 5}], count=5))
    assert {genre_of(item) for item in items_of(answer)} == {"horror"}
    assert "how many" in refusal(post(api, model, ratings={"2": -1}))


def test_similar_items_share_a_genre(api, model):
    found = listed(api, model, "similar", item=4, count=19)
    assert sorted(found) == [item for item in range(1, 60, 3) if item != 4]


def test_ids_are_canonical_and_come_back_as_uploaded(api, model):
    assert ok(post(api, model, user=7)) == ok(post(api, model, user="7"))
    assert ok(post(api, model, user="007"))["cold_start"] is True
    assert api.predict(model, [[7, 1], ["7", "1"], ["007", 1]])["cold_start"] == [
        False,
        False,
        True,
    ]
    big = 2**62
    renamed = RATINGS.assign(user=RATINGS.user + big, item=RATINGS.item.map("{:03}".format))
    padded = api.train(renamed, target="rating", algorithm=ALGORITHM)
    found = listed(api, padded, user=big + 5, count=5)
    assert all(len(item) == 3 and genre_of(int(item)) == genre_of(5) for item in found)
    assert "no item" in refusal(api.get(f"/v1/models/{padded['name']}/similar?item=7"), 404)


def test_refusals(api, model):
    assert "count" in refusal(api.get(f"/v1/models/{model['name']}/recommendations?count=0"))
    assert "usr" in refusal(api.get(f"/v1/models/{model['name']}/recommendations?usr=1"))
    assert "needs a `rating`" in refusal(post(api, model, ratings=[{"item": 1}]))
    assert "exlude" in refusal(post(api, model, exlude=[1]))
    line = api.train(pd.DataFrame({"x": [1.5, 2.5, 4], "y": [2.1, 4.2, 7.9]}), target="y")
    assert "collaborative_filtering" in refusal(post(api, line, user=1))
