"""Made-up ratings with a known structure."""

from dataclasses import replace

import numpy as np
import pandas as pd

from app.ml.data import Data
from app.ml.legend import Features, Target
from tests.support.service import ok

GENRES = ("romance", "action", "horror")


def genre_of(number):
    """Of an item, and the favourite of a user."""
    return GENRES[number % len(GENRES)]


def taste_groups(users=90, items=60, density=0.4, seed=0):
    """Users rate items at random: about 4.5 in their own genre, and about 2 in the others."""
    random = np.random.default_rng(seed)
    user, item = np.nonzero(random.random((users, items)) < density)
    rating = np.where(user % 3 == item % 3, 4.5, 2.0) + random.normal(0, 0.2, len(user))
    return pd.DataFrame({"user": user, "item": item, "rating": rating.round(2)})


def clicks(**options):
    """Users pick only from their own genre."""
    return taste_groups(**options).query("rating > 3.25")[["user", "item"]]


def as_data(table, weights=None):
    """For fits in process, where ids are their own codes."""
    pairs = table[["user", "item"]].to_numpy(np.float64)
    levels = {side: list(range(int(pairs[:, side].max()) + 1)) for side in range(2)}
    target = Target("recommendation", "rating" if "rating" in table else None)
    features = replace(Features.plain(2), levels=levels)
    return Data.from_arrays(pairs, table.get("rating"), target, features, weights)


def listed(api, model, action="recommendations", **query):
    answer = ok(api.get(f"/v1/models/{model['name']}/{action}", params=query))
    return [each["item"] for each in answer["items"]]
