import re

from tests.support.service import refusal


def test_the_page_may_run_only_its_own_files(api):
    page = api.get("/")
    policy = dict(
        rule.split(" ", 1) for rule in page.headers["content-security-policy"].split("; ")
    )
    assert policy["default-src"] == "'none'"
    assert policy["script-src"] == policy["style-src"] == policy["connect-src"] == "'self'"
    addresses = re.findall(r'(?:src|href)="([^#"]+)"', page.text)
    assert "console/main.js" in addresses
    assert all(api.get(f"/{address}").is_success for address in addresses)


def test_only_the_static_folder_is_served(api):
    for name in ("nothing.js", "endpoints.py", "..%2Fendpoints.py"):
        assert "no such path" in refusal(api.get(f"/console/{name}"), 404)
