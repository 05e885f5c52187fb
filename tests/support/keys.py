"""Keys for tests."""

import re

from tests.support.service import Api, fresh_name, ok

# A service that is otherwise open on loopback asks such a request for a key.
THROUGH_A_PROXY = {"X-Forwarded-For": "127.0.0.1"}
OUTSIDE_NAME = "models.example"
KEY = re.compile(r"fitserve_[0-9a-f]{64}")


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


def new_key(admin, *scopes, models=None, name=None):
    request = {"name": name or fresh_name("key"), "scopes": scopes, "models": models}
    return ok(admin.post("/v1/keys", json=request))


def client(api, key=None):
    """Another client of the same service. It keeps no connection, and so needs no closing."""
    headers = {"Connection": "close"} | (bearer(key) if key else {})
    return Api(base_url=api.base_url, timeout=api.timeout, headers=headers, verify=False)


def holder(admin, *scopes, **limits):
    return client(admin, new_key(admin, *scopes, **limits)["key"])
