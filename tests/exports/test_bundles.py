"""A bundle goes to a second service, and into plain Python."""

import subprocess
import sys

import pytest

from app import offline
from app.errors import FitserveError, InvalidInput
from app.exports import service
from app.ml.online.registry import LEARNERS
from tests.ml.test_conformance import CASES, ITEMS, request_for, table_for
from tests.support.live import Live, offers, records
from tests.support.ratings import taste_groups
from tests.support.service import Service, fresh_name, ok, refusal
from tests.support.tables import houses


@pytest.fixture(scope="module")
def other(tmp_path_factory):
    with Service(tmp_path_factory.mktemp("other")) as second:
        yield second.api


def exported(api, name):
    response = api.get(f"/v1/models/{name}/export", params={"format": "fitserve"})
    assert response.is_success, response.text
    return response.content


def imported(api, bundle):
    return ok(api.post(f"/v1/models/{fresh_name()}/import", content=bundle))


def unnamed(answer):
    return {key: value for key, value in answer.items() if key not in ("model", "version")}


def assert_travels(api, other, name, rows):
    bundle, answer = exported(api, name), unnamed(api.predict(name, rows))
    copy = imported(other, bundle)
    assert unnamed(other.predict(copy, rows)) == answer
    assert offline.load(bundle).predict(rows) == answer
    here, there = ok(api.get(f"/v1/models/{name}")), ok(other.get(f"/v1/models/{copy['name']}"))
    for field in ("algorithm", "features", "classes", "metrics", "summary", "live"):
        assert there[field] == here[field]
    return copy


@pytest.mark.parametrize(("name", "task"), CASES)
def test_every_algorithm_travels_trained_and_live(api, other, name, task):
    table, request = table_for(task, 120), request_for(name, task, api.upload(ITEMS)["id"])
    if name == "svm":
        request["algorithm"]["kernel"] = "linear"
    model, rows = api.train(table, **request, validation={"method": "none"}), records(table[:30])
    copy = assert_travels(api, other, model["name"], rows)
    assert copy["imported_from"] == f"{model['name']}@1"
    if name in LEARNERS:
        Live(api, model["name"]).learn(rows)
        copy = assert_travels(api, other, model["name"], rows)
        for each in (Live(api, model["name"]), Live(other, copy["name"])):
            each.learn(table[30:60])
        assert unnamed(other.predict(copy, rows)) == unnamed(api.predict(model["name"], rows))


@pytest.mark.parametrize("algorithm", ["svm", "knn", "random_forest", "naive_bayes"])
def test_models_of_sparse_text_travel(api, other, algorithm):
    rows = [
        {"note": f"word{n % 150}x and term{n * 7 % 150}y or item{n % 3}z", "y": n % 3 == 0}
        for n in range(300)
    ]
    request = {"algorithm": {"name": algorithm}, "prepare": {"text": {"hash_buckets": 512}}}
    if algorithm == "svm":
        request["algorithm"]["kernel"] = "gaussian"
    model = api.train(api.upload(rows, types="note:text"), target="y", **request)
    assert_travels(api, other, model["name"], rows[:10])


def test_a_snapshot_stays_frozen_and_an_empty_model_travels(api, other):
    live = Live.create(api)
    assert assert_travels(api, other, live.name, offers(5))["live"]
    live.learn(offers(200))
    ok(live.post("snapshots"))
    assert not assert_travels(api, other, f"{live.name}@1", offers(5))["live"]


@pytest.mark.parametrize("learns", [False, True])
def test_a_recommender_lists_the_same_items_without_a_server(api, learns):
    algorithm = {"name": "collaborative_filtering", "user": "user", "item": "item"}
    name = api.train(taste_groups(), target="rating", algorithm=algorithm)["name"]
    if learns:
        Live(api, name).learn([{"user": 4, "item": 9, "rating": 5}])
    model, served = offline.load(exported(api, name)), Live(api, name)
    assert model.recommend(4, 5) == served.get("recommendations", user=4, count=5)["items"]
    assert model.recommend() == served.get("recommendations")["items"]
    assert model.similar(3) == served.get("similar", item=3)["items"]


def test_plain_python_needs_no_web_framework_or_database(api, tmp_path):
    model = api.train(houses(), target="price", features=["area", "district"])
    (tmp_path / "m.fitserve").write_bytes(exported(api, model["name"]))
    script = (
        "import sys; from app.offline import load\n"
        "print(*load(sys.argv[1]).predict([[1650, 'harbour']])['predictions'])\n"
        "assert not {'fastapi', 'sqlalchemy', 'polars'} & set(sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, tmp_path / "m.fitserve"])
    assert [float(printed)] == api.predict(model, [[1650, "harbour"]])["predictions"]
    with pytest.raises(InvalidInput, match="no recommender"):
        offline.load(tmp_path / "m.fitserve").recommend(1)


def test_an_import_adds_one_version_for_each_key(api):
    name = api.train(houses(), target="price")["name"]
    path, bundle = f"/v1/models/{name}/import", exported(api, name)
    for _ in range(2):
        response = api.post(path, files={"file": bundle}, headers={"Idempotency-Key": name})
        assert (response.status_code, response.json()["version"]) == (201, 2)
    assert ok(api.get(response.headers["location"]))["version"] == 2
    assert "name" in refusal(api.post(f"/v1/models/{name}@3/import", content=bundle))
    assert "format" in refusal(api.get(f"/v1/models/{name}/export?format=pmml"))


def test_without_the_onnx_extra_the_refusal_names_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(FitserveError, match=r"pip install .*\[onnx\]") as refused:
        service.onnx_of(store=None, version=None)
    assert refused.value.status == 501
