import pytest

from tests.support.service import ok, refusal
from tests.support.tables import houses


@pytest.fixture
def name(api):
    """A model whose version 2 needs a feature that version 1 does not."""
    dataset = api.upload(houses(30))
    name = api.train(dataset, target="price", features=["area"])["name"]
    api.train(dataset, model=name, target="price", features=["area", "age"])
    return name


def served_version(api, reference):
    return api.predict(reference, [{"area": 1000, "age": 3}])["version"]


def test_a_bare_name_is_latest_until_production_is_set(api, name):
    assert served_version(api, name) == 2
    moved = ok(api.put(f"/v1/models/{name}/aliases/production", json={"version": 1}))
    assert moved["previous"] is None
    tags = ["", "@production", "@1", "@latest", "@2"]
    assert [served_version(api, name + tag) for tag in tags] == [1, 1, 1, 2, 2]
    assert ok(api.get(f"/v1/models/{name}/aliases"))["items"][0]["version"] == 1
    assert api.delete(f"/v1/models/{name}/aliases/production").status_code == 204
    assert served_version(api, name) == 2


def test_a_new_version_notes_what_changed(api, name):
    model = ok(api.get(f"/v1/models/{name}"))
    assert any('"age"' in note and "version 1" in note for note in model["notes"])
    assert (model["request"]["features"], model["examples_seen"]) == (["area", "age"], 30)
    listed = ok(api.get(f"/v1/models/{name}/versions"))["items"]
    assert [item["version"] for item in listed] == [2, 1]
    assert ok(api.get("/v1/models?limit=1"))["items"] == listed[:1]


def test_a_move_that_breaks_callers_needs_force(api, name):
    path = f"/v1/models/{name}/aliases/production"
    ok(api.put(path, json={"version": 1}))
    assert '"age"' in refusal(api.put(path, json={"version": 2}), 409)
    assert served_version(api, name) == 1
    assert ok(api.put(path, json={"version": 2, "force": True}))["previous"] == 1
    assert ok(api.put(path, json={"version": 1}))["previous"] == 2


def test_deleting_never_silently_breaks_an_alias(api, name):
    ok(api.put(f"/v1/models/{name}/aliases/staging", json={"version": 2}))
    for reference in (name, f"{name}@2"):
        assert '"staging"' in refusal(api.delete(f"/v1/models/{reference}"), 409)
    assert api.delete(f"/v1/models/{name}/versions/2?force=true").status_code == 204
    assert "no version or alias" in refusal(api.get(f"/v1/models/{name}@staging"), 404)
    assert api.train(houses(30), model=name, target="price")["version"] == 3


def test_a_name_used_again_serves_the_new_model(api, name):
    before = api.predict(f"{name}@1", [{"area": 1000}])["predictions"][0]
    assert api.delete(f"/v1/models/{name}").status_code == 204
    refusal(api.post(f"/v1/models/{name}/predict", json={"rows": [[1]]}), 404)
    doubled = houses(30).assign(price=lambda table: 2 * table.price)
    api.train(doubled, model=name, target="price", features=["area"])
    assert api.predict(f"{name}@1", [{"area": 1000}])["predictions"] == [pytest.approx(2 * before)]


@pytest.mark.parametrize("alias", ["latest", "7"])
def test_an_alias_cannot_hide_a_version(api, name, alias):
    response = api.put(f"/v1/models/{name}/aliases/{alias}", json={"version": 1})
    assert "already names a version" in refusal(response)


def test_a_feature_of_another_type_breaks_callers(api, name):
    api.train(
        houses(30).assign(area=["small", "large"] * 15),
        model=name,
        target="price",
        features=["area"],
    )
    ok(api.put(f"/v1/models/{name}/aliases/live", json={"version": 1}))
    response = api.put(f"/v1/models/{name}/aliases/live", json={"version": 3})
    assert "category instead of a number" in refusal(response, 409)


def test_an_empty_tag_names_nothing(api, name):
    refusal(api.delete(f"/v1/models/{name}@"), 404)
