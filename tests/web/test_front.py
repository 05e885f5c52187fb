import re

from app.web.examples import HOUSES
from tests.support.service import refusal


def test_every_error_is_a_problem_document(api):
    assert "/docs" in refusal(api.get("/v1/nothing"), 404)
    assert "method" in refusal(api.patch("/v1/datasets"), 405)
    assert "not valid JSON" in refusal(api.post("/v1/jobs/train", content="{'a': 1}"))
    assert '"dataset" is required' in refusal(api.post("/v1/jobs/train", json={"model": "m"}))
    assert '"limit"' in refusal(api.get("/v1/jobs?limit=0"))


def test_json_needs_no_content_type(api):
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    response = api.post("/v1/jobs/train", content='{"model": "m"}', headers=form)
    assert '"dataset" is required' in refusal(response)


def test_no_answer_can_act_as_a_page(api):
    dataset = api.upload(HOUSES)["id"]
    for part in ("plots/histogram", "download", "absent"):
        headers = api.get(f"/v1/datasets/{dataset}/{part}").headers
        assert headers["x-content-type-options"] == "nosniff"
        assert re.fullmatch("default-src 'none';.* sandbox.*", headers["content-security-policy"])
