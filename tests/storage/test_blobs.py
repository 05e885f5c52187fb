"""A shared folder and an S3 bucket, as two hosts and another installation use them."""

import os
import time
from contextlib import closing

import numpy as np
import pytest
from obstore.store import LocalStore, S3Store

from app.errors import Damaged, InvalidInput, Unavailable
from app.settings import Settings
from app.storage.blobs import BlobAddress
from app.storage.locations import open_blobs
from app.storage.migrate import migrate
from app.storage.store import Store
from app.storage.sweep import sweep
from tests.support.service import free_port

# Several parts of a multipart upload.
LARGE = np.random.default_rng(0).bytes(20 * 2**20)


@pytest.fixture
def bucket(s3, monkeypatch):
    for name, value in s3.environment.items():
        monkeypatch.setenv(name, value)
    return s3.settings()["storage_url"]


@pytest.fixture(params=["folder", "bucket"])
def url(request, tmp_path):
    folder = tmp_path / "shared files"
    return folder.as_uri() if request.param == "folder" else request.getfixturevalue("bucket")


def test_what_one_host_puts_another_reads(url, tmp_path):
    first, second = (open_blobs(BlobAddress(url), tmp_path / host) for host in "ab")

    def write_out_of_order(file):
        file.seek(100)
        file.write(LARGE[100:])
        file.seek(0)
        file.write(LARGE[:100])

    key, end = first.put(write_out_of_order), len(LARGE)
    for start, stop in [(0, 1), (90, 9_000_000), (7, 7), (end - 3, end + 50)]:
        assert bytes(second.read_range(key, start, stop)) == LARGE[start:stop]
    assert second.path(key).read_bytes() == LARGE
    opened = second.ranges(key)
    second.delete(key)
    assert bytes(opened(5, 9)) == LARGE[5:9]
    for read in (second.path, lambda key: second.read_range(key, 0, 1)):
        with pytest.raises(Damaged, match="gone"):
            read(key)


def test_a_sweep_spares_what_is_not_this_installations(url, tmp_path, monkeypatch):
    with (
        closing(Store(Settings(data_dir=tmp_path / "a", storage_url=url))) as ours,
        closing(Store(Settings(data_dir=tmp_path / "b", storage_url=url))) as theirs,
    ):
        migrate(ours.database)
        _, foreign = (each.blobs.put(lambda file: file.write(b".")) for each in (ours, theirs))
        place = S3Store.from_url(url) if url.startswith("s3") else LocalStore(ours.blobs.folder)
        others = {"notes.txt", "0" * 32, f"nested/{foreign}"}
        for name in others:
            place.put(name, b".")
        next((tmp_path / "a" / "writers").iterdir()).unlink()  # as if another host had written it
        next_week = time.time() + 7 * 86_400
        monkeypatch.setattr(time, "time", lambda: next_week)
        sweep(ours, thorough=True)
    assert {each["path"] for each in place.list().collect()} == others | {foreign}


def test_local_copies_are_bounded_and_the_least_used_go(bucket, tmp_path):
    blobs = open_blobs(BlobAddress(bucket), tmp_path, cache_bytes=2500)
    old, used = (blobs.put(lambda file: file.write(LARGE[:1000])) for _ in range(2))
    for key, moment in ((used, 1), (old, 2)):
        os.utime(blobs.folder / key, (moment, moment))
    blobs.path(used)
    new = blobs.put(lambda file: file.write(LARGE[:1000]))
    assert {path.name for path in blobs.folder.iterdir()} == {used, new}
    assert blobs.path(old).read_bytes() == LARGE[:1000]


@pytest.mark.parametrize("wrong", ["AWS_ENDPOINT_URL", "AWS_SECRET_ACCESS_KEY"])
def test_a_store_that_fails_is_unavailable_and_leaves_no_file(bucket, wrong, tmp_path, monkeypatch):
    key = open_blobs(BlobAddress(bucket), tmp_path / "a").put(lambda file: file.write(b"."))
    monkeypatch.setenv(wrong, f"http://127.0.0.1:{free_port()}")
    blobs = open_blobs(BlobAddress(bucket), tmp_path / "b")
    with pytest.raises(Unavailable):
        blobs.put(lambda file: file.write(b"."))
    with pytest.raises(Unavailable):
        blobs.path(key)
    assert list(blobs.folder.iterdir()) == []


@pytest.mark.parametrize(
    "wrong", ["/data", "file://data/blobs", "s3://", "s3://me:hush@b", "gs://b"]
)
def test_a_wrong_address_is_explained(wrong, tmp_path):
    with pytest.raises(InvalidInput, match="s3://bucket/prefix") as refused:
        open_blobs(BlobAddress(wrong), tmp_path)
    assert "hush" not in refused.value.detail
