"""Swagger UI must take a new user from a file to a prediction on its examples alone."""

import re

import pytest

from app.ml.registry import ALGORITHMS
from tests.support.service import ok


@pytest.fixture(scope="module")
def paths(api):
    return ok(api.get("/openapi.json"))["paths"]


def examples(operation):
    content = operation["requestBody"]["content"]["application/json"]
    named = {name: example["value"] for name, example in content.get("examples", {}).items()}
    return named or {"only": content["example"]}


def test_swagger_ui_needs_no_network(api):
    links = re.findall(r'(?:src|href)="([^"]+)"', api.get("/docs").text)
    assert links
    for link in links:
        assert link.startswith("/")
        assert api.get(link).is_success


def test_the_examples_work_in_order(api, paths):
    for name, body in examples(paths["/v1/datasets"]["post"]).items():
        ok(api.post("/v1/datasets", params={"name": name}, json=body))
    assert set(ALGORITHMS) <= set(examples(paths["/v1/jobs/train"]["post"]))
    for path, operations in paths.items():
        # A text reader's examples need photos, and run with its own tests.
        if re.fullmatch(r"/v1/jobs/(?!ocr)\w+", path):
            for body in examples(operations["post"]).values():
                assert api.result(path.split("/")[-1], **body)
    (row,) = examples(paths["/v1/models/{model}/predict"]["post"]).values()
    (price,) = ok(api.post("/v1/models/house-price/predict", json=row))["predictions"]
    assert price == pytest.approx(50_000 + 120 * 1650 + 12_000 + 60_000 + 10_500, rel=0.05)


def test_every_operation_is_described(paths):
    operations = [operation for path in paths.values() for operation in path.values()]
    assert [each["operationId"] for each in operations if not each.get("description")] == []
    assert len({each["operationId"] for each in operations}) == len(operations)
