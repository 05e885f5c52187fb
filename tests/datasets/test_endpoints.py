import io

import pandas as pd
import pytest

from tests.support.service import fresh_name, ok, refusal
from tests.support.tables import houses

CSV = b"area,district\n100,north\n300,\n,south\n200,north\n"


def test_upload_profiles_each_column(api):
    response = api.post("/v1/datasets", params={"name": fresh_name()}, content=CSV)
    area, district = response.json()["columns"]
    assert (response.status_code, response.json()["rows"]) == (201, 4)
    assert (area["type"], area["missing"], area["mean"]) == ("number", 1, 200)
    assert (district["type"], district["missing"]) == ("category", 1)
    assert ok(api.get(response.headers["location"])) == response.json()


def test_a_form_upload_is_named_after_its_file(api):
    name = fresh_name()
    assert ok(api.post("/v1/datasets", files={"file": (f"a/{name}.csv", CSV)}))["name"] == name


def test_a_chunked_upload_is_read_whole(api):
    chunks = (CSV[start : start + 5] for start in range(0, len(CSV), 5))
    assert ok(api.post("/v1/datasets", content=chunks))["rows"] == 4


def test_a_name_means_its_newest_upload(api):
    first = api.upload(CSV)
    second = api.upload(houses(7), name=first["name"])
    assert ok(api.get(f"/v1/datasets/{first['name']}"))["id"] == second["id"]
    assert api.delete(f"/v1/datasets/{first['name']}").status_code == 204
    assert ok(api.get(f"/v1/datasets/{first['name']}"))["id"] == first["id"]
    assert "No dataset" in refusal(api.get(f"/v1/datasets/{second['id']}"), 404)


def test_rows_come_in_pages(api):
    path = f"/v1/datasets/{api.upload(CSV)['id']}/rows"
    first = ok(api.get(path, params={"limit": 3}))
    rest = ok(api.get(path, params={"cursor": first["next_cursor"]}))
    assert first["items"][1:] == [
        {"area": 300, "district": None},
        {"area": None, "district": "south"},
    ]
    assert rest == {"items": [{"area": 200, "district": "north"}], "next_cursor": None}


def test_datasets_are_listed_newest_first_in_pages(api):
    ids = [api.upload(CSV)["id"] for _ in range(3)]
    first = ok(api.get("/v1/datasets", params={"limit": 2}))
    second = ok(api.get("/v1/datasets", params={"limit": 1, "cursor": first["next_cursor"]}))
    assert [item["id"] for item in first["items"] + second["items"]] == ids[::-1]


@pytest.mark.parametrize(("format", "read"), [("csv", pd.read_csv), ("parquet", pd.read_parquet)])
def test_a_download_holds_what_was_uploaded(api, format, read):
    table = houses(20)
    response = api.get(f"/v1/datasets/{api.upload(table)['id']}/download?format={format}")
    downloaded = read(io.BytesIO(response.content))
    for name in ("area", "district", "price"):
        assert downloaded[name].tolist() == table[name].tolist()


def test_a_repeated_upload_with_its_key_stores_one_dataset(api):
    def upload(content):
        files = {"file": (f"{name}.csv", content)}
        return api.post("/v1/datasets", files=files, headers={"Idempotency-Key": name})

    name = fresh_name()
    assert ok(upload(CSV)) == ok(upload(CSV))
    assert "different request" in refusal(upload(CSV + b"1,east\n"))
    assert [item["name"] for item in ok(api.get("/v1/datasets"))["items"]].count(name) == 1


@pytest.mark.parametrize("query", ["name=a/b", "name=..", "seperator=;"])
def test_bad_options_are_refused_by_name(api, query):
    assert query.split("=")[0] in refusal(api.post(f"/v1/datasets?{query}", content=CSV))
