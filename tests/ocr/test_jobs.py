import pytest

from app.jobs.kinds.ocr import OcrRequest
from app.jobs.kinds.ocr_evaluate import OcrEvaluateRequest
from app.web.examples import HOUSES
from benchmarks.photographs import close_ups, labelled_zip, scenes
from tests.support.images import upload_file, zipped
from tests.support.readers import FONT, ROUNDS, mixed_in, number
from tests.support.service import fresh_name, ok, refusal


@pytest.fixture(scope="module")
def files(api):
    photo = close_ups(FONT, number, 1, seed=903)[0].content
    contents = {
        "font": FONT,
        "words": b"north south",
        "photo": photo,
        "many photos": zipped({f"{at}.jpg": photo for at in range(501)}),
        "scenes": labelled_zip(scenes(FONT, number, 3, seed=904)),
    }
    return {name: upload_file(api, content)["id"] for name, content in contents.items()}


@pytest.fixture(scope="module")
def table_model(api):
    return api.train(HOUSES, target="price")


def test_a_reader_is_described_like_any_model(api, reader):
    model = ok(api.get(f"/v1/models/{reader}"))
    assert (model["task"], model["algorithm"]["name"]) == ("reading", "ocr")
    assert model["algorithm"]["rounds"] == model["request"]["rounds"] == ROUNDS
    assert model["metrics"]["validation"]["accuracy"] > 0.5
    assert model["summary"]["listed_words"] == 2
    assert [note.partition(" cannot")[0] for note in model["notes"]] == [
        "1 of the listed words",
        "1 of the labelled images",
    ]
    cost = ok(api.get(f"/v1/models/{reader}/history"))["cost"]
    assert cost[-1] < cost[0] / 2
    assert reader in [each["name"] for each in ok(api.get("/v1/models?limit=1000"))["items"]]
    assert [each["name"] for each in ok(api.get(f"/v1/models/{reader}/plots"))["items"]] == ["cost"]
    assert api.get(f"/v1/models/{reader}/plots/cost").is_success


def test_a_reader_has_versions_and_aliases(api, reader_bundle, table_model):
    place, photo = f"/v1/models/{fresh_name()}", close_ups(FONT, number, 1, seed=905)[0].content
    of_a_table = api.get(f"/v1/models/{table_model['name']}/export").content
    for bundle in (reader_bundle, reader_bundle, of_a_table):
        ok(api.post(f"{place}/import", content=bundle))
    for version in (1, 2):
        ok(api.put(f"{place}/aliases/production", json={"version": version}))
        assert ok(api.post(f"{place}/read", content=photo))["version"] == version
    moved = api.put(f"{place}/aliases/production", json={"version": 3})
    assert '"regression" instead of "reading"' in refusal(moved, 409)
    assert api.delete(f"{place}?force=true").status_code == 204
    refusal(api.post(f"{place}/read", content=photo), 404)


def test_what_takes_rows_refuses_a_reader(api, reader, table_model):
    place, rows = f"/v1/models/{reader}", {"rows": [{"x": 1}]}
    data = {"dataset": table_model["request"]["dataset"]}
    tensor = {"name": "x", "shape": [1], "datatype": "FP64", "data": [1]}
    answers = [
        *(api.post(f"{place}/{action}", json=rows) for action in ("predict", "learn")),
        api.post(f"{place}/reconstruct", json={"rows": [[1]]}),
        api.post(f"{place}/rank", json={"context": {}, "candidates": [{"x": 1}]}),
        api.post(f"{place}/snapshots"),
        api.post(f"{place}/rollback", json={"version": 1}),
        api.post("/v1/models", json={"name": fresh_name(), "start": reader}),
        api.get(f"{place}/recommendations?user=1"),
        api.get(f"{place}/export?format=onnx"),
        api.get(f"/v2/models/{reader}"),
        api.post(f"/v2/models/{reader}/infer", json={"inputs": [tensor]}),
        api.post(f"{place}/invocations", json={"dataframe_records": rows["rows"]}),
        api.post("/v1/jobs/diagnose", json={"model": reader}),
        api.post("/v1/jobs/evaluate", json={"model": reader} | data),
        api.post("/v1/jobs/predict", json={"model": reader, "output": "out"} | data),
        api.post("/v1/jobs/ceiling", json={"stages": [reader]} | data),
    ]
    for answer in answers:
        assert answer.status_code in (400, 422), (answer.url, answer.text)
        assert f"{place}/read" in answer.text, answer.url
    assert "no plot" in refusal(api.get(f"{place}/plots/residuals"), 404)
    assert "POST an image" in refusal(api.get(f"{place}/plots/stages"))


def test_what_takes_images_refuses_a_model_of_tables(api, table_model, files):
    name = table_model["name"]
    for answer in (
        api.post(f"/v1/models/{name}/read", content=b"image"),
        api.post(f"/v1/models/{name}/plots/stages", content=b"image"),
        api.post("/v1/jobs/ocr_evaluate", json={"model": name, "labelled": [files["scenes"]]}),
    ):
        assert "takes rows and no images" in refusal(answer)


def test_training_that_cannot_work_is_refused_at_once(api, files):
    def refused(status=422, **request):
        return refusal(api.post("/v1/jobs/ocr", json={"model": "never"} | request), status)

    assert 'No file "absent"' in refused(fonts=["absent"])
    assert 'is one image, and "fonts" takes a font' in refused(fonts=[files["photo"]])
    assert '"word_list" takes a word list' in refused(word_list=files["font"])
    assert '"backgrounds" takes one image' in refused(backgrounds=[files["scenes"]])
    assert '"labelled" takes a zip' in refused(labelled=[files["photo"]])
    assert "over 500 photos" in refused(413, backgrounds=[files["many photos"]])
    assert "€" in refused(fonts=[files["font"]], alphabet="12€")
    assert "alphabet" in refused(alphabet=" ")
    assert "invisible" in refused(alphabet="12\u200b")
    assert "No listed word" in refused(alphabet="012", word_list=files["words"])
    assert "FITSERVE_JOB_SECONDS" in refused(seconds=4000)
    assert '"seconds"' in refused(seconds=0)
    assert 'Did you mean "fonts"' in refused(font=files["font"])


def test_a_file_stays_while_a_job_uses_it(api):
    font = upload_file(api, FONT)
    request = OcrRequest.examples["digits"] | {"fonts": [font["name"]], "seconds": 600}
    job = ok(api.post("/v1/jobs/ocr", json=request))
    try:
        assert job["id"] in refusal(api.delete(f"/v1/files/{font['id']}"), 409)
    finally:
        ok(api.post(f"/v1/jobs/{job['id']}/cancel"))
    assert api.delete(f"/v1/files/{font['id']}").status_code == 204


def test_evaluation_on_scenes_scores_all_three_stages(api, reader, files):
    request = OcrEvaluateRequest.examples["meter"] | {"model": reader}
    job = api.job("ocr_evaluate", **request | {"labelled": [files["scenes"]]})
    result = job["result"]
    assert (result["images"], result["words"], result["notes"]) == (3, 9, [])
    assert min(result["metrics"].values()) > 0.5
    assert len(result["mistakes"]) == round(9 * (1 - result["metrics"]["word_accuracy"]))
    stages = {each["stage"]: each["score_if_perfect"] for each in result["stages"]}
    assert list(stages) == ["detection", "segmentation", "recognition"]
    assert min(stages.values()) > 0.7
    assert "End-to-end word_accuracy" in api.get(f"/v1/jobs/{job['id']}/plots/ceiling").text


def test_evaluation_counts_a_wrong_label_as_a_mistake(api, reader):
    content = close_ups(FONT, lambda random: "2048", 1, seed=906)[0].content
    table = "file,text\nright,2048\nwrong,2049\nspaced,20 48"
    members = dict.fromkeys(("right", "wrong", "spaced"), content) | {"labels.csv": table}
    labelled = [upload_file(api, zipped(members))["name"]]
    result = api.result("ocr_evaluate", model=reader, labelled=labelled, ignore=["spaces"])
    assert result["metrics"] == {
        "word_accuracy": 2 / 3,
        "character_accuracy": 11 / 12,
        "detection_precision": None,
        "detection_recall": None,
    }
    assert result["mistakes"] == [{"file": "wrong", "box": None, "text": "2049", "read": "2048"}]


def test_evaluation_on_images_that_were_trained_on_says_so(api, reader):
    labelled = [upload_file(api, mixed_in())["id"]]
    notes = api.result("ocr_evaluate", model=reader, labelled=labelled)["notes"]
    assert "was trained on" in notes[0]
