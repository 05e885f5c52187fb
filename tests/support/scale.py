"""Tables and requests for comparing one way of computing with another."""

import numpy as np
import pandas as pd
import pytest

ROWS = 12_000
NUMBERS = ["x0", "x1", "x2", "x3"]


def customers(rows=ROWS, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, 4)) + 4 * random.integers(3, size=(rows, 1)) * [1, 0, -1, 0]
    table = pd.DataFrame(X, columns=NUMBERS).assign(
        region=random.choice(["north", "south", "east"], rows),
        shop=random.integers(40, size=rows),
        day=pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(700, size=rows), "D"),
        note=[" ".join(words) for words in random.choice(["late", "fine", "lost"], (rows, 5))],
        weight=random.integers(3, size=rows),
    )
    score = X @ [0.2, 1, 0.2, -1] + (table.region == "north") + random.logistic(size=rows)
    table.loc[::17, "x1"] = None
    return table.assign(
        day=table.day.astype(str),
        amount=score,
        bought=np.where(score > 0, "yes", "no"),
        grade=np.digitize(score, [-1, 1]) + 1,
        fraud=score > 6,
    )


def ratings(count=ROWS):
    random = np.random.default_rng(0)
    users, items = random.normal(size=(300, 2)), random.normal(size=(200, 2))
    user, item = np.divmod(random.choice(300 * 200, count, replace=False), 200)
    rating = 3 + np.vecdot(users[user], items[item]) + random.normal(0, 0.3, count)
    return pd.DataFrame({"user": user, "item": item, "rating": rating})


def asking(name, target=None, features=(*NUMBERS, "region"), request=(), **settings):
    algorithm = {"name": name, **settings}
    return {"algorithm": algorithm, "target": target, "features": list(features), **dict(request)}


STREAMED = {
    "normal equation": asking("linear_regression", "amount", solver="normal_equation"),
    "linear descent": asking(
        "linear_regression", "amount", solver="gradient_descent", max_iterations=8, intercept=False
    ),
    "lasso": asking("lasso", "amount", request={"validation": {"method": "kfold", "folds": 2}}),
    "logistic": asking("logistic_regression", "bought", request={"weights": "weight"}),
    "logistic descent": asking(
        "logistic_regression", "bought", solver="gradient_descent", max_iterations=8, l2=1
    ),
    "L-BFGS": asking(
        "logistic_regression",
        "bought",
        request={"validation": {"method": "time", "column": "day"}},
        solver="lbfgs",
        max_iterations=8,
        l2=1,
        class_weight="balanced",
    ),
    "Newton": asking(
        "logistic_regression",
        "grade",
        request={"validation": {"method": "holdout", "group": "shop"}},
        solver="newton",
        l2=1,
    ),
    "preparation": asking(
        "linear_regression",
        "amount",
        [*NUMBERS, "region", "day", "note", "ratio"],
        {
            "prepare": {
                "derived": {"ratio": "log(x0)"},
                "polynomial_degree": 2,
                "columns": {"x1": {"impute": "median"}},
                "pca": {"components": 6},
            }
        },
    ),
    "network": asking(
        "neural_network", "bought", solver="lbfgs", hidden_layers=[3], max_iterations=4
    ),
    "naive Bayes": asking("naive_bayes", "grade", [*NUMBERS, "region", "note"]),
    "k-means": asking("kmeans", k=3),
    "PCA": asking("pca", components=2),
    "Gaussian": asking("gaussian_anomaly", "fraud", NUMBERS),
}


def flattened(value, path=""):
    if not isinstance(value, dict | list):
        return {path: value}
    members = value.items() if isinstance(value, dict) else enumerate(value)
    return {
        at: leaf for key, each in members for at, leaf in flattened(each, f"{path}/{key}").items()
    }


def assert_alike(found, expected):
    def to_rounding(value):
        return pytest.approx(value, rel=1e-9, abs=1e-9) if isinstance(value, float) else value

    found, expected = flattened(found), flattened(expected)
    assert found.keys() == expected.keys(), found.keys() ^ expected.keys()
    for path, value in expected.items():
        assert found[path] == to_rounding(value), (path, found[path], value)


def learned(api, model, rows):
    """All that a user sees of a model, apart from where it was trained."""
    answers = api.predict(model, rows) | {"model": None}
    return {"metrics": model["metrics"], "notes": model["notes"], "answers": answers}
