import pytest

from app.access.sites import Sites
from app.settings import Settings
from tests.support.service import ok, refusal

EMBEDDED = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "image"}


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "pages.example"},
        {"Host": "localhost.pages.example"},
        {"Origin": "https://pages.example"},
        {"Origin": "http://127.0.0.1:1", "Sec-Fetch-Site": "same-site"},
        {"Origin": "http://["},
        {"Origin": "null"},
        EMBEDDED,
    ],
)
@pytest.mark.parametrize("path", ["/v1/datasets", "/v1/models/any/predict"])
def test_a_web_page_cannot_drive_the_service(api, path, headers):
    assert refusal(api.post(path, content="a\n1\n", headers=headers), 403)


def test_its_own_pages_can_and_others_may_link_to_it(api):
    assert ok(api.get("/v1/datasets", headers={"Origin": str(api.base_url).rstrip("/")}))
    assert api.get("/", headers=EMBEDDED | {"Sec-Fetch-Dest": "document"}).is_success


def preflight(api, origin):
    asked = {"Access-Control-Request-Method": "POST", "Origin": origin}
    asked["Access-Control-Request-Headers"] = "authorization"
    return api.options("/v1/datasets", headers=asked)


def test_cors_is_closed_but_to_listed_origins(api, locked):
    assert "access-control-allow-origin" not in preflight(api, "https://shop.example").headers
    for origin, granted in (("https://shop.example", True), ("https://pages.example", False)):
        called = locked.api.get("/v1/datasets", headers={"Origin": origin})
        for answer in (preflight(locked.api, origin), called):
            assert answer.is_success == granted
            assert answer.headers.get("access-control-allow-origin") == (
                origin if granted else None
            )


@pytest.mark.parametrize(
    ("settings", "needed"),
    [
        ({}, False),
        ({"host": "localhost"}, False),
        ({"host": "::1", "allowed_hosts": "127.0.0.2"}, False),
        ({"cors_origins": "https://shop.example"}, False),
        ({"host": "0.0.0.0"}, True),
        ({"host": "::"}, True),
        ({"host": ""}, True),
        ({"host": "192.0.2.7"}, True),
        ({"host": "models.example"}, True),
        ({"allowed_hosts": "localhost, models.example"}, True),
        ({"cors_origins": "*"}, True),
    ],
)
def test_where_keys_are_needed(settings, needed):
    assert Sites(Settings(**settings)).need_keys == needed
