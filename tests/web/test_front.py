from tests.support.service import Service, refusal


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
