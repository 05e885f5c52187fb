"""Peers for serving: hand-written async FastAPI endpoints.

They are written for speed: no data frame, no pipeline object, and encoding done in NumPy.
"""

import numpy as np
from fastapi import FastAPI
from pydantic import BaseModel

from benchmarks.ratings import fit_implicit
from benchmarks.tables import LEVELS


class Rows(BaseModel):
    rows: list[dict]


def classifier(table, path):
    from sklearn.linear_model import LogisticRegression

    app, features = FastAPI(), table.drop(columns="y")
    numbers, categories = (list(features.select_dtypes(kind)) for kind in ("number", "category"))
    mean, deviation = table[numbers].mean().to_numpy(), table[numbers].std().to_numpy()

    def encode(rows):
        X = np.zeros((len(rows), len(numbers) + len(categories) * len(LEVELS)))
        X[:, : len(numbers)] = (
            [[row[name] for name in numbers] for row in rows] - mean
        ) / deviation
        for position, name in enumerate(categories):
            for number, row in enumerate(rows):
                X[number, len(numbers) + position * len(LEVELS) + LEVELS.index(row[name])] = 1
        return X

    model = LogisticRegression().fit(encode(features.to_dict("records")), table.y)

    @app.post(path)
    async def predict(body: Rows) -> dict[str, list]:
        probabilities = model.predict_proba(encode(body.rows))
        predictions = model.classes_[probabilities.argmax(axis=1)]
        return {"predictions": predictions.tolist(), "probabilities": probabilities.tolist()}

    return app


def recommender(data):
    app, (model, seen) = FastAPI(), fit_implicit(data, l2=20, sweeps=2)
    model.num_threads = 1

    @app.get("/recommendations")
    async def recommendations(user: int, count: int) -> dict[str, list]:
        items, scores = model.recommend(user, seen[user], N=count)
        pairs = zip(items.tolist(), scores.tolist(), strict=True)
        return {"items": [{"item": item, "score": score} for item, score in pairs]}

    return app
