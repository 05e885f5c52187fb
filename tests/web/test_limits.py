"""Each limit refuses, names itself, and leaves the service's memory about as it was."""

import gzip
import json
import math
import re
import select
import socket
from contextlib import ExitStack
from pathlib import Path

import pytest

from app.web.examples import HOUSES
from app.web.limits import (
    MOST_BODIES_HELD,
    MOST_JSON_VALUES,
    MOST_ROWS_ANSWERED,
    MOST_TENSOR_VALUES,
)
from tests.support.keys import holder
from tests.support.live import Live
from tests.support.service import Service, fresh_name, ok, refusal
from tests.support.waiting import until

MEGABYTE = 2**20
BODY_BYTES = 40 * MEGABYTE
RATE = 20


@pytest.fixture(scope="module")
def tight(tmp_path_factory):
    limits = {"max_request_bytes": BODY_BYTES, "max_upload_bytes": 2000, "max_queued_jobs": 2}
    folder = tmp_path_factory.mktemp("tight")
    with Service(folder, job_workers=0, max_requests_per_second=RATE, **limits) as service:
        ok(service.api.post("/v1/models", json={"name": "m", "algorithm": "kmeans"}))
        yield service


@pytest.fixture
def caller(tight):
    """With a rate of its own. Parsing the bodies that are refused here would take gigabytes."""
    status = Path(f"/proc/{tight.process.pid}/status")

    def peak_bytes():
        return 1024 * int(re.search(r"VmHWM:\s*(\d+)", status.read_text())[1])

    before = peak_bytes()
    yield holder(tight.api, "admin")
    assert peak_bytes() - before < (MOST_BODIES_HELD + 3) * BODY_BYTES


def connected(service):
    return socket.create_connection(("127.0.0.1", service.port), timeout=60)


def head(path, length):
    return f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\n\r\n".encode()


@pytest.mark.own_storage
@pytest.mark.parametrize(
    "path",
    ["/v1/datasets", "/v1/files", "/v1/jobs/train", "/v1/models/m/learn", "/v1/models/m/import"],
)
def test_a_body_past_its_limit(tight, caller, path):
    size, setting = (2001, "UPLOAD") if path == "/v1/datasets" else (BODY_BYTES + 1, "REQUEST")
    with connected(tight) as connection:
        connection.sendall(head(path, size))
        assert connection.recv(12) == b"HTTP/1.1 413"
    del caller.headers["connection"]
    with caller:
        unannounced = caller.post(path, content=iter([b"1" * size]))
    assert f"MAX_{setting}_BYTES" in refusal(unannounced, 413)
    assert not list((tight.folder / "blobs").iterdir())


def test_json_with_too_many_values(caller):
    content = b'{"rows": [' + b"[]," * (MOST_JSON_VALUES // 2) + b"[]]}"
    packed = {"content": gzip.compress(content, 1), "headers": {"Content-Encoding": "gzip"}}
    del caller.headers["connection"]
    with caller:
        for path, request in [
            ("/v1/models/m/predict", {"content": content}),
            ("/v1/models/m/predict", {"files": {"file": content}}),
            ("/v1/models/m/rank", {"content": b"\xef\xbb\xbf " + content}),
            ("/v2/models/m/infer", packed),
        ]:
            answer = caller.post(path, **request)
            assert (answer.status_code, "16,777,216 values" in answer.text) == (413, True), path


def test_too_many_rows_for_one_answer(api):
    rows = MOST_ROWS_ANSWERED + 1
    trained = api.train(HOUSES, target="price", features=["area"])["name"]
    for name in (trained, Live.create(api).name):
        answer = api.post(f"/v1/models/{name}/predict", content=b"area\n" + b"1\n" * rows)
        assert "`predict` job" in refusal(answer, 413)
    for shape in ([rows, 1], [1, MOST_TENSOR_VALUES + 1]):
        size = math.prod(shape)
        tensor = {"name": "x", "shape": shape, "datatype": "INT8"}
        header = json.dumps({"inputs": [tensor | {"parameters": {"binary_data_size": size}}]})
        length = {"Inference-Header-Content-Length": str(len(header))}
        content = header.encode() + bytes(size)
        answer = api.post(f"/v2/models/{trained}/infer", content=content, headers=length)
        assert answer.status_code == 413, answer.text


def test_large_bodies_at_once(tight, caller):
    path = "/v1/models/m/import"
    with ExitStack() as stack:
        senders = [stack.enter_context(connected(tight)) for _ in range(MOST_BODIES_HELD + 1)]
        for sender in senders:
            sender.sendall(head(path, BODY_BYTES) + bytes(BODY_BYTES - 1))
        answered, _, _ = select.select(senders, [], [], 120)
        assert re.match(rb"HTTP/1.1 429.*retry-after: 1", answered[0].recv(1000), re.DOTALL)
        assert ok(caller.post("/v1/models/m/learn", content=iter([b"x\n1\n"])))["learned"] == 1
    until(lambda: tight.api.post(path, content=bytes(BODY_BYTES)).status_code == 422)


def test_endless_headers(tight, caller):
    with connected(tight) as connection, pytest.raises(ConnectionError):
        connection.sendall(b"GET /health HTTP/1.1\r\nHost: localhost\r\nX: " + b"x" * BODY_BYTES)
    assert ok(caller.get("/health", headers={"X": "x" * 60_000}))


def test_requests_a_second(tight, caller):
    answers = []
    while not answers or answers[-1].is_success:
        assert len(answers) < 100 * RATE
        answers.append(caller.get("/v1/models/m/ping"))
    assert len(answers) > RATE
    assert (answers[-1].status_code, answers[-1].headers["retry-after"]) == (429, "1")
    assert ok(caller.get("/health"))
    assert ok(holder(tight.api, "predict").get("/v1/models"))
    until(lambda: caller.get("/v1/models").is_success)


def test_waiting_jobs(caller):
    request = {"dataset": caller.upload(HOUSES[:12])["id"], "model": "m", "target": "price"}
    *queued, refused = (caller.post("/v1/jobs/train", json=request) for _ in range(3))
    assert [each.status_code for each in queued] == [202, 202]
    assert "waiting" in refusal(refused, 429)
    assert refused.headers["retry-after"] == "1"


@pytest.mark.parametrize("depth", [300, 900, 1025, 100_000])
def test_deep_json_fails_nothing_and_the_deepest_is_refused(api, depth):
    data, name = api.upload(HOUSES)["id"], fresh_name()
    ok(api.post("/v1/models", json={"name": name, "algorithm": "linear_regression", "target": "y"}))
    training = f'"dataset": "{data}", "model": "m", "target": "price"'
    for deep in ("[" * depth + "]" * depth, '{"a":' * depth + "1" + "}" * depth):
        for path, content in [
            ("/v1/datasets", '{"rows": [{"x": DEEP}]}'),
            ("/v1/jobs/search", f'{{{training}, "grid": {{"algorithm.l2": [DEEP]}}}}'),
            ("/v1/jobs/train", f'{{{training}, "algorithm": {{"name": DEEP}}}}'),
            ("/v1/models", '{"name": "m", "algorithm": DEEP}'),
            (f"/v1/models/{name}/learn", '{"rows": [{"x": DEEP, "y": 1}]}'),
            (f"/v1/models/{name}/predict", '{"rows": [{"x": DEEP}], "ids": [1]}'),
            (f"/v1/models/{name}/rank", '{"candidates": [{"x": DEEP}], "ids": [1]}'),
            (f"/v1/models/{name}/invocations", '{"inputs": [{"x": DEEP}]}'),
            (
                f"/v2/models/{name}/infer",
                '{"inputs": [{"name": "x", "shape": [1], "datatype": "BYTES", "data": DEEP}]}',
            ),
        ]:
            body, typed = content.replace("DEEP", deep), {"Content-Type": "application/json"}
            answer = api.post(path, content=body, headers=typed)
            assert answer.is_client_error or (answer.is_success and depth <= 1024), (path, deep[:2])


@pytest.mark.parametrize(
    ("kind", "fields", "words"),
    [
        ("train", {"prepare": {"polynomial_degree": 10**9}}, "polynomial_degree"),
        ("train", {"prepare": {"polynomial_degree": 10}}, "10,000 polynomial terms"),
        (
            "search",
            {
                "grid": {
                    f"algorithm.{key}": list(range(1, 1001))
                    for key in ("l1", "l2", "max_iterations")
                }
            },
            "1,000",
        ),
        ("search", {"grid": {"algorithm.l2": [0, 1]}, "trials": 10**9}, "trials"),
        (
            "train",
            {"algorithm": {"name": "neural_network", "hidden_layers": [10**6] * 5}},
            "hidden_layers",
        ),
    ],
)
def test_what_would_expand_is_refused_before_it_is_queued(api, kind, fields, words):
    wide = [
        house | {f"x{key}": key * row % 17 for key in range(1, 12)}
        for row, house in enumerate(HOUSES)
    ]
    request = {"dataset": api.upload(wide)["id"], "model": fresh_name(), "target": "price"}
    assert words in refusal(api.post(f"/v1/jobs/{kind}", json=request | fields))
