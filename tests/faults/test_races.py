"""Requests that collide end cleanly, on whichever worker they land."""

import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from tests.support.faults import LARGE_MODEL, large_table, loose_files, query
from tests.support.live import Live, offers
from tests.support.service import fresh_name, ok
from tests.support.tables import houses
from tests.support.traffic import Traffic
from tests.support.waiting import until

pytestmark = pytest.mark.own_storage


@pytest.fixture
def api(service):
    with Traffic(service):
        yield service.api
    service.settles()


def at_once(*calls):
    barrier = threading.Barrier(len(calls))

    def call(request):
        barrier.wait()
        return request()

    with ThreadPoolExecutor(len(calls)) as pool:
        return list(pool.map(call, calls))


def statuses(responses):
    return sorted(each.status_code for each in responses)


def test_one_of_racing_creates_wins_and_racing_trainings_each_get_a_version(api):
    request = {"name": fresh_name(), "algorithm": "logistic_regression", "target": "y"}
    created = at_once(*[partial(api.post, "/v1/models", json=request)] * 8)
    assert statuses(created) == [201] + [409] * 7

    train = partial(api.train, api.upload(houses(30)), model=fresh_name(), target="price")
    assert sorted(model["version"] for model in at_once(*[train] * 6)) == [1, 2, 3, 4, 5, 6]


def test_racing_repeats_store_one_file(api, large_dataset):
    name = api.train(large_dataset, target="y", **LARGE_MODEL)["name"]
    bundle = api.get(f"/v1/models/{name}/export?format=fitserve").content
    for path, content in [("/v1/datasets", b"x\n1\n"), (f"/v1/models/{name}/import", bundle)]:
        send = partial(api.post, path, content=content, headers={"Idempotency-Key": fresh_name()})
        first, *others = map(ok, at_once(*[send] * 4))
        assert others == [first] * 3


def test_deleting_what_is_in_use_never_gives_500(api):
    for _ in range(8):
        dataset = api.upload(houses(30))
        name = api.train(dataset, target="price", features=["area"])["name"]
        model, data = f"/v1/models/{name}", f"/v1/datasets/{dataset['id']}"
        both = {"model": name, "dataset": dataset["id"]}
        rows = {"rows": [{"area": 900, "price": 150_000}]}
        responses = at_once(
            partial(api.post, "/v1/jobs/evaluate?wait=60", json=both),
            partial(api.post, "/v1/jobs/train?wait=60", json=both | {"target": "price"}),
            partial(api.post, f"{model}/predict", json=rows | {"ids": [1]}),
            partial(api.post, f"{model}/learn", json=rows),
            partial(api.get, f"{model}/export?format=fitserve"),
            partial(api.get, f"{data}/rows"),
            partial(api.get, f"{data}/download"),
            *[partial(api.delete, path) for path in (model, model, data, data)],
        )
        for response in responses:
            assert response.status_code in (200, 204, 404, 409, 422), response.text
        for job in responses[:2]:
            assert job.status_code != 200 or job.json()["status"] == "succeeded", job.text


def test_a_delete_between_reading_a_row_and_opening_its_file_is_no_damage(service, large_dataset):
    api, dataset = service.api, service.api.upload(houses(30))
    name = api.train(large_dataset, target="y", **LARGE_MODEL)["name"]
    ((version,),) = query(service.folder, "SELECT id FROM versions WHERE model = ?", name)
    for path, use, words in [
        (f"/v1/datasets/{dataset['id']}", "rows", ["FROM datasets", dataset["id"]]),
        (f"/v1/models/{name}", "export?format=fitserve", ["version_contents.blob", version]),
    ]:
        with ThreadPoolExecutor(1) as pool:
            reading = service.trap(*words)
            used = pool.submit(api.get, f"{path}/{use}")
            reading.caught()
            deleted = api.delete(path)
            reading.release()
        assert (deleted.status_code, used.result().status_code) == (204, 404)


def test_a_job_whose_dataset_is_deleted_as_it_is_checked_is_refused(service):
    api, dataset = service.api, service.api.upload(houses(30))["id"]
    request = {"dataset": dataset, "model": fresh_name(), "target": "price"}
    with ThreadPoolExecutor(1) as pool:
        reading = service.trap("FROM datasets", dataset)
        submitted = pool.submit(api.post, "/v1/jobs/train", json=request)
        reading.caught()
        deleted = api.delete(f"/v1/datasets/{dataset}")
        reading.release()
    assert (deleted.status_code, submitted.result().status_code) == (204, 422)


def test_an_alias_and_the_deletion_of_its_version_never_both_succeed(api):
    for _ in range(10):
        model = Live.create(api)
        pointed, deleted = at_once(
            partial(api.put, f"{model.path}/aliases/production", json={"version": 1}),
            partial(api.delete, f"{model.path}@1"),
        )
        assert (pointed.status_code, deleted.status_code) in [(200, 409), (404, 204)]


def test_deleting_frees_the_disk(service):
    def used():
        pages = query(service.folder, "PRAGMA page_count")[0][0]
        blobs = sum(path.stat().st_size for path in service.folder.glob("blobs/*"))
        return blobs + pages * query(service.folder, "PRAGMA page_size")[0][0]

    api, before = service.api, used()
    dataset = api.upload(large_table())
    large = api.train(dataset, target="y", **LARGE_MODEL)
    features = [f"x{column}" for column in range(60)]
    inline = api.train(dataset, target="y", features=features, **LARGE_MODEL)
    live = Live.create(api)
    live.learn(offers(10))
    live.predict(offers(2000), ids=list(range(2000)))
    assert used() > before + 4_000_000
    for name in (large["name"], inline["name"], live.name):
        assert api.delete(f"/v1/models/{name}").status_code == 204
    assert api.delete(f"/v1/datasets/{dataset['id']}").status_code == 204
    assert used() < before + 100_000
    until(lambda: not loose_files(service.folder))
