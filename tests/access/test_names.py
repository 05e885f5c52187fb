"""What a request names is a name in the database, and never a path or an address."""

import socket
from urllib.parse import quote

import pytest

from app.web.examples import HOUSES
from tests.support.service import fresh_name, ok

PRIVATE = "private-marker"


@pytest.fixture
def table(tmp_path):
    """A file that the service could read, were it to take a name for a path."""
    path = tmp_path / "private.csv"
    path.write_text(f"{PRIVATE},price\n" + "1,2\n3,5\n" * 20)
    return path


def requests_naming(place, model, dataset):
    training = {"dataset": dataset, "model": model, "target": "price"}
    side = {"name": "content_based", "user": "district", "item": "bedrooms", "item_features": place}
    escaped = quote(place, safe="").replace(".", "%2E")
    for path in ("datasets/{}/rows", "files/{}", "models/{}/export", "jobs/{}"):
        yield "GET", f"/v1/{path.format(escaped)}", {}
    for folder in ("console", "static-offline-docs"):
        yield "GET", f"/{folder}/{escaped}", {}
    yield "DELETE", f"/v1/datasets/{escaped}", {}
    yield "POST", f"/v2/repository/models/{escaped}/load", {}
    yield "POST", "/v1/datasets", {"params": {"like": place}, "json": {"rows": HOUSES}}
    yield "POST", "/v1/models", {"json": {"name": "m", "start": place}}
    for kind, request in [
        ("train", training | {"dataset": place}),
        ("train", training | {"model": place}),
        ("train", training | {"algorithm": side}),
        ("train", training | {"validation": {"method": "dataset", "dataset": place}}),
        ("evaluate", {"model": place, "dataset": dataset}),
        ("ocr", {"model": "reader", "fonts": [place]}),
    ]:
        yield "POST", f"/v1/jobs/{kind}", {"json": request}


def test_no_path_is_read_and_no_url_is_fetched(api, table):
    dataset = api.upload(HOUSES)["id"]
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/table.csv"
        for place in (str(table), f"{'../' * 12}{table}", table.as_uri(), url):
            for method, path, request in requests_naming(place, fresh_name(), dataset):
                answer = api.request(method, path, **request)
                assert answer.status_code in (404, 422), (path, request)
                assert PRIVATE not in answer.text
            # Libraries that read tables and images take a path or a URL where they take content.
            for format in ({}, {"format": "csv"}, {"format": "parquet"}, {"format": "json"}):
                assert PRIVATE not in api.post("/v1/datasets", params=format, content=place).text
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
    assert table.exists()


def test_no_name_becomes_a_file(locked, table):
    content, api = table.read_bytes(), locked.api
    for name in (f"{table.parent}/escaped", "../escaped", "..\\escaped", "escaped"):
        for path in ("/v1/datasets", "/v1/files"):
            assert not api.post(path, params={"name": name}, content=content).is_server_error
            assert not api.post(path, files={"file": (name, content)}).is_server_error
    assert ok(api.get("/v1/datasets/escaped"))
    assert not [*locked.folder.parent.rglob("*escaped*"), *table.parent.glob("escaped*")]
