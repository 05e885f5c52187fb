"""A mixed load that remembers what it was told, for the fault tests and the soak.

Like a careful client, it repeats a request under its key until it is answered. It deletes what it
makes, so a service under this load should not grow.
"""

import itertools
import threading
import time
from collections import Counter, deque
from concurrent.futures import ThreadPoolExecutor

import httpx

from tests.support.live import Live, offers
from tests.support.service import Api, fresh_name, ok
from tests.support.tables import houses
from tests.support.waiting import until

STREAMS = ("uploads", "jobs", "predictions", "learning", "late_labels")
_KEPT = 2
_OFFERS = offers(200)


class _StoppedError(Exception):
    pass


class Traffic:
    """`excused` lists the statuses that a fault may cause; "lost" stands for no answer at all."""

    def __init__(self, service, excused=(), streams=STREAMS, pause=0.05, rows=50, algorithms=None):
        self.statuses, self.rounds = Counter(), Counter()
        self._service, self._excused, self._streams, self._pause = service, excused, streams, pause
        self._algorithms = itertools.cycle(algorithms or ["linear_regression"])
        self._table = houses(rows).to_csv(index=False).encode()
        self._uploads, self._versions = deque(), deque()
        self._stopping, self._lock = threading.Event(), threading.Lock()
        api = service.api
        self._dataset = api.upload(self._table)
        self._frozen = api.train(self._dataset, target="price")["name"]
        self._rows = houses(3, seed=1).to_dict("records")
        self._expected = api.predict(self._frozen, self._rows)
        self._trained, self._live = fresh_name("trained"), Live.create(api)
        self._learned = self._live.learn(_OFFERS[:10])["learned"]

    def __enter__(self):
        self._pool = ThreadPoolExecutor(len(self._streams))
        self._running = [self._pool.submit(self._run, stream) for stream in self._streams]
        try:
            self.goes_on()
        except BaseException:
            self.__exit__(True)
            raise
        return self

    def __exit__(self, failed, *error):
        self._abandoned = bool(failed)
        self._stopping.set()
        self._pool.shutdown()
        if not failed:
            self.raise_failures()
            self._check_nothing_is_lost()

    def goes_on(self):
        """Waits until every stream has ended another round."""
        before = self.rounds.copy()

        def moved():
            self.raise_failures()
            return all(self.rounds[stream] > before[stream] for stream in self._streams)

        until(moved, 120)

    def raise_failures(self):
        for stream in self._running:
            if stream.done():
                stream.result()

    def _check_nothing_is_lost(self):
        api = self._service.api
        assert self._live.get()["examples_seen"] == self._learned
        for dataset in self._uploads:
            assert ok(api.get(f"/v1/datasets/{dataset['id']}")) == dataset
            assert ok(api.get(f"/v1/datasets/{dataset['id']}/rows?limit=1"))["items"]
        if self._versions:
            listed = ok(api.get(f"/v1/models/{self._trained}/versions"))["items"]
            assert sorted(each["version"] for each in listed) == list(self._versions)

    def _run(self, stream):
        with Api(base_url=self._service.url, timeout=120) as api:
            while not self._stopping.wait(self._pause):
                getattr(self, f"_{stream}_stream")(api)
                self.rounds[stream] += 1

    def _call(self, api, method, path, **request):
        headers = {"Idempotency-Key": fresh_name("key")} if path != self._predict_path else {}
        for tries in itertools.count():
            try:
                response = api.request(method, path, headers=headers, **request)
            except httpx.TransportError as error:
                status, response = "lost", repr(error)
            else:
                status = response.status_code
            with self._lock:
                self.statuses[status] += 1
            if status in (200, 201):
                return response.json()
            if status == 204 or (method == "DELETE" and status == 404 and tries):
                return None
            told = getattr(response, "text", response)
            assert status == 202 or status in self._excused, f"{method} {path}: {status} {told}"
            if self._stopping.is_set() and self._abandoned:
                raise _StoppedError
            time.sleep(0.1)
        return None

    @property
    def _predict_path(self):
        return f"/v1/models/{self._frozen}/predict"

    def _job(self, api, kind, **request):
        while True:
            request |= {"dataset": self._dataset["id"]}
            job = self._call(api, "POST", f"/v1/jobs/{kind}?wait=10", json=request)
            if job["status"] == "succeeded":
                return job["result"]
            assert job["error"]["status"] in self._excused, job["error"]

    def _count_learned(self, answer, rows):
        assert answer["learned"] == rows
        with self._lock:
            self._learned += rows

    def _uploads_stream(self, api):
        self._uploads.append(self._call(api, "POST", "/v1/datasets", content=self._table))
        if len(self._uploads) > _KEPT:
            self._call(api, "DELETE", f"/v1/datasets/{self._uploads.popleft()['id']}")

    def _jobs_stream(self, api):
        request = {"model": self._trained, "target": "price", "algorithm": next(self._algorithms)}
        self._versions.append(self._job(api, "train", **request)["version"])
        self._call(api, "POST", f"/v1/models/{self._trained}/predict", json={"rows": self._rows})
        scored = self._job(api, "predict", model=self._trained, output="scored")
        self._call(api, "DELETE", f"/v1/datasets/{scored['dataset']}")
        if len(self._versions) > _KEPT:
            self._call(api, "DELETE", f"/v1/models/{self._trained}@{self._versions.popleft()}")

    def _predictions_stream(self, api):
        answer = self._call(api, "POST", self._predict_path, json={"rows": self._rows})
        assert answer == self._expected

    def _learning_stream(self, api):
        rows = [_OFFERS[self.rounds["learning"] % len(_OFFERS)]]
        answer = self._call(api, "POST", f"{self._live.path}/learn", json={"rows": rows})
        self._count_learned(answer, 1)

    def _late_labels_stream(self, api):
        row, row_id = _OFFERS[self.rounds["late_labels"] % len(_OFFERS)], fresh_name("row")
        self._call(api, "POST", f"{self._live.path}/predict", json={"rows": [row], "ids": [row_id]})
        labels = {"labels": [{"id": row_id, "value": row["y"]}]}
        self._count_learned(self._call(api, "POST", f"{self._live.path}/feedback", json=labels), 1)
