"""Schemathesis over every operation: no 5xx, and no answer outside the schema.

A long run: `FUZZ_EXAMPLES=200 FUZZ_SEED=1 uv run pytest -n0 tests/web/test_schemathesis.py`.
"""

import os
from random import Random

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi import checks

from app.main import build_api
from app.settings import Settings
from app.web.examples import DATASETS, HOUSE, HOUSES
from tests.support.service import Service, ok

EXAMPLES, SEED = int(os.environ.get("FUZZ_EXAMPLES", 4)), int(os.environ.get("FUZZ_SEED", 0))
CHECKS = [
    not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_headers_conformance,
    checks.response_schema_conformance,
]
SCHEMA = schemathesis.openapi.from_dict(build_api(Settings()).openapi())
# Deletions come last, so that the rest find something.
OPERATIONS = sorted(
    (each.ok() for each in SCHEMA.get_all_operations()), key=lambda each: each.method == "delete"
)
MODELS = {
    "price": {"dataset": "houses", "target": "price"},
    "quick": {"dataset": "houses", "target": "sold_quickly"},
    "axes": {"dataset": "houses", "algorithm": {"name": "pca"}},
    "films": {
        "dataset": "ratings",
        "target": "rating",
        "algorithm": {"name": "collaborative_filtering", "user": "user", "item": "item"},
    },
}
REAL_SHARE = 0.8


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with Service(tmp_path_factory.mktemp("fuzzed"), job_workers=1, log_level="error") as service:
        yield service


@pytest.fixture(scope="module")
def real(service):
    """By parameter or field, values that exist. Random ones would meet little but 404."""
    api = service.api
    for name, rows in DATASETS.items():
        api.upload(rows, name=name)
    jobs = [api.job("train", model=name, **request) for name, request in MODELS.items()]
    ok(
        api.post(
            "/v1/models", json={"name": "live", "target": "price", "algorithm": "linear_regression"}
        )
    )
    ok(api.post("/v1/models/live/learn", json={"rows": HOUSES}))
    return {
        "model": [*MODELS, "live"],
        "dataset": ["houses", "houses", "ratings"],
        "target": list(HOUSES[0]),
        "job_id": [job["id"] for job in jobs],
        "file": [ok(api.post("/v1/files", content=b"words"))["id"]],
        "plot": ["histogram", "scatter", "residuals", "roc", "variance", "cost"],
        "version": [1],
        "user": ["1"],
        "item": ["1"],
    }


def ground(case, real, random):
    """Point most of a generated request at what exists."""
    path, body = case.operation.path, case.body if isinstance(case.body, dict) else {}
    names = real | {"name": real["plot" if "/plots/" in path else "model"]}
    # A model's stream never ends, and a job must not replace the models that the rest use.
    if path.endswith("{model}/events"):
        return
    if path.endswith(("/train", "/search")):
        names["model"] = ["trained"]
    for part in (case.path_parameters, case.query, body):
        for key in sorted(names.keys() & (part or {}).keys()):
            if random.random() < REAL_SHARE:
                part[key] = random.choice(names[key])
    if isinstance(body.get("rows"), list) and random.random() < REAL_SHARE:
        body["rows"] = [house_with(row, random) for row in body["rows"]]
    if case.method == "POST" and case.query:
        case.query.pop("wait", None)


def house_with(row, random):
    values = (
        list(row.values()) if isinstance(row, dict) else row if isinstance(row, list) else [row]
    )
    house = HOUSE | {"price": 300_000, "user": 1, "item": 2, "rating": 3}
    return house | {random.choice(list(house)): value for value in values[:2]}


@pytest.mark.parametrize(
    "operation", OPERATIONS, ids=lambda each: each.definition.raw["operationId"]
)
def test_no_request_fails_the_service_or_its_schema(service, real, operation):
    modes = [operation.as_strategy(generation_mode=mode) for mode in schemathesis.GenerationMode]
    random = Random(SEED)

    @seed(SEED)
    @settings(
        max_examples=EXAMPLES,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
        derandomize=False,
    )
    @given(st.one_of(modes))
    def answers_as_documented(case):
        ground(case, real, random)
        response = case.call(base_url=service.url, timeout=300)
        case.validate_response(response, checks=CHECKS)
        if response.status_code == 202 and "location" in response.headers:
            assert_ends_well(service.api, response.headers["location"][0])

    answers_as_documented()


def assert_ends_well(api, path):
    """A job's failure is an answer too. Only a long run has the time to see many."""
    api.get(path, params={"wait": min(EXAMPLES / 100, 2)})
    job = ok(api.post(f"{path}/cancel"))
    assert not job["error"] or job["error"]["status"] < 500, job
