"""Live models for tests: over HTTP, and in process for long streams."""

import numpy as np
import pandas as pd

from app.ml.online.blueprint import Blueprint
from app.ml.online.model import LiveModel
from app.ml.online.settings import LiveSettings
from app.ml.online.sheet import Sheet
from app.ml.registry import ALGORITHMS
from tests.support.service import fresh_name, ok


def records(rows):
    if isinstance(rows, pd.DataFrame):
        return rows.astype(object).where(rows.notna(), None).to_dict("records")
    return rows


def offers(count, seed=0):
    """Rows with a number in large units, a category, a text, gaps, and a label that they decide."""
    random = np.random.default_rng(seed)
    price, route = random.normal(5000, 900, count), random.choice(["AMS", "BER", "CDG"], count)
    urgent = random.random(count) < 0.3
    odds = (5000 - price) / 300 + 2 * (route == "AMS") + 2 * urgent - 1
    return records(
        pd.DataFrame(
            {
                "price": price,
                "weight": np.where(random.random(count) < 0.2, np.nan, random.random(count)),
                "route": route,
                "note": np.where(urgent, "needed urgently today", "whenever it suits"),
                "y": random.logistic(size=count) < odds,
            }
        )
    )


class Live:
    """A model of a service, by any reference."""

    def __init__(self, api, reference):
        self.api, self.name, self.path = api, reference, f"/v1/models/{reference}"

    @classmethod
    def create(cls, api, algorithm="logistic_regression", target="y", **settings):
        request = {"name": fresh_name("live"), "algorithm": algorithm, "target": target}
        return cls(api, ok(api.post("/v1/models", json=request | settings))["name"])

    def at(self, tag):
        return Live(self.api, f"{self.name}@{tag}")

    def post(self, action, key=None, **body):
        headers = {"Idempotency-Key": key} if key else {}
        return self.api.post(f"{self.path}/{action}", json=body, headers=headers)

    def get(self, part="", **params):
        return ok(self.api.get(f"{self.path}/{part}".rstrip("/"), params=params))

    def learn(self, rows, key=None):
        return ok(self.post("learn", key, rows=records(rows)))

    def predict(self, rows, **fields):
        return ok(self.post("predict", rows=records(rows), **fields))

    def feedback(self, labels, key=None):
        listed = [{"id": row_id, "value": value} for row_id, value in labels.items()]
        return ok(self.post("feedback", key, labels=listed))


class Stream:
    """The same model without a service."""

    def __init__(self, name="logistic_regression", target="y", params=None, **settings):
        params = ALGORITHMS[name].params(**params or {})
        task = getattr(params, "task", None) or params.tasks[0]
        algorithm = params.model_dump(mode="json")
        self.model = LiveModel(Blueprint(algorithm, task, target, LiveSettings(**settings)))
        self.state = self.model.start({})

    def learn(self, rows):
        learned = self.model.learn(self.state, Sheet.of_objects(records(rows)))
        self.state.apply(learned.delta)
        return learned.report

    def predict(self, rows):
        return self.model.answer(self.state, Sheet.of_objects(records(rows)))

    def summary(self):
        return self.state.read(self.model.summary)

    def status(self):
        return self.state.read(self.model.status)
