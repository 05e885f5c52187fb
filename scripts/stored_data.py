"""Makes this release's stored-data fixture: `python -m scripts.stored_data [NAME]`.

It is a data folder with every kind of dataset and model, and the answers that this release gave
from it. tests/faults/test_stored_data.py asks each later release for the same answers.
"""

import base64
import json
import sqlite3
import sys
import tarfile
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np

from benchmarks.photographs import close_ups
from tests.support import readers
from tests.support.service import Service, ok
from tests.support.stored import FOLDER, answer_to

_CENTURY = 100 * 365 * 86_400
_WORDS = ["bright", "quiet", "garden", "roof", "view", "damp", "cellar", "station"]
_TARGETS = {"regression": "price", "classification": "sold", "recommendation": "rating"}
_SMALL = {
    "neural_network": {"hidden_layers": [4]},
    "random_forest": {"trees": 5},
    "gradient_boosting": {"max_iterations": 5},
    "kmeans": {"k": 3},
    "hierarchical": {"k": 3},
    "collaborative_filtering": {"factors": 2},
    "content_based": {"item_features": "items"},
    "auto": {"seconds": 2},
}
_READER_BLOB = (
    "SELECT blob FROM version_contents JOIN versions ON id = version_id AND model = 'reader'"
)
_NUMBERS = ["area", "age"]
# Models whose stored form differs from their algorithm's default one.
_VARIANTS = {
    "three-classes": {"target": "district"},
    "network-regression": {"algorithm": {"name": "neural_network", "hidden_layers": [4]}},
    "tree-regression": {"algorithm": {"name": "decision_tree"}},
    "gaussian-svm": {"target": "sold", "algorithm": {"name": "svm", "kernel": "gaussian"}},
    "string-svm": {
        "target": "sold",
        "features": ["advert"],
        "algorithm": {"name": "svm", "kernel": "string"},
    },
    "full-covariance": {
        "target": None,
        "features": _NUMBERS,
        "algorithm": {"name": "gaussian_anomaly", "covariance": "full"},
    },
    "expanded": {
        "features": _NUMBERS,
        "prepare": {"polynomial_degree": 2, "derived": {"room": "log(area)"}},
    },
    "transformed": {"prepare": {"transform": "gaussian", "pca": {"components": 3}}},
    "hashed": {"prepare": {"text": {"hash_buckets": 16, "pairs": True}}},
}


def houses(count, seed):
    """A column of every type, and gaps."""
    random = np.random.default_rng(seed)
    for number in range(count):
        area = round(float(random.lognormal(7, 0.6)), 1)
        yield {
            "area": area,
            "age": None if number % 7 == 3 else int(random.integers(80)),
            "district": ["harbour", "hillside", "Østerbro"][number % 3],
            "lift": bool(random.integers(2)),
            "listed": str(np.datetime64("2020-01-01T09:30") + int(random.integers(10**6))),
            "advert": " ".join(random.choice(_WORDS, 9)),
            "plan": random.random(4).round(2).tolist(),
            "tags": {"indices": [number % 5, 5 + number % 11], "values": [1.0, 2.0]},
            "price": round(120 * area + random.normal(50_000, 5000)),
            "sold": "yes" if area + random.normal(0, 200) < 1100 else "no",
        }


RATINGS = [
    {"user": user, "item": item, "rating": 1 + (item % 4 if user % 2 else 2 * (item % 3))}
    for user in range(12)
    for item in range(12)
    if (user * item + user) % 5 < 3
]
ITEMS = [{"item": item, "action": item % 4, "romance": item % 3} for item in range(12)]
HOUSES, NEW_HOUSES = list(houses(60, seed=0)), list(houses(4, seed=1))


def coarsen(path):
    """Keeps 12 of each weight's 32 bits, so that a reader of 2 MB compresses."""
    with np.load(path) as stored:
        arrays = dict(stored)
    for array in arrays.values():
        if array.dtype == np.float32 and array.size > 10_000:
            array.view(np.uint32)[...] &= 0xFFF00000
    with path.open("wb") as file:
        np.savez(file, **arrays)


class Maker:
    def __init__(self, service):
        self.service, self.api = service, service.api
        self.questions = []

    def ask(self, path, body=None, only=None, **more):
        """`only` names the fields that must stay the same, where others are free to change."""
        self.questions.append(({"path": path, "body": body} | more, only))

    def answers(self):
        for question, only in self.questions:
            answer = answer_to(self.api, **question)
            yield question | {"answer": {field: answer[field] for field in only or answer}}

    def ask_of_model(self, name, rows):
        self.ask(f"/v1/models/{name}", only=["version", "live", "aliases", "features", "metrics"])
        self.ask(f"/v1/models/{name}/predict", {"rows": rows})
        if "user" in rows[0]:
            self.ask(f"/v1/models/{name}/recommendations?user=3&count=3")

    def datasets(self):
        for name, rows in {"houses": HOUSES, "ratings": RATINGS, "items": ITEMS}.items():
            self.dataset(self.api.upload(rows, name=name)["name"])

    def dataset(self, name):
        self.ask(f"/v1/datasets/{name}")
        self.ask(f"/v1/datasets/{name}/rows?limit=60", only=["items"])

    def train(self, name, rows=NEW_HOUSES, **request):
        request = {"dataset": "houses", "model": name, "target": "price"} | request
        self.api.result("train", **request)
        self.ask_of_model(name, rows)

    def algorithms(self):
        for entry in ok(self.api.get("/v1/algorithms"))["items"]:
            name, task = entry["name"], entry["tasks"][0]
            request = {"algorithm": {"name": name} | _SMALL.get(name, {})}
            request["target"] = _TARGETS.get(task)
            rated = task == "recommendation"
            rows, asked = (RATINGS, RATINGS[:4]) if rated else (HOUSES, NEW_HOUSES)
            self.train(name, asked, dataset="ratings" if rated else "houses", **request)
            if entry["online"]:
                ok(self.api.post("/v1/models", json=request | {"name": f"live-{name}"}))
                for part in (rows[:30], rows[30:]):
                    self.learn(f"live-{name}", part)
                self.ask_of_model(f"live-{name}", asked)
        for name, request in _VARIANTS.items():
            self.train(name, **request)

    def learn(self, name, rows):
        ok(self.api.post(f"/v1/models/{name}/learn", json={"rows": rows}))

    def large_model(self):
        """Too large for the database, and repetitive enough to compress to little."""
        rows = [{"plan": [n % 5] * 100 + [n % 3] * 100, "price": n % 15} for n in range(1500)]
        self.api.upload(rows, name="large")
        self.train("large", rows[:3], dataset="large", algorithm={"name": "knn"})

    def reader(self):
        font = ok(self.api.post("/v1/files?name=dots", content=readers.FONT))
        self.ask(f"/v1/files/{font['id']}")
        request = {"fonts": ["dots"], "alphabet": "0123456789", "rounds": readers.ROUNDS}
        self.api.result("ocr", model="reader", **request)
        ((blob,),) = self.service.query(_READER_BLOB)
        coarsen(self.service.folder / "blobs" / blob)
        for photograph in close_ups(readers.FONT, readers.number, 2, seed=0):
            image = base64.b64encode(photograph.content).decode()
            self.ask("/v1/models/reader/read?crop=true", only=["text"], image=image)

    def key(self):
        """It opens nothing but this made-up folder."""
        grant = {"name": "shop", "scopes": ["predict"], "models": ["lasso"]}
        key = ok(self.api.post("/v1/keys", json=grant))["key"]
        self.ask("/v1/models/lasso/predict", {"rows": NEW_HOUSES}, key=key)

    def history(self):
        """Versions, an alias, a snapshot, a job's dataset, and rows that await their labels."""
        self.api.result("train", dataset="houses", model="offers", target="sold")
        ok(self.api.put("/v1/models/offers/aliases/production", json={"version": 1}))
        self.learn("offers", HOUSES[:10])
        ok(self.api.post("/v1/models/offers/snapshots"))
        self.learn("offers", HOUSES[10:20])
        waiting = {"rows": NEW_HOUSES[:2], "ids": ["a", "b"], "pending_seconds": _CENTURY}
        ok(self.api.post("/v1/models/offers/predict", json=waiting))
        for tag in (1, 2, "production"):
            self.ask_of_model(f"offers@{tag}", NEW_HOUSES)
        job = self.api.job("predict", model="offers@1", dataset="houses", output="scored")
        self.ask(f"/v1/jobs/{job['id']}")
        self.dataset("scored")
        labels = [{"id": "a", "value": "yes"}, {"id": "z", "value": "no"}]
        self.ask("/v1/models/offers/feedback", {"labels": labels}, ["learned", "unknown"])

    def fill(self):
        self.datasets()
        self.algorithms()
        self.large_model()
        self.reader()
        self.key()
        self.history()


def _anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


def main():
    with tempfile.TemporaryDirectory() as scratch:
        data, kept = Path(scratch, "data"), Path(scratch, "fitserve.db")
        with Service(data, log_level="warning") as service:
            maker = Maker(service)
            maker.fill()
            # The last question changes a model, so the database is copied before it is asked.
            with closing(sqlite3.connect(data / "fitserve.db")) as database:
                database.execute("VACUUM INTO ?", (str(kept),))
                ((revision,),) = database.execute("SELECT version_num FROM alembic_version")
            answers = Path(scratch, "answers.json")
            answers.write_text(json.dumps(list(maker.answers())))
        name = sys.argv[1] if sys.argv[1:] else revision
        # A released fixture is never made again, so an existing one is not overwritten.
        with tarfile.open(FOLDER / f"{name}.tar.xz", "x:xz") as archive:
            for path in (kept, answers, data / "blobs"):
                archive.add(path, path.name, filter=_anonymous)
    print(f"Wrote {name}.tar.xz, with {len(maker.questions)} answers.")


if __name__ == "__main__":
    main()
