import pytest

from tests.support.service import Service, ok, refusal


@pytest.mark.parametrize(
    "headers",
    [{"Host": "pages.example"}, {"Origin": "https://pages.example"}, {"Origin": "null"}],
)
@pytest.mark.parametrize("path", ["/v1/datasets", "/v1/models/any/predict"])
def test_a_web_page_cannot_drive_the_service(api, path, headers):
    assert refusal(api.post(path, content="a\n1\n", headers=headers), 403)


def test_its_own_pages_can(api):
    assert ok(api.get("/v1/datasets", headers={"Origin": str(api.base_url).rstrip("/")}))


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


def test_bodies_past_the_limits_are_refused_and_leave_nothing(tmp_path):
    with Service(tmp_path, max_upload_bytes=2000, max_request_bytes=1000) as service:
        for path, size, setting in [
            ("/v1/datasets", 2001, "MAX_UPLOAD_BYTES"),
            ("/v1/jobs/train", 1001, "MAX_REQUEST_BYTES"),
            ("/v1/models/any/predict", 1001, "MAX_REQUEST_BYTES"),
        ]:
            for content in (b"1" * size, iter([b"1" * size])):
                assert setting in refusal(service.api.post(path, content=content), 413)
        assert not list((tmp_path / "blobs").iterdir())
        assert service.api.upload("x\n" + "1\n" * 900)["rows"] == 900
