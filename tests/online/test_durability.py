"""Crashes, several workers, overload, and what keeps the disk flat."""

import itertools
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import httpx
import numpy as np
import pytest

from tests.support.live import Live, Stream, offers
from tests.support.service import Api, Service, frame, ok, refusal
from tests.support.waiting import until


def test_every_acknowledged_event_counts_once_across_kills(tmp_path):
    """Each event has a category of its own, so naive Bayes keeps a count for each."""
    stop, acknowledged = threading.Event(), {}

    def write(writer):
        with Api(base_url=service.url, timeout=30) as api:
            for number in itertools.count():
                event = f"{writer}-e{number}"
                while event not in acknowledged:
                    try:
                        answer = Live(api, model.name).learn([{"event": event, "y": 1}], key=event)
                        acknowledged[event] = answer
                    except httpx.TransportError:
                        time.sleep(0.05)
                if stop.wait(0.03):
                    return

    with Service(tmp_path, workers=2) as service, ThreadPoolExecutor(6) as pool:
        model = Live.create(service.api, "naive_bayes", weights="w")
        model.learn([{"event": "first", "y": 1, "w": 0}])
        writers = [pool.submit(write, writer) for writer in range(6)]
        try:
            for _ in range(3):
                wanted = len(acknowledged) + 40
                until(lambda wanted=wanted: len(acknowledged) >= wanted)
                service.kill()
                service.start()
        finally:
            stop.set()
        for writer in writers:
            writer.result()
        seen = sorted(answer["examples_seen"] for answer in acknowledged.values())
        assert seen == list(range(2, len(acknowledged) + 2))
        counts = {
            name.removeprefix("event="): feature["count"]["1"]
            for name, feature in model.get()["summary"]["features"].items()
        }
        assert counts == {"first": 0} | dict.fromkeys(acknowledged, 1)
        event, answer = next(iter(acknowledged.items()))
        assert model.learn([{"event": event, "y": 1}], key=event) == answer


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    """Two workers, with limits that a test can reach."""
    limits = {"max_waiting_updates": 3, "idempotency_keys": 20, "max_pending_rows": 10}
    with Service(tmp_path_factory.mktemp("small"), workers=2, **limits) as service:
        yield service


def anew(service, model):
    """Through a new connection, which either worker may take."""
    api = Api(base_url=service.url, timeout=60, headers={"Connection": "close"}, verify=False)
    return closing(api), Live(api, model.name)


def test_any_worker_reflects_an_update_at_once_and_a_restart_changes_nothing(small):
    rows, unbroken = offers(60), Stream()
    client, model = anew(small, Live.create(small.api))
    with client:
        for row in rows[:30]:
            assert model.learn([row])["metrics"] == unbroken.learn([row])["metrics"]
            expected = unbroken.predict(rows[:2])["probabilities"].tolist()
            assert model.predict(rows[:2])["probabilities"] == expected
        model.predict(rows[30:31], ids=["late"])
        small.kill()
        small.start()
        assert model.feedback({"late": rows[30]["y"]})["learned"] == 1
        assert model.learn(rows[31:])["metrics"] == unbroken.learn(rows[30:])["metrics"]
        assert (
            model.predict(rows)["probabilities"] == unbroken.predict(rows)["probabilities"].tolist()
        )


def test_overload_is_answered_429_and_teaches_nothing(small):
    model = Live.create(small.api)
    model.learn(offers(1))
    with ThreadPoolExecutor(12) as pool:
        # Holding a lock stands in for a slow disk.
        with small.database() as connection:
            on_postgres = "FITSERVE_DATABASE_URL" in small.environment
            connection.execute(
                "BEGIN; LOCK journal IN SHARE MODE" if on_postgres else "BEGIN IMMEDIATE"
            )
            sent = [pool.submit(model.post, "learn", rows=offers(1)) for _ in range(12)]
            until(lambda: sum(each.done() for each in sent) >= 6)
        answers = [each.result() for each in sent]
    refused = [answer for answer in answers if not answer.is_success]
    assert len(refused) >= 6
    assert all("waiting" in refusal(each, 429) and each.headers["retry-after"] for each in refused)
    assert model.get()["examples_seen"] == 13 - len(refused)


def test_the_journal_is_folded_and_keeps_no_example(small):
    client, model = anew(small, Live.create(small.api, "linear_regression"))
    X = np.random.default_rng(0).normal(size=(30, 1000))
    rows, unbroken = frame(X, X[:, 0]), Stream("linear_regression")
    mine = f"version_id = (SELECT id FROM versions WHERE model = '{model.name}')"
    with client:
        for row in range(30):
            model.learn(rows[row : row + 1])
        until(lambda: small.query(f"SELECT count(*) FROM journal WHERE {mine}")[0][0] < 15)
        unbroken.learn(rows)
        for _ in range(6):
            expected = unbroken.predict(rows[:1])["predictions"].tolist()
            assert model.predict(rows[:1])["predictions"] == expected
        stored = b"".join(row[0] for row in small.query(f"SELECT delta FROM journal WHERE {mine}"))
        assert X[5, 7].tobytes() not in stored
        small.api.delete(model.path)
        assert (
            small.query("SELECT * FROM journal WHERE version_id NOT IN (SELECT id FROM versions)")
            == []
        )


def test_a_large_state_is_folded_into_a_blob_that_goes_with_its_model(small):
    model, unbroken = Live.create(small.api), Stream()
    rows = [{"tags": [f"tag{tag}" for tag in range(12_000)], "y": y} for y in (False, True)]
    journal = f"FROM journal JOIN versions ON id = version_id WHERE model = '{model.name}'"

    def folded():
        found = small.query(f"SELECT blob {journal} ORDER BY journal.sequence")
        return found[0][0] if found[0][0] not in blobs else None

    blobs = []
    while len(blobs) < 2:
        assert model.learn(rows)["metrics"] == unbroken.learn(rows)["metrics"]
        blobs += filter(None, [folded()])
        assert unbroken.status()["examples_seen"] < 400
    small.kill()
    small.start()
    assert model.predict(rows)["probabilities"] == unbroken.predict(rows)["probabilities"].tolist()
    small.api.delete(model.path).raise_for_status()
    until(lambda: not [path for blob in blobs for path in small.folder.glob(f"*/{blob}")])


def test_keys_are_bounded_in_number(small):
    model, row = Live.create(small.api), offers(1)
    for number in range(30):
        model.learn(row, key=f"key-{number}")
    assert model.learn(row, key="key-10")["examples_seen"] == 11
    assert model.learn(row, key="key-0")["examples_seen"] == 31
    until(lambda: small.query("SELECT count(*) FROM receipts")[0][0] <= 20)


def test_pending_rows_are_bounded_in_number(small):
    model = Live.create(small.api)
    model.predict(offers(15), ids=list(range(15)))
    until(lambda: model.get("status")["pending"] == 10)
    assert model.feedback(dict.fromkeys(range(15), True))["unknown"] == [0, 1, 2, 3, 4]


def test_a_damaged_journal_gives_an_error_and_no_prediction(small):
    model = Live.create(small.api)
    model.learn(offers(20))
    live = ok(model.post("snapshots"))["live_version"]
    # No worker has loaded the new version yet.
    small.query(
        "UPDATE journal SET delta = substr(delta, 1, length(delta) - 1) WHERE version_id = "
        f"(SELECT id FROM versions WHERE model = '{model.name}' AND number = {live})",
    )
    assert "damaged" in refusal(model.post("predict", rows=offers(1)), 500)
    ok(model.post("rollback", version=1))
    assert model.learn(offers(1))["examples_seen"] == 21
