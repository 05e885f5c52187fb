import json

import pytest

from tests.support.service import fresh_name, ok, refusal
from tests.support.tables import houses

ROW = {"area": 1650, "age": 10, "district": "harbour"}


@pytest.fixture(scope="module")
def model(api):
    return api.train(houses().drop(columns="sold"), target="price")


@pytest.fixture(scope="module")
def path(model):
    return f"/v1/models/{model['name']}/predict"


def test_every_form_of_a_row_gets_one_answer(api, model, path):
    expected = api.predict(model, [ROW])["predictions"]
    assert expected == [pytest.approx(50_000 + 120 * 1650 + 40_000, rel=0.01)]
    csv = "district;spare;age;area\nharbour;x;10;1650\n"
    responses = [
        api.post(path, json={"rows": [dict(reversed(ROW.items())) | {"spare": 1}]}),
        api.post(path, json={"rows": [[ROW[name] for name in model["features"]]]}),
        api.post(path, content=json.dumps(ROW) + "\n"),
        api.post(path, content=csv),
        api.post(path, files={"file": ("rows.csv", csv)}),
    ]
    assert [ok(response)["predictions"] for response in responses] == [expected] * 5


def test_a_large_request_is_answered_in_order(api, model):
    rows = houses(5000, seed=3)
    whole = api.predict(model, rows)["predictions"]
    assert whole[::500] == pytest.approx(api.predict(model, rows[::500])["predictions"])
    assert len(whole) == 5000


def test_an_absent_feature_is_refused_by_name_but_null_is_missing(api, model, path):
    assert '"age"' in refusal(api.post(path, json={"rows": [{"area": 1, "district": "x"}]}))
    assert api.predict(model, [dict.fromkeys(ROW)])["predictions"][0] > 0


def test_unseen_categories_are_noted_briefly(api, model):
    answer = api.predict(model, [ROW | {"district": f"new {number}"} for number in range(500)])
    assert len(set(answer["predictions"])) == 1
    assert "new 0" in answer["notes"][0]
    assert len(str(answer["notes"])) < 300


def test_list_rows_may_keep_the_columns_that_training_left_out(api):
    model = api.train(houses().assign(country="NL")[["country", "area", "price"]], target="price")
    assert model["features"] == ["area"]
    assert api.predict(model, [["NL", 900]]) == api.predict(model, [[900]])


@pytest.mark.parametrize("labels", [[False, True], [-1, 1], ["No", "Yes"], ["007", "7"]])
def test_labels_come_back_as_they_were_uploaded(api, labels):
    rows = [{"x": x / 2, "y": labels[x > 14]} for x in range(30)]
    answer = api.predict(api.train(rows, target="y"), [[0], [15]])
    assert json.dumps(answer["predictions"]) == json.dumps(answer["classes"]) == json.dumps(labels)


def test_contributions_add_up_to_the_prediction(api, model):
    answer = api.predict(model, [ROW], explain=True)
    (explanation,) = answer["explanations"]
    total = explanation["base"] + sum(explanation["contributions"].values())
    assert list(explanation["contributions"]) == list(ROW)
    assert total == pytest.approx(answer["predictions"][0])


def test_a_key_cannot_be_used_for_other_rows(api, path):
    headers = {"Idempotency-Key": fresh_name()}
    first = ok(api.post(path, json={"rows": [ROW]}, headers=headers))
    assert ok(api.post(path, json={"rows": [ROW]}, headers=headers)) == first
    assert "different" in refusal(api.post(path, json={"rows": [ROW, ROW]}, headers=headers))


@pytest.mark.parametrize(
    "body", ["", "{", '{"rows": 3}', '{"rows": [3]}', '{"rows": [[1]]}', '{"rows": [], "idz": []}']
)
def test_malformed_bodies_are_refused(api, path, body):
    assert refusal(api.post(path, content=body))


@pytest.mark.parametrize(
    ("option", "hint"), [("seperator", 'Did you mean "separator"'), ("ids", "Put it in the body")]
)
def test_an_unknown_query_option_is_refused_by_name(api, path, option, hint):
    detail = refusal(api.post(path, params={option: "1"}, json={"rows": [ROW]}))
    assert f'"{option}"' in detail
    assert hint in detail


@pytest.fixture(scope="module")
def of_text_and_vectors(api):
    rows = [{"note": f"word {at % 3} more", "pixels": [at, 1 - at], "y": at} for at in range(40)]
    return api.train(api.upload(rows, types="note:text"), target="y")["name"]


@pytest.mark.parametrize(
    ("cells", "is_answered"),
    [
        (f'"note": [{2**70}], "pixels": [1, {2**70}]', True),
        (f'"note": "word", "pixels": [1, {10**400}]', False),
        (f'"note": {"[" * 300}{"]" * 300}, "pixels": [1, 2]', False),
    ],
    ids=["long", "endless", "deep"],
)
def test_every_protocol_takes_outsize_values_alike(api, of_text_and_vectors, cells, is_answered):
    note, pixels = (each.split(": ", 1)[1] for each in cells.split(', "'))
    inputs = (
        f'{{"name": "note", "shape": [1], "datatype": "BYTES", "data": [{{"a": {note}}}]}}, '
        f'{{"name": "pixels", "shape": [1, 2], "datatype": "FP64", "data": {pixels}}}'
    )
    for path, body in {
        "/v1/models/{}/predict": f'{{"rows": [{{{cells}}}]}}',
        "/v1/models/{}/invocations": f'{{"inputs": [{{{cells}}}]}}',
        "/v2/models/{}/infer": f'{{"inputs": [{inputs}]}}',
    }.items():
        headers = {"Content-Type": "application/json"}
        response = api.post(path.format(of_text_and_vectors), content=body, headers=headers)
        assert response.is_success if is_answered else response.is_client_error, response.text
