"""Every route of the application, as its router lists them, under each kind of key."""

import asyncio
import re
import socket
from contextlib import closing

import httpx
import pytest
from fastapi.routing import iter_route_contexts

from app.access import keys, rules
from app.access.gate import guarded
from app.main import build_api
from app.settings import Settings
from app.storage.migrate import migrate
from app.storage.store import Store
from tests.support.keys import OUTSIDE_NAME, bearer, client, holder
from tests.support.service import ok, refusal

HEALTH = {"/health", "/health/live", "/health/ready", "/v2/health/live", "/v2/health/ready"}
STATIC = {"/", "/console/{name}", "/console/sample.csv", "/docs", "/openapi.json"}
STATIC |= {"/static-offline-docs"}
# What each scope opens is stated here by path, and in the application by name.
ANY_KEY = (
    r"GET /(metrics|v1/algorithms|v2.*|v1/models"
    r"(/{\w+}(/(versions|aliases|history|status|events|ping|health|version))?)?)"
    r"|POST /v2/repository/index"
)
LIVE_VERSIONS = r"POST /v1/models(/{model}/(snapshots|rollback))?"
OPENED_BY = {
    "predict": r"\w+ /v1/models/{model}/(predict|rank|reconstruct|recommendations|similar|read"
    r"|invocations)|POST /v1/models/{model}/plots/stages|POST /v2/.*",
    "learn": LIVE_VERSIONS + r"|POST /v1/models/{model}/(learn|feedback)",
    "train": LIVE_VERSIONS + r"|\w+ /v1/(datasets|files|jobs).*|(PUT|DELETE) /v1/models/.*"
    r"|GET /v1/models/{model}/(export|plots.*)|POST /v1/models/{name}/import",
}


@pytest.fixture(scope="module")
def routes(tmp_path_factory):
    api = build_api(Settings(data_dir=tmp_path_factory.mktemp("routes")))
    found = list(iter_route_contexts(api.routes))
    assert {route.name for route in found} == set(rules.SCOPES)
    return [
        (method, route.path)
        for route in found
        for method in (route.methods or {"GET"}) - {"HEAD"}
        if route.path not in HEALTH | STATIC
    ]


def status(api, method, path, name="1"):
    return api.request(method, re.sub(r"{\w+}", name, path)).status_code


@pytest.mark.parametrize("key", [None, "fitserve_" + "0" * 64, "other"])
def test_no_route_is_open_but_health_and_static_pages(locked, routes, key):
    stranger = client(locked.api, key)
    assert len(routes) > 70
    for method, path in [*routes, ("HEAD", "/v1/datasets"), ("OPTIONS", "/v1/datasets")]:
        answer = stranger.request(method, re.sub(r"{\w+}", "1", path))
        assert answer.status_code == 401, (method, path)
        assert answer.headers["www-authenticate"].startswith("Bearer")
    for path in [*HEALTH - {"/health/ready"}, "/", "/docs", "/openapi.json", "/console/main.js"]:
        assert stranger.get(path).is_success


@pytest.mark.parametrize("scope", OPENED_BY)
def test_a_scope_opens_its_routes_and_no_others(locked, routes, scope):
    api = holder(locked.api, scope)
    for method, path in routes:
        opened = re.fullmatch(f"{ANY_KEY}|{OPENED_BY[scope]}", f"{method} {path}")
        assert (status(api, method, path) not in (401, 403)) == bool(opened), (method, path)


def test_a_key_for_one_model_opens_no_path_of_another(locked, routes):
    api = holder(locked.api, *OPENED_BY, models=["1"])
    of_models = [route for route in routes if "/models/{" in route[1]]
    assert len(of_models) >= 40
    for method, path in of_models:
        assert status(api, method, path, "1") != 403, (method, path)
        for other in ("2", "11", "2@1"):
            assert status(api, method, path, other) == 403, (method, path)


def test_without_a_key_nothing_is_told_apart(locked):
    stranger, first = client(locked.api), None
    for method, path, headers in [
        ("GET", "/v1/nothing", {}),
        ("GET", "/v1/datasets/", {}),
        ("PATCH", "/v1/datasets", {}),
        ("POST", "/health", {}),
        ("POST", "/v1/models/absent/predict", {"Host": OUTSIDE_NAME}),
        ("GET", "/v1/models", {"Host": "localhost"}),
        ("GET", "/v1/models", {"Host": "unlisted.example"}),
        ("GET", "/v1/models", {"Origin": "https://pages.example"}),
        ("GET", "/v1/models", {"Authorization": "Bearer"}),
    ]:
        detail = refusal(stranger.request(method, path, headers=headers), 401)
        assert detail == (first := first or detail)
    with socket.create_connection(("127.0.0.1", locked.port), timeout=60) as connection:
        connection.sendall(b"POST /v1/datasets HTTP/1.1\r\nHost: localhost\r\n")
        connection.sendall(b"Content-Length: 99999999999999\r\n\r\n")
        assert connection.recv(12) == b"HTTP/1.1 401"


def test_a_key_gets_the_routers_refusals(locked):
    api = holder(locked.api, "train")
    assert "no such path" in refusal(api.get("/v1/nothing"), 404)
    assert api.patch("/v1/datasets").headers["allow"] == "GET, POST"
    assert ok(api.get("/v1/datasets", headers={"Host": f"{OUTSIDE_NAME}:443"}))
    assert "Host" in refusal(api.get("/v1/datasets", headers={"Host": "unlisted.example"}), 403)


def test_a_new_route_is_for_admins(tmp_path, capsys):
    settings = Settings(host="0.0.0.0", data_dir=tmp_path)
    api = build_api(settings)
    api.get("/v1/unlisted")(lambda: "reached")

    def get(path, **headers):
        """Called in this process: nothing listens."""
        web = httpx.AsyncClient(transport=httpx.ASGITransport(guarded(api, api)), headers=headers)
        return asyncio.run(web.get(f"http://any-name.example{path}"))

    with closing(Store(settings)) as api.state.store:
        migrate(api.state.store.database)
        keys.show_first_key(api.state.store)
        with api.state.store.database.write() as connection:
            other = keys.add(connection, "other", OPENED_BY)["key"]
        assert get("/health").is_success
        assert get("/v1/unlisted", Host="localhost").status_code == 401
        assert ok(get("/v1/unlisted", **bearer(capsys.readouterr().out.split()[-1]))) == "reached"
        assert '"admin"' in refusal(get("/v1/unlisted", **bearer(other)), 403)
