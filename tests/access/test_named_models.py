"""A key for named models meets no other, wherever a model can be named or shown."""

from types import SimpleNamespace

import pytest

from app.web.examples import HOUSES
from tests.support.keys import holder
from tests.support.service import fresh_name, ok, refusal


@pytest.fixture(scope="module")
def team(api):
    own = fresh_name("own")
    limited = holder(api, "predict", "learn", "train", models=[own, f"{own}-new"])
    data = limited.upload(HOUSES, name="houses")
    own_job = limited.job("train", dataset="houses", model=own, target="price")
    # These are newer, so that a page must pass over them.
    other, secret = f"{own}-secret", api.upload(HOUSES, name=fresh_name("secret"))
    jobs = [api.job("train", dataset=secret["id"], model=other, target="price") for _ in "123"]
    jobs.append(api.job("ceiling", dataset=secret["id"], stages=[other]))
    return SimpleNamespace(**locals())


def test_bodies_cannot_name_another_model(team):
    data, other, own = {"dataset": "houses"}, {"model": team.other}, {"model": team.own}
    for path, body in [
        ("jobs/train", data | other | {"target": "price"}),
        ("jobs/train", data | {"model": "unclaimed", "target": "price"}),
        ("jobs/search", data | other | {"target": "price"}),
        ("jobs/evaluate", data | {"model": f"{team.other}@1"}),
        ("jobs/predict", data | other | {"output": "out"}),
        ("jobs/diagnose", other),
        ("jobs/ceiling", data | {"stages": [team.own, team.other]}),
        ("jobs/ocr", other),
        ("models", {"name": team.other, "algorithm": "kmeans", "new_version": True}),
        ("models", {"name": f"{team.own}-new", "start": team.other}),
    ]:
        assert "only for" in refusal(team.limited.post(f"/v1/{path}", json=body), 403), path
    assert team.limited.result("evaluate", **data, **own)["metrics"]


def test_lists_and_hints_show_only_its_own(team):
    def first_page(path):
        return ok(team.limited.get(path, params={"limit": 1}))

    models = first_page("/v1/models")
    assert ([each["name"] for each in models["items"]], models["next_cursor"]) == ([team.own], None)
    assert first_page("/v1/jobs")["items"][0]["request"]["model"] == team.own
    assert [each["name"] for each in ok(team.limited.post("/v2/repository/index"))] == [team.own]
    for path in ("jobs", "datasets", f"models/{team.own}-new", "datasets/secre"):
        assert "secret" not in team.limited.get(f"/v1/{path}").text


def test_the_jobs_of_another_model_are_closed(team):
    for job in team.jobs[2:]:
        for method, rest in [
            ("GET", ""),
            ("GET", "/events"),
            ("GET", "/plots"),
            ("POST", "/cancel"),
        ]:
            assert refusal(team.limited.request(method, f"/v1/jobs/{job['id']}{rest}"), 403)
    assert "event: end" in team.limited.get(f"/v1/jobs/{team.own_job['id']}/events").text


def test_its_dataset_names_are_its_own(api, team):
    limited, name, secret_id = team.limited, team.secret["name"], team.secret["id"]
    for part in ("rows", "download", "plots", "plots/histogram"):
        assert refusal(limited.get(f"/v1/datasets/{name}/{part}"), 404)
    assert refusal(limited.delete(f"/v1/datasets/{secret_id}"), 403)
    limited.upload(HOUSES[:5], name=name)
    made = limited.result("predict", model=team.own, dataset=secret_id, output=name)
    assert ok(limited.get(f"/v1/datasets/{name}"))["id"] == made["dataset"]
    assert ok(api.get(f"/v1/datasets/{name}"))["id"] == secret_id
    assert limited.delete(f"/v1/datasets/{name}").status_code == 204


def test_its_files_are_its_own(api, team):
    other = ok(api.post("/v1/files", params={"name": "secret"}, content=b"words"))
    own = ok(team.limited.post("/v1/files", params={"name": "list"}, content=b"words"))
    assert [each["id"] for each in ok(team.limited.get("/v1/files"))["items"]] == [own["id"]]
    assert refusal(team.limited.delete(f"/v1/files/{other['id']}"), 403)


def test_a_key_that_may_only_learn_reads_no_dataset(api, team):
    algorithm = {"name": "content_based", "user": "u", "item": "i"}
    algorithm["item_features"] = team.secret["id"]
    request = {"name": fresh_name(), "algorithm": algorithm}
    assert '"train"' in refusal(holder(api, "learn").post("/v1/models", json=request), 403)
