import json

import pytest

from tests.support.service import Service, fresh_name, ok, refusal
from tests.support.tables import ENDLESS, houses


@pytest.fixture(scope="module")
def dataset(api):
    return api.upload(houses())


def request_for(dataset, **more):
    return {"dataset": dataset["name"], "model": fresh_name(), "target": "price", **more}


def events(api, job):
    with api.stream("GET", f"/v1/jobs/{job['id']}/events") as stream:
        for line in stream.iter_lines():
            if line.startswith("data:"):
                yield json.loads(line.removeprefix("data:"))


def test_a_running_job_reports_its_cost_and_can_be_cancelled(api, dataset):
    request = request_for(dataset, algorithm=ENDLESS, validation={"method": "none"})
    response = api.post("/v1/jobs/train", json=request)
    job = response.json()
    assert (response.status_code, response.headers["location"]) == (202, f"/v1/jobs/{job['id']}")
    stream = events(api, job)
    first, second = (next(event for event in stream if event["cost"]) for _ in range(2))
    assert second["cost"] < first["cost"]
    assert 0 < first["progress"] < second["progress"] < 1
    assert api.get(f"/v1/jobs/{job['id']}?wait=0.05").status_code == 202
    assert job["id"] in refusal(api.delete(f"/v1/datasets/{dataset['id']}"), 409)

    assert ok(api.post(f"/v1/jobs/{job['id']}/cancel"))["status"] == "cancelled"
    assert list(stream)[-1]["status"] == "cancelled"
    refusal(api.get(f"/v1/models/{request['model']}"), 404)


def test_an_ended_job_keeps_its_result(api, dataset):
    job = api.job("train", **request_for(dataset))
    assert (job["kind"], job["progress"], job["error"]) == ("train", 1, None)
    assert ok(api.post(f"/v1/jobs/{job['id']}/cancel")) == job
    assert list(events(api, job))[-1] == job
    assert ok(api.get("/v1/jobs?status=succeeded&limit=1"))["items"] == [job]


def test_a_repeat_with_its_key_is_the_same_job(api, dataset):
    def submit(request):
        return api.post("/v1/jobs/train?wait=60", json=request, headers={"Idempotency-Key": key})

    key, request = fresh_name(), request_for(dataset)
    assert ok(submit(request)) == ok(submit(request))
    assert ok(api.get(f"/v1/models/{request['model']}"))["version"] == 1
    assert "different request" in refusal(submit(request | {"seed": 1}))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"target": "prise"}, 'Did you mean "price"?'),
        ({"target": None}, '"target"'),
        ({"dataset": "nowhere-to-be-found"}, "No dataset"),
        ({"features": ["aera"]}, 'Did you mean "area"?'),
        ({"features": ["area", "price"]}, "cannot also be a feature"),
        ({"algorithm": {"name": "linear_regresion"}}, 'Did you mean "linear_regression"?'),
        ({"algorithm": {"name": "linear_regression", "solvr": "sgd"}}, 'Did you mean "solver"?'),
        ({"algorithm": {"name": "logistic_regression"}}, "too many to be classes"),
        ({"algorithm": "linear_regression", "target": "district"}, "Use a classifier"),
        ({"algorithm": {"name": "kmeans"}}, 'takes no "target"'),
        ({"target": "district", "positive": "harbor"}, 'Did you mean "harbour"?'),
        ({"validation": {"method": "holdout", "test": 0.001}}, "cannot be split"),
        ({"validation": {"method": "time", "column": "district"}}, "cannot order"),
        ({"weights": "district"}, "must be a column of numbers"),
        ({"model": "../x"}, "starts with a letter"),
        ({"compute": "cluster"}, "no cluster"),
        ({"algorithm": {"name": "lasso", "initial_weights": [1]}}, "must be a list of"),
        (
            {"target": None, "algorithm": {"name": "kmeans", "initial_centroids": [[1]]}},
            "has 1 values",
        ),
        (
            {
                "target": "sold",
                "algorithm": {"name": "logistic_regression", "class_weight": {"ys": 2}},
            },
            'Did you mean "yes"?',
        ),
    ],
)
def test_what_can_be_foreseen_is_refused_at_once(api, dataset, change, message):
    assert message in refusal(api.post("/v1/jobs/train", json=request_for(dataset) | change))


def test_unknown_jobs_are_not_found(api):
    for path in ("/v1/jobs/nothing", "/v1/jobs/nothing/events"):
        assert "No job" in refusal(api.get(path), 404)


def test_limits_on_time_and_queue_and_names_pinned_at_submission(tmp_path):
    with Service(tmp_path, job_seconds=15, job_workers=1, max_queued_jobs=1) as service:
        api = service.api
        dataset = api.upload(houses(50))
        endless = ok(api.post("/v1/jobs/train", json=request_for(dataset, algorithm=ENDLESS)))
        next(event for event in events(api, endless) if event["status"] == "running")
        waiting = ok(api.post("/v1/jobs/train", json=request_for(dataset)))
        overloaded = api.post("/v1/jobs/train", json=request_for(dataset))
        assert "already waiting" in refusal(overloaded, 429)
        assert overloaded.headers["retry-after"]
        api.upload(houses(70), name=dataset["name"])

        error = ok(api.get(f"/v1/jobs/{endless['id']}?wait=60"))["error"]
        assert (error["status"], error["code"]) == (422, "time_limit")
        result = ok(api.get(f"/v1/jobs/{waiting['id']}?wait=60"))["result"]
        assert result["metrics"]["train"]["rows"] == 50


@pytest.mark.parametrize("kind", ["train", "search"])
def test_a_dataset_cannot_test_itself(api, dataset, kind):
    validation = {"method": "dataset", "dataset": dataset["id"]}
    request = request_for(dataset, validation=validation)
    assert "used twice" in refusal(api.post(f"/v1/jobs/{kind}", json=request))


def test_a_table_of_constants_is_refused_at_once(api):
    dataset = api.upload(houses(30)[["price"]].assign(country="NL"))
    assert "constant or empty" in refusal(api.post("/v1/jobs/train", json=request_for(dataset)))


@pytest.mark.parametrize("field", ["dataset", "model", "target", "\\ud83d"])
def test_half_a_surrogate_pair_is_refused(api, dataset, field):
    body = json.dumps(request_for(dataset))[:-1] + f', "{field}": "\\ud83d"}}'
    assert refusal(api.post("/v1/jobs/train", content=body))


def test_stopping_the_service_is_not_held_against_a_job(tmp_path):
    with Service(tmp_path) as service:
        request = request_for(service.api.upload(houses(50)), algorithm=ENDLESS)
        job = ok(service.api.post("/v1/jobs/train", json=request))
        for _ in range(3):
            next(event for event in events(service.api, job) if event["status"] == "running")
            service.process.terminate()
            assert service.process.wait(30) == 0
            service.start()
        assert service.api.get(f"/v1/jobs/{job['id']}").status_code == 202
