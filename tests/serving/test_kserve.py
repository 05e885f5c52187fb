import gzip
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.live import Live, offers, records
from tests.support.outside import run_outside
from tests.support.service import Service, ok
from tests.support.tables import houses

NUMBERS = ["area", "age"]
QUERIES = houses(6, seed=1)[["area", "age", "district"]].astype({"age": float})
QUERIES.loc[1, "area"] = np.nan
MATRIX = QUERIES[NUMBERS].to_numpy()


@pytest.fixture(scope="module")
def classifier(api):
    algorithm = {"name": "logistic_regression"}
    return api.train(houses(), target="sold", features=list(QUERIES), algorithm=algorithm)["name"]


@pytest.fixture(scope="module")
def regressor(api):
    algorithm = {"name": "linear_regression"}
    return api.train(houses(), target="price", features=NUMBERS, algorithm=algorithm)["name"]


@pytest.fixture(scope="module")
def triton():
    return pytest.importorskip("tritonclient.http")


@pytest.fixture(scope="module")
def client(api, triton):
    with triton.InferenceServerClient(f"127.0.0.1:{api.base_url.port}") as connected:
        yield connected


def input_of(triton, name, values, **options):
    tensor = triton.InferInput(name, list(values.shape), triton.np_to_triton_dtype(values.dtype))
    return tensor.set_data_from_numpy(values, **options)


def columns_of(triton, table, **options):
    return [input_of(triton, name, table[[name]].to_numpy(), **options) for name in table]


def error_of(response, status=400):
    assert response.status_code == status, response.text
    assert list(response.json()) == ["error"]
    return response.json()["error"]


def tensor(name="x", shape=(1, 2), data=(1.0, 2.0), datatype="FP64", **more):
    return {"name": name, "shape": shape, "datatype": datatype, "data": data} | more


@pytest.mark.parametrize("binary", [True, False])
@pytest.mark.parametrize("compression", [None, "gzip", "deflate"])
def test_triton_sends_columns(api, triton, client, classifier, binary, compression):
    inputs = columns_of(triton, QUERIES, binary_data=binary)
    result = client.infer(
        classifier, inputs, request_id="r7", request_compression_algorithm=compression
    )
    expected, head = api.predict(classifier, QUERIES), result.get_response()
    assert result.as_numpy("predict").tolist() == [[x.encode()] for x in expected["predictions"]]
    assert result.as_numpy("predict_proba").tolist() == expected["probabilities"]
    assert (head["id"], head["model_name"], head["model_version"]) == ("r7", classifier, "1")
    assert json.loads(head["parameters"]["classes"]) == expected["classes"]


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.float16, np.int32, np.uint64])
def test_triton_sends_a_matrix(api, triton, client, regressor, dtype):
    X = np.array([[1650, 10], [900, 3]], dtype)
    result = client.infer(regressor, [input_of(triton, "input-0", X)], model_version="1")
    assert result.as_numpy("predict")[:, 0].tolist() == api.predict(regressor, X)["predictions"]


def test_triton_chooses_outputs_and_reads_errors(triton, client, classifier):
    inputs = columns_of(triton, QUERIES)
    outputs = [triton.InferRequestedOutput("predict_proba", binary_data=False)]
    (output,) = client.infer(classifier, inputs, outputs=outputs).get_response()["outputs"]
    assert (output["name"], output["shape"], len(output["data"])) == ("predict_proba", [6, 2], 12)
    with pytest.raises(triton.InferenceServerException, match='Did you mean "predict"'):
        client.infer(classifier, inputs, outputs=[triton.InferRequestedOutput("predicts")])
    with pytest.raises(triton.InferenceServerException, match="district"):
        client.infer(classifier, inputs[:2])


def test_triton_finds_its_way_about(triton, client, classifier):
    assert client.is_server_live()
    assert client.is_server_ready()
    assert client.get_server_metadata()["name"] == "fitserve"
    assert client.is_model_ready(classifier, "1")
    assert not client.is_model_ready(classifier, "2")
    metadata = client.get_model_metadata(classifier)
    assert metadata["versions"] == ["1"]
    assert [tuple(each.values()) for each in metadata["inputs"] + metadata["outputs"]] == [
        ("area", "FP64", [-1, 1]),
        ("age", "FP64", [-1, 1]),
        ("district", "BYTES", [-1, 1]),
        ("predict", "BYTES", [-1, 1]),
        ("predict_proba", "FP64", [-1, 2]),
    ]
    assert client.get_model_config(classifier)["input"][2]["data_type"] == "TYPE_STRING"
    assert classifier in [each["name"] for each in client.get_model_repository_index()]
    client.load_model(classifier)
    with pytest.raises(triton.InferenceServerException, match="DELETE"):
        client.unload_model(classifier)


@pytest.mark.parametrize(
    ("algorithm", "outputs"),
    [
        ({"name": "kmeans", "k": 3}, {"predict": "predictions"}),
        ({"name": "pca", "components": 2}, {"predict": "predictions"}),
        ({"name": "gaussian_anomaly"}, {"predict": "predictions", "scores": "scores"}),
    ],
)
def test_other_tasks_have_outputs_of_their_own(api, triton, client, algorithm, outputs):
    name = api.train(houses(), features=NUMBERS, algorithm=algorithm)["name"]
    for _ in ("trained", "live")[: 1 if algorithm["name"] == "pca" else 2]:
        result = client.infer(name, [input_of(triton, "x", MATRIX)])
        expected = api.predict(name, QUERIES)
        assert [each["name"] for each in client.get_model_metadata(name)["outputs"]] == [*outputs]
        for output, field in outputs.items():
            assert result.as_numpy(output).squeeze().tolist() == expected[field]
        Live(api, name).post("learn", rows=records(houses(5)[NUMBERS]))


def test_a_live_model_answers_as_it_learns(api):
    live, row = Live.create(api), {"price": 4000.0, "route": "AMS"}
    inputs = [tensor("price", [1], [4000.0]), tensor("route", [1], ["AMS"], "BYTES")]
    path = f"/v2/models/{live.name}"
    assert ok(api.get(path))["outputs"] == []
    assert "learn" in error_of(api.post(f"{path}/infer", json={"inputs": inputs}))
    for seed in range(2):
        live.learn(offers(50, seed))
        labels, chances = ok(api.post(f"{path}/infer", json={"inputs": inputs}))["outputs"]
        expected = live.predict([row])
        assert (labels["datatype"], labels["data"]) == ("BOOL", expected["predictions"])
        assert [chances["data"]] == expected["probabilities"]


def test_mlservers_codecs_encode_and_decode(api, classifier, regressor, tmp_path):
    table = QUERIES.astype({"district": object})
    table.loc[1, "district"] = 7  # a column that is not all strings is sent as JSON cells
    given = {"classifier": classifier, "regressor": regressor, "rows": records(table)}
    packages = ["mlserver", "pandas<3"]  # its codec cannot encode the strings of pandas 3
    found = run_outside("with_mlserver.py", packages, given | {"port": api.base_url.port}, tmp_path)
    assert found["inputs"] == list(table)
    whole, complete = (api.predict(classifier, each) for each in (table, table.dropna()))
    expected = [whole] * 2 + [complete] * 2
    assert found["frames"] == [{"predict": each["predictions"]} for each in expected]
    assert np.ravel(found["array"]).tolist() == api.predict(regressor, table)["predictions"]


@pytest.mark.parametrize(
    "inputs",
    [
        [tensor(data=[[1.0, 2.0]])],
        [tensor(shape=[2])],
        [tensor("age", [1], [2]), tensor("AREA", [], [1])],
        [
            tensor("age", [1], ["Mg=="], "BYTES", parameters={"content_type": "base64"}),
            tensor("area", [1], ["1"], "BYTES", parameters={"content_type": "pd_json"}),
        ],
    ],
)
def test_the_shapes_of_one_row(api, regressor, inputs):
    answer = ok(api.post(f"/v2/models/{regressor}/infer", json={"inputs": inputs}))
    assert answer["outputs"][0]["data"] == api.predict(regressor, [[1, 2]])["predictions"]


@pytest.mark.parametrize(
    ("inputs", "complaint"),
    [
        ([], "inputs"),
        ([tensor(shape=[3, 2])], "do not fill"),
        ([tensor(shape=[2, 2], data=[[1, 2, 3], [4]])], "do not fill"),
        ([tensor(shape=[10**12, 0], data=[])], "shape"),
        ([tensor(datatype="FP8")], "datatype"),
        ([tensor(shape=[1, 3], data=[1, 2, 3])], "takes 2"),
        ([tensor("area", [2])], '"age"'),
        ([tensor("area", [2]), tensor("age", [1], [1])], "as many"),
        ([tensor("area", [2]), tensor("area", [2])], "Two inputs"),
        ([tensor(data=["wide", 1])], "not a number"),
        ([tensor(parameters={"binary_data_size": 16})], "do not fill"),
    ],
)
def test_bad_tensors_are_refused(api, regressor, inputs, complaint):
    assert complaint in error_of(api.post(f"/v2/models/{regressor}/infer", json={"inputs": inputs}))


@given(
    raw=st.binary(max_size=20),
    size=st.integers(0, 20),
    datatype=st.sampled_from(["BYTES", "FP64", "BOOL", "INT16"]),
)
def test_any_binary_part_is_answered_or_refused(api, regressor, raw, size, datatype):
    inputs = [tensor(data=None, datatype=datatype, parameters={"binary_data_size": size})]
    head = json.dumps({"inputs": inputs}).encode()
    headers = {"Inference-Header-Content-Length": str(len(head))}
    response = api.post(f"/v2/models/{regressor}/infer", content=head + raw, headers=headers)
    assert response.is_success or error_of(response)


def test_every_error_under_v2_has_its_body(api, regressor, tmp_path):
    path = f"/v2/models/{regressor}/infer"
    assert "absent" in error_of(api.post("/v2/models/absent/infer"), 404)
    assert error_of(api.get("/v2/nothing"), 404)
    assert error_of(api.get(path), 405)
    assert error_of(api.get("/v2", headers={"Origin": "http://localhost:1"}), 403)
    assert "JSON" in error_of(api.post(path, content=b"{"))
    assert "unpack" in error_of(api.post(path, content=b"{}", headers={"Content-Encoding": "gzip"}))
    assert "size" in error_of(api.post(path, headers={"Inference-Header-Content-Length": "9"}))
    with Service(tmp_path, max_request_bytes=1000) as small:
        path = f"/v2/models/{Live.create(small.api).name}/infer"
        assert "limit" in error_of(small.api.post(path, content=bytes(1001)), 413)
        packed = {"content": gzip.compress(bytes(1001)), "headers": {"Content-Encoding": "gzip"}}
        assert "unpacks" in error_of(small.api.post(path, **packed), 413)
