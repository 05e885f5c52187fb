import csv
import io
import json
import re
import subprocess

import pytest
from playwright.sync_api import expect

from app.web.examples import HOUSES, RATINGS
from tests.support.service import Service, fresh_name, ok

AWKWARD = '<img src=x onerror=alert(1)> it\'s "$(echo no)" `x` & 50% #1?'


def button(page, name):
    return page.get_by_role("button", name=name, exact=True).first


def link(page, name):
    return page.get_by_role("link", name=name, exact=True).first


def form_of(page, label):
    return page.locator("form", has=button(page, label)).first


def run_curl(part, folder=None):
    """The answer to the command that this part of the page shows."""
    command = part.locator(".curl code").first.text_content()
    done = subprocess.run(["sh", "-c", command], cwd=folder, capture_output=True, check=True)
    return json.loads(done.stdout)


def press(page, target):
    """Reach it with Tab alone, and press Enter."""
    target.wait_for()
    for _ in range(60):
        if target.evaluate("element => element === document.activeElement"):
            return page.keyboard.press("Enter")
        page.keyboard.press("Tab")
    pytest.fail(f"Tab never reaches {target}")


def assert_settles_well(page):
    """All has loaded without a fault, fits the window and has a name for screen readers."""
    expect(page.locator("main[inert], .loading")).to_have_count(0)
    assert page.get_by_role("alert").all_text_contents() == []
    assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]
    controls = page.locator("input:not([hidden]), select, textarea")
    assert controls.evaluate_all("all => all.every(each => each.labels.length)")


def test_from_an_empty_service_to_a_better_model_by_keyboard(page, tmp_path):
    with Service(tmp_path) as service:
        page.goto(service.url)
        expect(page.get_by_text("Nothing is here yet")).to_be_visible()
        assert run_curl(form_of(page, "Load the sample"))["rows"] == 600
        press(page, button(page, "Load the sample"))
        expect(page.get_by_role("img", name="Histogram")).to_be_visible()
        assert_settles_well(page)

        press(page, link(page, "Predict price"))
        press(page, button(page, "Train"))
        expect(page.get_by_role("img", name="Residuals")).to_be_visible()
        first = ok(service.api.get("/v1/models/sample-houses-price"))["metrics"]["test"]["rmse"]
        expect(page.locator(".figures")).to_contain_text(f"RMSE{first:,.0f}")
        assert_settles_well(page)

        press(page, link(page, "Diagnosis"))
        press(page, button(page, "Diagnose"))
        expect(page.get_by_role("heading", name="Too simple")).to_be_visible()
        assert_settles_well(page)
        press(page, button(page, "Apply"))
        expect(page.locator("h1")).to_contain_text("v2")

        press(page, link(page, "Versions"))
        better = page.get_by_role("row", name="Version 2")
        expect(better.locator("mark")).to_have_count(3)
        expect(page.locator("mark")).to_have_count(3)
        press(page, button(page, "Move the alias"))
        expect(better).to_contain_text("production")
        assert ok(service.api.get("/v1/models/sample-houses-price@production"))["version"] == 2
        assert_settles_well(page)

        press(page, link(page, "Predict"))
        page.get_by_label("Explain the answer").press("Space")
        press(page, button(page, "Predict"))
        (price,) = run_curl(form_of(page, "Predict"))["predictions"]
        expect(page.locator(".answer")).to_contain_text(f"price{price:,.0f}What moved the score")
        assert_settles_well(page)

    press(page, link(page, "Home"))
    expect(page.get_by_role("alert")).to_contain_text("The service does not answer")
    expect(button(page, "Try again")).to_be_visible()


def test_awkward_text_stays_text_on_the_page_and_in_the_shell(page, api, tmp_path):
    text = io.StringIO()
    rows = [[number % 7, AWKWARD if number % 7 > 2 else "<b>no</b>"] for number in range(40)]
    csv.writer(text).writerows([["__proto__", AWKWARD], *rows])
    file = tmp_path / f"-{AWKWARD}.csv"
    file.write_text(text.getvalue())
    page.goto("/")
    dropped = page.evaluate_handle(
        """([name, text]) => {
          const transfer = new DataTransfer();
          transfer.items.add(new File([text], name));
          return transfer;
        }""",
        [file.name, text.getvalue()],
    )
    home = page.locator("main > div").element_handle()
    page.locator(".drop").dispatch_event("drop", {"dataTransfer": dropped})
    expect(page.locator("h1")).to_have_text(file.stem)
    command = home.query_selector(".curl code").text_content()
    again = json.loads(subprocess.check_output(["sh", "-c", command], cwd=tmp_path))
    assert (again["name"], again["rows"]) == (file.stem, 40)
    assert_settles_well(page)

    link(page, f"Predict {AWKWARD}").click()
    page.get_by_label("Model name").fill(fresh_name())
    job = run_curl(form_of(page, "Train"))
    assert job["request"]["target"] == AWKWARD
    page.goto(f"/#/jobs/{job['id']}")
    link(page, "Predict").click()
    page.get_by_label("__proto__").fill("6")
    button(page, "Predict").click()
    expect(page.locator(".answer .figures dd")).to_have_text(AWKWARD)
    assert run_curl(form_of(page, "Predict"))["predictions"] == [AWKWARD]
    expect(page.locator("main img, main b")).to_have_count(0)
    assert_settles_well(page)


def test_a_refused_file_says_why_and_options_overrule_the_reader(page):
    def choose(content):
        file = {"name": "codes.csv", "mimeType": "text/csv", "buffer": content}
        page.locator("input[type=file]").set_input_files(file)

    page.goto("/")
    choose(b"")
    expect(page.get_by_role("alert")).to_contain_text("empty")
    page.get_by_text("Reading options").click()
    page.get_by_label("missing").fill("-200")
    choose(b"level,size\n-200,1\n3,2\n")
    expect(page.get_by_role("row", name="level").first).to_contain_text("1 missing")


def test_the_form_has_every_setting_of_every_algorithm(page, api):
    page.goto(f"/#/train/{api.upload(HOUSES)['id']}")
    labels = page.locator("section", has_text="How to learn it").locator("label code")
    for algorithm in ok(api.get("/v1/algorithms"))["items"]:
        page.get_by_label("Algorithm").select_option(algorithm["name"])
        settings = algorithm["settings"]
        assert set(labels.all_text_contents()) == set(settings["properties"]) - {"name"}
        at_once = labels.filter(visible=True).all_text_contents()
        assert set(settings["examples"][0]) - {"name"} <= set(at_once)
        assert len(at_once) <= 6


def test_training_again_starts_from_the_same_request(page, api):
    model = api.train(
        HOUSES,
        target="price",
        features=["area", "district"],
        algorithm={"name": "linear_regression", "l1": None, "intercept": False, "l2": 0.5},
        prepare={"derived": {"root": "sqrt(area)"}, "scale": "range"},
        validation={"method": "kfold", "folds": 3},
        seed=7,
    )
    page.goto(f"/#/models/{model['name']}")
    link(page, "Train again").click()
    assert run_curl(form_of(page, "Train"))["request"] == model["training_request"]

    page.get_by_label("Model name").fill("no spaces")
    button(page, "Train").click()
    expect(page.get_by_role("alert")).to_contain_text("A name starts with a letter or digit")


def test_the_cost_falls_live_until_the_job_is_cancelled(page, api):
    slow = {"solver": "gradient_descent", "learning_rate": 1e-6, "max_iterations": 10**7}
    request = {
        "dataset": api.upload(HOUSES)["id"],
        "model": fresh_name(),
        "target": "price",
        "algorithm": {"name": "linear_regression", "tolerance": 0, **slow},
    }
    job = ok(api.post("/v1/jobs/train", json=request))
    try:
        page.goto(f"/#/jobs/{job['id']}")
        line = page.locator(".chart polyline")
        expect(line).to_have_attribute("points", re.compile(r"(\S+ ){3}"))
        depths = [float(point.split(",")[1]) for point in line.get_attribute("points").split()]
        assert depths == sorted(depths)
        assert depths[0] < depths[-1]
        assert_settles_well(page)
        button(page, "Cancel").click()
        link(page, "Change the settings").click()
        expect(page.get_by_label("max_iterations")).to_have_value("10000000")
        assert ok(api.get(f"/v1/jobs/{job['id']}"))["status"] == "cancelled"
    finally:
        api.post(f"/v1/jobs/{job['id']}/cancel")


def test_a_trained_model_goes_live_and_is_watched(page, api):
    name = api.train(HOUSES, target="sold_quickly")["name"]
    page.goto(f"/#/models/{name}/live")
    page.get_by_label("Rows").fill("\n".join(json.dumps(row) for row in HOUSES[:2]))
    button(page, "Learn").click()
    examples = page.locator(".figures dd").first
    expect(examples).to_have_text("32")
    ok(api.post(f"/v1/models/{name}/learn", json={"rows": HOUSES}))
    expect(examples).to_have_text("62")
    expect(page.get_by_role("img", name="Recent cost")).to_be_visible()
    assert_settles_well(page)
    for tab in ("Overview", "Diagnosis", "Predict", "Versions"):
        link(page, tab).click()
        expect(link(page, tab)).to_be_focused()
        assert_settles_well(page)


def test_an_alias_that_would_break_callers_moves_only_when_forced(page, api):
    name = api.train(HOUSES, target="price")["name"]
    ok(api.put(f"/v1/models/{name}/aliases/production", json={"version": 1}))
    api.train(HOUSES, model=name, target="area")
    page.goto(f"/#/models/{name}@2/versions")
    button(page, "Move the alias").click()
    expect(page.get_by_role("alert")).to_contain_text("would break callers")
    expect(page.locator("mark")).to_have_count(0)
    page.get_by_label("Even if callers would break").check()
    assert run_curl(form_of(page, "Move the alias"))["previous"] == 1

    page.goto(f"/#/models/{name}@1/versions")
    page.once("dialog", lambda dialog: dialog.accept())
    button(page, "Delete version 1").click()
    expect(page.get_by_role("rowheader")).to_have_text(["Version 2production"])
    page.go_back()
    expect(page.get_by_role("alert")).to_contain_text(name)


@pytest.mark.parametrize(
    ("rows", "request_", "action", "shown"),
    [
        (HOUSES, {"algorithm": {"name": "kmeans", "k": 2}}, "Predict", r"^Cluster[01]"),
        (HOUSES, {"algorithm": {"name": "pca", "components": 2}}, "Predict", r"\d; -?\d"),
        (HOUSES, {"algorithm": "gaussian_anomaly"}, "Predict", "This row is(normal|an anomaly)"),
        (RATINGS, {"algorithm": "collaborative_filtering", "target": "rating"}, "Recommend", r"\d"),
    ],
)
def test_other_tasks_answer_once_their_dataset_is_gone(page, api, rows, request_, action, shown):
    model = api.train(rows, **request_)
    api.delete(f"/v1/datasets/{model['training_request']['dataset']}").raise_for_status()
    page.goto(f"/#/models/{model['name']}/predict")
    button(page, action).click()
    expect(form_of(page, action).locator(".outcome")).to_have_text(re.compile(shown))
    assert_settles_well(page)


def test_jobs_from_other_clients_lead_to_their_results(page, api):
    dataset = api.upload(HOUSES)
    name, output = api.train(dataset, target="price")["name"], fresh_name()
    job = api.job("evaluate", model=name, dataset=dataset["id"])
    page.goto(f"/#/jobs/{job['id']}")
    expect(page.locator(".figures")).to_contain_text(f"{job['result']['metrics']['mae']:,.0f}")
    api.result("predict", model=name, dataset=dataset["id"], output=output)
    link(page, "Home").click()
    link(page, f"Predict {name}").click()
    link(page, "Open the predictions").click()
    expect(page.locator("h1")).to_have_text(output)

    histogram = page.locator("figure", has_text="Histogram")
    with page.expect_response(re.compile(r"histogram\?column=prediction")) as drawn:
        histogram.get_by_label("column").select_option("prediction")
    assert drawn.value.ok
    histogram.get_by_role("button", name="Histogram").click()
    assert histogram.get_by_role("img").bounding_box()["width"] > page.viewport_size["width"]
    assert_settles_well(page)


def test_work_done_elsewhere_is_shown_and_dates_are_plain(page, api):
    rows = [{"day": f"2024-01-{day:02}", "sold": day + day % 3} for day in range(1, 31)]
    dataset = api.upload(rows)
    name = api.train(dataset, target="sold")["name"]
    job = ok(api.post("/v1/jobs/diagnose?wait=120", json={"model": name}))
    page.goto(f"/#/datasets/{dataset['id']}")
    expect(page.get_by_role("rowheader", name="2024-01-02", exact=True)).to_be_visible()
    page.goto(f"/#/models/{name}/diagnosis")
    expect(page.get_by_text(job["result"]["reason"])).to_be_visible()
