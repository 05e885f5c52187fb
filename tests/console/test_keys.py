"""The console and Swagger UI where a key is needed."""

import json
import subprocess

import pytest
from playwright.sync_api import expect

from app.web.examples import HOUSES
from tests.support.keys import THROUGH_A_PROXY, new_key
from tests.support.live import Live, offers


@pytest.fixture
def page(page):
    page.context.set_extra_http_headers(THROUGH_A_PROXY)
    return page


def give(page, key):
    page.get_by_role("textbox", name="API key").fill(key)
    page.keyboard.press("Enter")


def test_the_console_asks_once_and_then_sends_the_key_with_everything(api, page):
    key, live = new_key(api, "train"), Live.create(api)
    live.learn(offers(7))
    page.goto(f"/#/datasets/{api.upload(HOUSES)['id']}")
    give(page, "fitserve_wrong")
    expect(page.get_by_role("alert")).to_contain_text("unknown or revoked")
    give(page, key["key"])
    expect(page.get_by_role("img", name="Histogram")).to_be_visible()

    page.goto(f"/#/models/{live.name}/live")
    page.reload()
    live.learn(offers(1230))
    expect(page.locator(".figures")).to_contain_text("1,237")
    assert key["key"] not in page.content()

    page.get_by_role("textbox").fill('{"price": 1, "y": true}')
    command = page.locator("form .curl code").first.text_content()
    for given, field in ((key["key"], "detail"), (new_key(api, "learn")["key"], "learned")):
        printed = subprocess.check_output(["sh", "-c", f"FITSERVE_API_KEY={given}; {command}"])
        assert field in json.loads(printed)

    page.get_by_role("button", name="Forget key").click()
    give(page, new_key(api, "predict", models=[live.name])["key"])
    page.goto("/#/")
    expect(page.get_by_role("region", name="Models").get_by_role("link")).to_have_count(1)


def test_a_key_that_may_only_predict_can_do_so(api, page):
    name = api.train(HOUSES, target="price", features=["area"])["name"]
    page.goto(f"/#/models/{name}/predict")
    give(page, new_key(api, "predict", models=[name])["key"])
    page.get_by_label("area", exact=True).fill("1650")
    page.get_by_role("button", name="Predict", exact=True).click()
    expect(page.locator(".answer")).to_contain_text("price")


def test_swagger_ui_sends_the_key_that_it_is_given(api, page):
    page.set_viewport_size({"width": 1200, "height": 900})
    page.goto("/docs")
    page.get_by_role("button", name="Authorize").first.click()
    page.get_by_label("auth-bearer-value").fill(new_key(api, "predict")["key"])
    page.get_by_role("button", name="Apply credentials").click()
    page.get_by_role("button", name="Close", exact=True).last.click()
    operation = page.locator("[id$='-list_models']")
    operation.locator(".opblock-summary-control").click()
    operation.get_by_role("button", name="Try it out").click()
    operation.get_by_role("button", name="Execute").click()
    expect(operation.locator(".live-responses-table tbody .response-col_status")).to_have_text(
        "200"
    )
