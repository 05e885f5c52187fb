"""The peer for serving: scikit-learn behind a hand-written async FastAPI endpoint.

It is written for speed: no data frame, no pipeline object, and scaling done in NumPy.
"""

import numpy as np
from fastapi import FastAPI
from pydantic import BaseModel
from sklearn.linear_model import LogisticRegression

from benchmarks.cases.serving import CATEGORIES, LEVELS, NUMBERS, customers

app = FastAPI()
table = customers()
mean, deviation = table[NUMBERS].mean().to_numpy(), table[NUMBERS].std().to_numpy()


def encode(rows: list[dict], categories: list[str]) -> np.ndarray:
    X = np.zeros((len(rows), len(NUMBERS) + len(categories) * len(LEVELS)))
    X[:, : len(NUMBERS)] = (
        np.array([[row[name] for name in NUMBERS] for row in rows]) - mean
    ) / deviation
    for position, name in enumerate(categories):
        for number, row in enumerate(rows):
            X[number, len(NUMBERS) + position * len(LEVELS) + LEVELS.index(row[name])] = 1
    return X


CATEGORIES_OF = {"numbers": [], "mixed": CATEGORIES}
MODELS = {
    name: LogisticRegression().fit(encode(table.to_dict("records"), categories), table.y)
    for name, categories in CATEGORIES_OF.items()
}


class Rows(BaseModel):
    rows: list[dict]


@app.post("/v1/models/{name}/predict")
async def predict(name: str, body: Rows) -> dict[str, list]:
    probabilities = MODELS[name].predict_proba(encode(body.rows, CATEGORIES_OF[name]))
    predictions = MODELS[name].classes_[probabilities.argmax(axis=1)]
    return {"predictions": predictions.tolist(), "probabilities": probabilities.tolist()}
