"""A bundle that is not as it was exported is refused before any kernel sees it."""

import io
import json
import zipfile
from dataclasses import replace

import numpy as np
import pytest
import scipy

from app import offline
from app.errors import InvalidInput, TooLarge
from app.exports.bundle import Bundle
from app.ml.model import load_model
from app.ml.online.blueprint import Blueprint
from app.ml.online.state import Delta
from app.ml.stored import load
from tests.support.images import zipped
from tests.support.live import Live, offers
from tests.support.saving import dump
from tests.support.service import fresh_name, ok, refusal
from tests.support.tables import houses


@pytest.fixture(scope="module")
def bundles(api):
    dataset, found = api.upload(houses()), {}
    for name in ("random_forest", "svm", "knn", "naive_bayes", "logistic_regression"):
        algorithm = {"name": name} | ({"kernel": "gaussian"} if name == "svm" else {})
        found[name] = api.train(dataset, target="sold", algorithm=algorithm)["name"]
    live = Live(api, api.train(dataset, target="sold", algorithm={"name": "naive_bayes"})["name"])
    live.learn(houses(5))
    found["continued"], found["live"] = live.name, Live.create(api).name
    Live(api, found["live"]).learn(offers(20))
    return {
        key: Bundle.unpack(api.get(f"/v1/models/{name}/export").content)
        for key, name in found.items()
    }


def changed(value, path, change):
    if not path:
        return change(value)
    first, _, rest = path.partition(".")
    if first.isdigit():
        return [changed(value[0], rest, change), *value[1:]]
    return replace(value, **{first: changed(getattr(value, first), rest, change)})


def setting(where, value):
    def change(array):
        array = array.copy()
        array[where] = value
        return array

    return change


def members_of(content):
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def with_far_column(X):
    sparse = scipy.sparse.csr_array(X)
    sparse.indices[0] = 10**6
    return sparse


ENCODER = "plan.steps.0.encoder"


@pytest.mark.parametrize(
    ("algorithm", "path", "change", "part"),
    [
        ("random_forest", "estimator.forest.nodes", setting("left", 10**8), "trees"),
        ("random_forest", "estimator.forest.nodes", setting("left", 1), "trees"),
        ("random_forest", "estimator.forest.nodes", setting("input", -1), "trees"),
        ("random_forest", "estimator.forest.roots", setting(-1, 10**8), "trees"),
        ("random_forest", "estimator.forest.first_outputs", setting(0, 1), "trees"),
        ("random_forest", "estimator.forest.values", lambda values: values[:1], "trees"),
        ("random_forest", "estimator.forest.inputs.input_of", setting(0, 99), "tree inputs"),
        ("svm", "estimator.expansion.vectors", lambda X: X[:, :1], "support vectors"),
        ("svm", "estimator.expansion.vectors", with_far_column, "support vectors"),
        ("svm", "estimator.expansion.similarity.degree", lambda _: 10**12, "kernel"),
        ("knn", "estimator.k", lambda _: 0, "neighbours"),
        ("knn", "estimator.X", lambda X: X.astype(np.float32), "neighbours"),
        ("naive_bayes", "estimator.counts.sums", lambda sums: sums[:, :1], "counts"),
        ("logistic_regression", f"{ENCODER}.places", setting(0, 10**6), "encoder"),
        ("logistic_regression", f"{ENCODER}.layout", setting((0, 1), -5), "encoder"),
        ("logistic_regression", f"{ENCODER}.layout", setting((..., 3), 10**6), "encoder"),
        ("logistic_regression", f"{ENCODER}.width", lambda _: 10**12, "features"),
        ("logistic_regression", "plan.steps.0.columns", lambda names: names[:1], "encoder"),
    ],
)
def test_an_array_out_of_bounds_is_refused(api, bundles, algorithm, path, change, part):
    bundle, name = bundles[algorithm], fresh_name()
    model = changed(load_model(algorithm, bundle.content), path, change)
    packed = replace(bundle, content=dump(model)).pack()
    assert f"in its {part}." in refusal(api.post(f"/v1/models/{name}/import", content=packed))
    assert api.get(f"/v1/models/{name}").status_code == 404


def test_the_trained_model_within_a_live_one_is_checked_too(bundles):
    blueprint = load(Blueprint, bundles["continued"].content)
    model = load_model("naive_bayes", blueprint.trained.tobytes())
    inner = dump(changed(model, f"{ENCODER}.places", setting(0, 10**6)))
    content = dump(replace(blueprint, trained=np.frombuffer(inner, np.uint8)))
    with pytest.raises(InvalidInput, match="encoder"):
        offline.load(replace(bundles["continued"], content=content).pack())


@pytest.mark.parametrize(
    ("row", "value", "error"),
    [(-1, 1.0, InvalidInput), (0, np.nan, InvalidInput), (2**40, 1.0, TooLarge)],
)
def test_a_live_state_is_checked(bundles, row, value, error):
    state = Delta({"weights": (np.array([row]), np.array([[value]]))}).encode()
    with pytest.raises(error, match=r"live state|unpacks"):
        offline.load(replace(bundles["live"], state=state).pack())


def test_what_is_no_bundle_is_refused(api, bundles):
    whole = bundles["knn"].pack()
    wrong_model = replace(bundles["knn"], content=bundles["svm"].content).pack()
    other_method = zipped(members_of(whole), zipfile.ZIP_BZIP2)
    for content in (b"", b"a,b\n1,2", whole[:-40], zipped({"x": "y"}), wrong_model, other_method):
        assert "not a fitserve bundle" in refusal(api.post("/v1/models/m/import", content=content))
    newer = zipped({"manifest.json": json.dumps({"format": 99})})
    assert "Upgrade" in refusal(api.post("/v1/models/m/import", content=newer))


def test_a_pickled_array_is_never_loaded(bundles):
    file = io.BytesIO()
    np.save(file, np.array([{"any": "object"}]), allow_pickle=True)
    members = members_of(bundles["knn"].content) | {"array_0.npy": file.getvalue()}
    with pytest.raises(InvalidInput) as refused:
        offline.load(replace(bundles["knn"], content=zipped(members, zipfile.ZIP_STORED)).pack())
    assert "allow_pickle=False" in str(refused.value.__cause__.__cause__)


def test_unpacking_is_bounded(api, bundles):
    large = zipped({"manifest.json": bytes(2**27 + 1)})
    assert "unpacks" in refusal(api.post("/v1/models/m/import", content=large), 413)
    packed_inside = replace(bundles["knn"], content=zipped(members_of(bundles["knn"].content)))
    with pytest.raises(InvalidInput, match="arrays"):
        offline.load(packed_inside.pack())


def described_as(bundle, part, fields):
    members = members_of(bundle.pack())
    manifest = json.loads(members["manifest.json"])
    manifest[part] |= fields
    return zipped(members | {"manifest.json": json.dumps(manifest)})


@pytest.mark.parametrize(
    ("part", "fields"),
    [
        ("document", {"features": ["other"]}),
        ("document", {"classes": [1, 2, 3]}),
        ("document", {"feature_types": 7}),
        ("document", {"metrics": {"train": {"rmse": "low"}}}),
        ("document", {"training_request": {"dataset": "someone-elses"}}),
        ("history", {"cost": ["high"]}),
    ],
)
def test_a_description_that_does_not_fit_is_refused(api, bundles, part, fields):
    packed = described_as(bundles["logistic_regression"], part, fields)
    assert "damaged" in refusal(api.post("/v1/models/m/import", content=packed))


def test_a_summary_is_made_afresh_and_odd_metrics_fail_no_plot(api, bundles):
    bundle, path = bundles["logistic_regression"], f"/v1/models/{fresh_name()}"
    ok(api.post(f"{path}/import", content=described_as(bundle, "summary", {"intercept": "x"})))
    assert ok(api.get(path))["summary"] == bundle.manifest.summary
    ok(api.post(f"{path}/import", content=described_as(bundle, "document", {"metrics": {}})))
    for part in ("plots", "plots/cost"):
        assert "imported" in refusal(api.get(f"{path}/{part}"))
