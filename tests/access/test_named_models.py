"""A key for named models meets no other model, and no one else's data."""

from types import SimpleNamespace

import pytest

from app.web.examples import HOUSES
from tests.support.keys import holder
from tests.support.service import fresh_name, ok, refusal


@pytest.fixture(scope="module")
def team(api):
    own, name = fresh_name("own"), fresh_name("key")
    limited = holder(api, "predict", "learn", "train", models=[own, f"{own}-new"], name=name)
    data = limited.upload(HOUSES, name="houses")
    own_job = limited.job("train", dataset="houses", model=own, target="price")
    # These are newer, so that a page must pass over them.
    other, secret = f"{own}-secret", api.upload(HOUSES, name=fresh_name("secret"))
    jobs = [api.job("train", dataset=secret["id"], model=other, target="price")]
    # Others use its model on their own data.
    jobs.append(api.job("predict", dataset=secret["id"], model=own, output="secret-answers"))
    partner = holder(api, "train", models=[own])
    partner.upload(HOUSES, name="secret")
    jobs.append(partner.job("evaluate", dataset="secret", model=own))
    # A key of the same name is for more models.
    namesake = holder(api, "train", models=[own, other], name=name)
    jobs.append(namesake.job("ceiling", dataset="houses", stages=[other]))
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
        ("jobs/ocr_evaluate", other | {"labelled": ["photos"]}),
        ("models", {"name": team.other, "algorithm": "kmeans", "new_version": True}),
        ("models", {"name": f"{team.own}-new", "start": team.other}),
    ]:
        assert "only for" in refusal(team.limited.post(f"/v1/{path}", json=body), 403), path
    assert team.limited.result("evaluate", **data, **own)["metrics"]


def test_lists_and_hints_show_only_its_own(api, team):
    def first_page(path):
        return ok(team.limited.get(path, params={"limit": 1}))

    models = first_page("/v1/models")
    assert ([each["name"] for each in models["items"]], models["next_cursor"]) == ([team.own], None)
    assert first_page("/v1/jobs")["items"][0]["request"]["model"] == team.own
    assert [each["name"] for each in ok(team.limited.post("/v2/repository/index"))] == [team.own]
    for path in ("jobs", "datasets", f"models/{team.own}-new", "datasets/secre"):
        assert "secret" not in team.limited.get(f"/v1/{path}").text
    api.predict(team.other, HOUSES[:1])
    assert "secret" not in team.limited.get("/metrics").text


def test_the_jobs_of_others_are_closed(team):
    for job in team.jobs:
        for method, rest in [
            ("GET", ""),
            ("GET", "/events"),
            ("GET", "/plots"),
            ("POST", "/cancel"),
        ]:
            assert refusal(team.limited.request(method, f"/v1/jobs/{job['id']}{rest}"), 403)
    assert "event: end" in team.limited.get(f"/v1/jobs/{team.own_job['id']}/events").text


@pytest.mark.parametrize("by", ["name", "id"])
def test_the_datasets_of_others_are_closed(team, by):
    secret, limited = team.secret[by], team.limited
    for part in ("", "/rows", "/download", "/plots", "/plots/histogram"):
        assert "No dataset" in refusal(limited.get(f"/v1/datasets/{secret}{part}"), 404)
    assert refusal(limited.delete(f"/v1/datasets/{secret}"), 404)
    theirs = {"model": team.own, "dataset": secret}
    training = {"model": team.own, "dataset": "houses", "target": "price"}
    side = {"name": "content_based", "user": "district", "item": "bedrooms"}
    side["item_features"] = secret
    for path, body in [
        (f"datasets?like={secret}", {"rows": HOUSES}),
        ("jobs/train", training | theirs),
        ("jobs/search", training | theirs),
        ("jobs/train", training | {"algorithm": side}),
        ("jobs/train", training | {"validation": {"method": "dataset", "dataset": secret}}),
        ("jobs/evaluate", theirs),
        ("jobs/diagnose", theirs),
        ("jobs/predict", theirs | {"output": "out"}),
        ("jobs/ceiling", {"dataset": secret, "stages": [team.own]}),
        ("models", {"name": f"{team.own}-new", "algorithm": side}),
    ]:
        assert "No dataset" in limited.post(f"/v1/{path}", json=body).json()["detail"], path


def test_a_model_does_not_open_the_rows_that_another_trained_it_on(api, team):
    limited, path = holder(api, "train", models=[team.other]), f"/v1/models/{team.other}/plots"
    shown, every = (
        {plot["name"] for plot in ok(each.get(path))["items"]} for each in (limited, api)
    )
    assert "residuals" in every - shown
    refused = limited.post("/v1/jobs/diagnose", json={"model": team.other})
    assert "closed to this key" in refusal(refused)


def test_its_dataset_names_are_its_own(api, team):
    limited, name = team.limited, team.secret["name"]
    limited.upload(HOUSES[:5], name=name)
    made = limited.result("predict", model=team.own, dataset="houses", output=name)
    assert ok(limited.get(f"/v1/datasets/{name}"))["id"] == made["dataset"]
    assert ok(api.get(f"/v1/datasets/{name}"))["id"] == team.secret["id"]
    assert limited.delete(f"/v1/datasets/{name}").status_code == 204
    given = api.upload(HOUSES, name=f"{team.name}:given")
    assert ok(limited.get("/v1/datasets/given")) == given


def test_its_files_are_its_own(api, team):
    other = ok(api.post("/v1/files", params={"name": "secret"}, content=b"words"))
    own = ok(team.limited.post("/v1/files", params={"name": "list"}, content=b"words"))
    assert [each["id"] for each in ok(team.limited.get("/v1/files"))["items"]] == [own["id"]]
    for reference in (other["id"], other["name"]):
        for method in ("GET", "DELETE"):
            assert refusal(team.limited.request(method, f"/v1/files/{reference}"), 404)
        request = {"model": team.own, "word_list": reference}
        assert "No file" in refusal(team.limited.post("/v1/jobs/ocr", json=request))


def test_a_key_that_may_only_learn_reads_no_dataset(api, team):
    algorithm = {"name": "content_based", "user": "u", "item": "i"}
    algorithm["item_features"] = team.secret["id"]
    request = {"name": fresh_name(), "algorithm": algorithm}
    assert '"train"' in refusal(holder(api, "learn").post("/v1/models", json=request), 403)
