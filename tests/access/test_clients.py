"""The outside protocols' own clients, with a key."""

import numpy as np
import pytest

from app.web.examples import HOUSES
from tests.support.keys import bearer, new_key
from tests.support.outside import run_outside


@pytest.fixture(scope="module")
def model(locked):
    name = locked.api.train(HOUSES, target="price", features=["area"])["name"]
    key = new_key(locked.api, "predict", models=[name])["key"]
    return name, key, locked.api.predict(name, [[1650.0]])["predictions"]


def test_tritons_client(locked, model):
    triton, (name, key, expected) = pytest.importorskip("tritonclient.http"), model
    inputs = [triton.InferInput("area", [1, 1], "FP64").set_data_from_numpy(np.array([[1650.0]]))]
    with triton.InferenceServerClient(f"127.0.0.1:{locked.port}") as client:
        assert client.is_server_ready()
        with pytest.raises(triton.InferenceServerException, match=r"401.*needs a key"):
            client.infer(name, inputs)
        assert client.is_model_ready(name, headers=bearer(key))
        answer = client.infer(name, inputs, headers=bearer(key))
    assert answer.as_numpy("predict").ravel().tolist() == expected


def test_mlflows_client(locked, model, tmp_path):
    name, key, expected = model
    given = {"url": f"{locked.url}/v1/models/{name}", "key": key, "rows": [{"area": 1650.0}]}
    packages = ["mlflow-skinny", "pandas", "scipy", "httpx"]
    found = run_outside("with_mlflow_client.py", packages, given, tmp_path)
    assert found == {"refused": "UNAUTHENTICATED", "predictions": expected}
