"""Rows of different callers that a trained version answers together."""

import json
from contextlib import ExitStack, closing
from http.client import HTTPConnection

import httpx
import numpy as np
import pandas as pd
import pytest

from tests.support.service import ok

CALLERS = 24


@pytest.fixture(scope="module")
def shop(api):
    random = np.random.default_rng(0)
    price, city = random.uniform(0, 2000, 200).round(), random.choice(["Oslo", "Rome"], 200)
    words = random.choice(["very good indeed", "rather bad today", "good or bad"], 200)
    note = [f"{each} number {number}" for number, each in enumerate(words)]
    table = pd.DataFrame({"price": price, "city": city, "note": note})
    y = price + 300 * (city == "Oslo") + 100 * (words == "very good indeed")
    return api.upload(table.assign(y=y, dear=y > 1000), types="note:text")


def at_once(api, model, rows):
    """Every request is sent but for its last byte, and then all are finished in a moment."""
    api.predict(model, rows[-1:])
    with ExitStack() as stack:
        callers = [
            stack.enter_context(closing(HTTPConnection(api.base_url.netloc.decode()))) for _ in rows
        ]
        for caller, row in zip(callers, rows, strict=True):
            body, path = json.dumps({"rows": [row]}), f"/v1/models/{model['name']}/predict"
            caller.request("POST", path, body[:-1], {"Content-Length": len(body)})
        ok(api.get("/health"))
        for caller in callers:
            caller.send(b"}")
        answers = [caller.getresponse() for caller in callers]
        return [httpx.Response(each.status, content=each.read()) for each in answers]


def offers(**first):
    rows = [
        {"price": 80 * number, "city": ["Oslo", "Rome"][number % 2], "note": "good " * number}
        for number in range(CALLERS)
    ]
    return [rows[0] | first, *rows[1:]]


@pytest.mark.parametrize(
    "training",
    [
        {"algorithm": "linear_regression", "target": "y"},
        {"algorithm": "logistic_regression", "target": "dear"},
        {"algorithm": "gaussian_anomaly"},
    ],
    ids=lambda training: training["algorithm"],
)
def test_each_gets_the_answer_that_it_would_get_alone(api, shop, training):
    model, rows = api.train(shop, features=["price", "city", "note"], **training), offers()
    for row, response in zip(rows, at_once(api, model, rows), strict=True):
        shared, alone = ok(response), api.predict(model, [row])
        for field in shared.keys() & {"predictions", "probabilities", "scores"}:
            assert np.allclose(shared.pop(field), alone.pop(field), rtol=1e-12, atol=1e-12)
        assert shared.keys() == alone.keys()
        assert shared["notes"] == []


@pytest.fixture(scope="module")
def price_model(api, shop):
    return api.train(shop, target="y", features=["price", "city", "note"])


def test_anothers_decimal_comma_settles_nothing(api, price_model):
    rows = [row | {"price": "1.234"} for row in offers()]
    rows[0]["price"] = "1,5"
    alone = [api.predict(price_model, [row])["predictions"] for row in rows]
    assert np.allclose([ok(each)["predictions"] for each in at_once(api, price_model, rows)], alone)


def test_nobody_hears_of_anothers_refusal_or_note(api, price_model):
    rows = offers(price="cheap")
    rows[1]["city"] = "Lima"
    refused, noted, *others = at_once(api, price_model, rows)
    assert refused.status_code == 422
    assert "Lima" in ok(noted)["notes"][0]
    assert [ok(each)["notes"] for each in others] == [[]] * (CALLERS - 2)
