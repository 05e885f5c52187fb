import json

import pytest

from tests.support.live import Live, offers
from tests.support.outside import run_outside
from tests.support.service import ok
from tests.support.tables import houses

COLUMNS, DATA = ["area", "age"], [[1650.5, 10.5], [900.25, 3.5]]
RECORDS = [dict(zip(COLUMNS, row, strict=True)) for row in DATA]
BY_COLUMN = {name: [row[name] for row in RECORDS] for name in COLUMNS}
CSV = "age,area\n10.5,1650.5\n3.5,900.25\n"


def post(body, media_type="application/json"):
    content = body if isinstance(body, str) else json.dumps(body)
    headers = {"Content-Type": media_type}
    return {"method": "POST", "url": "/invocations", "content": content, "headers": headers}


REQUESTS = [
    post({"dataframe_split": {"columns": COLUMNS, "data": DATA}}),
    post({"dataframe_split": {"columns": COLUMNS[::-1], "data": DATA, "index": [7, 9]}}),
    post({"dataframe_records": RECORDS}),
    post({"dataframe_records": [row | {"spare": 1} for row in RECORDS], "other": 1}),
    post({"dataframe_records": RECORDS, "params": {"unknown": 1}}),
    post({"instances": RECORDS}),
    post({"instances": BY_COLUMN}),
    post({"inputs": RECORDS}),
    post({"inputs": BY_COLUMN}),
    post({"inputs": RECORDS[0]}),
    post({"inputs": RECORDS}, "application/json; charset=UTF-8"),
    post(CSV, "text/csv"),
    post(RECORDS),
    post({}),
    post("{"),
    post({"inputs": RECORDS, "instances": RECORDS}),
    post({"dataframe_split": {"columns": COLUMNS}}),
    post({"dataframe_split": {"columns": COLUMNS, "data": [[1.5]]}}),
    post({"dataframe_records": [{"area": 1.5}]}),
    post({"dataframe_records": [{"area": "wide", "age": 1.5}]}),
    post({"inputs": {"area": [1.5, 2.5], "age": [1.5, 2.5, 3.5]}}),
    post(CSV, "text/plain"),
    post({"inputs": RECORDS}, "application/json; charset=latin-1"),
    post({"inputs": RECORDS}, "application/json; format=pandas-split"),
    {"method": "GET", "url": "/ping"},
    {"method": "GET", "url": "/health"},
]


@pytest.fixture(scope="module")
def model(api):
    algorithm = {"name": "linear_regression"}
    return api.train(houses(), target="price", features=COLUMNS, algorithm=algorithm)


def send(api, name, request):
    return api.request(**request | {"url": f"/v1/models/{name}{request['url']}"})


def test_answers_are_those_of_mlflows_own_server(api, model, tmp_path):
    packages = ["mlflow-skinny", "pandas", "scipy", "httpx"]
    given = model["summary"] | {"requests": REQUESTS}
    theirs = run_outside("with_mlflow.py", packages, given, tmp_path)
    assert {status for status, _ in theirs} == {200, 400, 415}
    for request, (status, text) in zip(REQUESTS, theirs, strict=True):
        ours = send(api, model["name"], request)
        assert ours.status_code == status, (request, text, ours.text)
        if request["method"] == "GET":
            assert ours.text == text
        elif status == 200:
            assert ours.json() == {"predictions": pytest.approx(json.loads(text)["predictions"])}
        elif status == 400:
            assert list(ours.json()) == ["error_code", "message"]
            assert ours.json()["error_code"] == json.loads(text)["error_code"], request


@pytest.mark.parametrize(
    "request_",
    [
        post({"inputs": DATA}),
        post({"instances": DATA}),
        post({"dataframe_split": {"data": DATA}}),
        post({"dataframe_split": {"columns": [0, 1], "data": DATA}}),
        post(CSV, "application/csv"),
    ],
)
def test_unnamed_rows_follow_the_features(api, model, request_):
    expected = api.predict(model, DATA)["predictions"]
    assert ok(send(api, model["name"], request_)) == {"predictions": expected}


def test_nan_is_missing_and_live_models_answer(api):
    live = Live.create(api)
    live.learn(offers(100))
    rows = offers(30, seed=1)
    with_nan = post(json.dumps({"dataframe_records": rows}).replace("null", "NaN"))
    assert "NaN" in with_nan["content"]
    assert ok(send(api, live.name, with_nan))["predictions"] == live.predict(rows)["predictions"]


def test_every_error_on_its_paths_has_its_body(api, model):
    path = f"/v1/models/{model['name']}/invocations"
    for response, status, code in [
        (send(api, "absent", REQUESTS[0]), 404, "RESOURCE_DOES_NOT_EXIST"),
        (api.get("/v1/models/absent/ping"), 404, "RESOURCE_DOES_NOT_EXIST"),
        (api.get(path), 405, "BAD_REQUEST"),
        (api.post(path, headers={"Origin": "http://localhost:1"}), 403, "PERMISSION_DENIED"),
    ]:
        assert (response.status_code, response.json()["error_code"]) == (status, code)
    release = ok(api.get("/openapi.json"))["info"]["version"]
    assert api.get(f"/v1/models/{model['name']}/version").text == release
