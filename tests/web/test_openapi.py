"""What generated clients rely on. docs/recipes.md has one, which tests/test_recipes.py runs."""

from pathlib import Path

import pytest
from pydantic import BaseModel, TypeAdapter

from app.jobs.registry import KINDS
from app.jobs.schemas import RESULTS, AnyJob
from app.models.metrics import Scores
from app.models.schemas import ModelVersion
from app.web.examples import HOUSES
from tests.support.service import fresh_name, ok


@pytest.fixture(scope="module")
def operations(api):
    return {
        f"{operation['operationId']} {method.upper()} {path}": operation
        for path, methods in ok(api.get("/openapi.json"))["paths"].items()
        for method, operation in methods.items()
    }


def test_operation_ids_are_stable(operations):
    pinned = Path(__file__).with_name("operation_ids.txt").read_text().splitlines()
    assert set(pinned) - set(operations) == set()


def test_answers_and_errors_are_typed(operations):
    for name, operation in operations.items():
        assert {"4XX", "5XX"} <= set(operation["responses"]), name
        for status, response in operation["responses"].items():
            assert status == "204" or response["content"], name
            for media_type, content in response.get("content", {}).items():
                assert "json" not in media_type or content["schema"], name


def test_a_generated_client_has_no_default_to_send_for_an_algorithm(api):
    setting = ok(api.get("/openapi.json"))["components"]["schemas"]["SvmParams"]["properties"]["c"]
    assert "default" not in setting
    assert setting["description"].endswith("Default: `1.0`.")


def undocumented(value):
    if isinstance(value, list):
        return [name for each in value for name in undocumented(each)]
    if isinstance(value, BaseModel) and not isinstance(value, Scores):
        return [*(value.model_extra or ()), *undocumented(list(vars(value).values()))]
    return []


def test_real_results_are_as_documented(api):
    name, dataset = fresh_name(), {"dataset": api.upload(HOUSES)["id"]}
    training = dataset | {"model": name, "target": "sold_quickly"}
    clustering = dataset | {"model": fresh_name(), "algorithm": {"name": "kmeans"}}
    requests = [
        ("train", training | {"algorithm": {"name": "auto", "seconds": 1}}),
        ("search", training | {"grid": {"algorithm.l2": [1, 2]}}),
        ("search", clustering | {"grid": {"algorithm.k": [2, 3, 4]}}),
        ("evaluate", dataset | {"model": name}),
        ("predict", dataset | {"model": name, "output": fresh_name()}),
        ("diagnose", {"model": name}),
        ("ceiling", dataset | {"stages": [name]}),
    ]
    assert set(RESULTS) == set(KINDS)
    for kind, request in requests:
        answer = api.post(f"/v1/jobs/{kind}?wait=300", json=request).content
        job = TypeAdapter(AnyJob).validate_json(answer, strict=True, extra="allow")
        assert type(job.result) is RESULTS[kind], job.error
        assert undocumented(job) == []
    model = ModelVersion.model_validate_json(api.get(f"/v1/models/{name}").content, strict=True)
    assert model.metrics.test.baseline.roc_auc == 0.5
