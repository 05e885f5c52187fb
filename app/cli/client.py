"""The service, as the commands reach it: over HTTP and in no other way."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO
from urllib.parse import quote

import httpx

from app.cli.failure import Failure, Interrupted, Unreachable
from app.cli.terminal import ShowProgress, progress_bar, spelled

Document = dict[str, Any]
Query = list[tuple[str, str]]

DEFAULT_URL = "http://127.0.0.1:8000"
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
# Reading a large upload takes as long as it takes.
_TIMEOUT = httpx.Timeout(None, connect=5)
_POLL_SECONDS = 0.25
_CHUNK_BYTES = 2**20


def path_of(collection: str, name: str, *rest: str) -> str:
    """Dots are escaped too, or the name `..` would lead to another path."""
    if not name or "/" in name or not name.isprintable():
        raise Failure(f'There is no "{name}" among the {collection}.', {"status": 404})
    return "/".join(["/v1", collection, quote(name, safe="@").replace(".", "%2E"), *rest])


def new_key() -> str:
    return uuid.uuid4().hex


def size_of(file: BinaryIO) -> int | None:
    return os.fstat(file.fileno()).st_size if file.seekable() else None


def _authorization() -> dict[str, str]:
    key = os.environ.get("FITSERVE_API_KEY", "").strip()
    if not (key.isascii() and key.isprintable()):
        raise Failure("FITSERVE_API_KEY holds more than a key. Copy the key again.")
    return {"Authorization": f"Bearer {key}"} if key else {}


class Client:
    def __init__(self) -> None:
        given = os.environ.get("FITSERVE_URL") or DEFAULT_URL
        try:
            url = httpx.URL(given if "://" in given else f"http://{given}")
        except httpx.InvalidURL as error:
            raise Failure(f"FITSERVE_URL is not an address such as {DEFAULT_URL}.") from error
        self.url = str(url.copy_with(username=None, password=None)).rstrip("/")
        is_local = url.host in _LOOPBACK
        self.identity = f"localhost:{url.port}{url.path}" if is_local else self.url
        # A proxy cannot reach this machine's loopback.
        self._http = httpx.Client(
            base_url=url, headers=_authorization(), timeout=_TIMEOUT, trust_env=not is_local
        )

    def call(self, method: str, path: str, key: str | None = None, **request: Any) -> Document:
        headers = {"Idempotency-Key": key} if key else {}
        with self._answer(method, path, headers=headers, **request) as response:
            return self._document(response) if response.read() else {}

    def items(self, path: str, **query: str) -> Iterator[Document]:
        while True:
            page = self.call("GET", path, params=query)
            yield from page["items"]
            if not page["next_cursor"]:
                return
            query["cursor"] = page["next_cursor"]

    def upload(self, file: BinaryIO, name: str, options: Query) -> Document:
        with progress_bar("Uploading") as show:
            query = [("name", name), *options]
            return self.call("POST", "/v1/datasets", params=query, content=_chunks(file, show))

    def download(self, dataset: str, format: str) -> Iterator[bytes]:
        path = path_of("datasets", dataset, "download")
        return self.stream("GET", path, params={"format": format})

    def stream(self, method: str, path: str, **request: Any) -> Iterator[bytes]:
        with self._answer(method, path, **request) as response:
            yield from response.iter_bytes()

    def discard(self, dataset: str) -> None:
        """Tidy up, without hiding whatever went wrong before."""
        with suppress(Failure):
            self.call("DELETE", path_of("datasets", dataset))

    def run_job(self, kind: str, request: Document, label: str) -> Document:
        """The job's result. Ctrl-C cancels it."""
        key = new_key()

        def submit() -> Document:
            return self.call("POST", f"/v1/jobs/{kind}", key, json=request)

        try:
            job = self._follow(submit(), label)
        except KeyboardInterrupt:
            # The key finds the job even if the first answer never arrived.
            job = self.call("POST", path_of("jobs", submit()["id"], "cancel"))
            if job["status"] == "cancelled":
                raise Interrupted(f"Job {job['id']} was cancelled.") from None
        if job["status"] == "cancelled":
            raise Failure(f"Job {job['id']} was cancelled by someone else.")
        if job["error"]:
            raise Failure(job["error"]["detail"], job["error"])
        result: Document = job["result"]
        return result

    def _follow(self, job: Document, label: str) -> Document:
        with progress_bar(label) as show:
            while job["status"] in ("queued", "running"):
                cost = "" if job["cost"] is None else f"cost {spelled(job['cost'])}"
                show(job["progress"], "queued" if job["status"] == "queued" else cost)
                try:
                    path = path_of("jobs", job["id"])
                    job = self.call("GET", path, params={"wait": _POLL_SECONDS})
                except Unreachable as error:
                    raise Unreachable(f"{error.detail} Job {job['id']} then goes on.") from error
        return job

    @contextmanager
    def _answer(self, method: str, path: str, **request: Any) -> Iterator[httpx.Response]:
        try:
            with self._http.stream(method, path, **request) as response:
                if not response.is_success:
                    response.read()
                    problem = self._document(response)
                    raise Failure(problem["detail"], problem)
                yield response
        except httpx.TransportError as error:
            raise Unreachable(
                f"No service answers at {self.url}. Start one with `fitserve serve`, "
                "or set FITSERVE_URL to where it runs."
            ) from error

    def _document(self, response: httpx.Response) -> Document:
        expected = "application/json" if response.is_success else "application/problem+json"
        if response.headers.get("content-type") != expected:
            raise Unreachable(
                f"What answers at {self.url} (with {response.status_code}) is not fitserve. "
                "Start it with `fitserve serve`, and set FITSERVE_URL to where it runs."
            )
        document: Document = response.json()
        return document


def _chunks(file: BinaryIO, show: ShowProgress) -> Iterator[bytes]:
    size, sent = size_of(file), 0
    while chunk := file.read(_CHUNK_BYTES):
        yield chunk
        sent += len(chunk)
        show(sent / size if size else None, "")
    show(None, "reading the table")
