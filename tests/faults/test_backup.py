"""`fitserve backup`, `restore` and `move`."""

import json
import math
import os
import stat
import subprocess
import sys
import zipfile
from contextlib import closing

import pytest

from app.backup.restore import restore
from app.backup.save import save
from app.errors import Conflict, Damaged, InvalidInput
from app.settings import Settings
from app.storage.store import Store
from tests.support.faults import LARGE_MODEL, loose_files, query
from tests.support.live import Live, offers
from tests.support.service import Service, ok
from tests.support.stored import FIXTURES, check_answers, unpack
from tests.support.tables import houses
from tests.support.traffic import Traffic

pytestmark = pytest.mark.own_storage


def fitserve(*arguments, environment=os.environ):
    command = [sys.executable, "-m", "app.cli.main", *map(str, arguments)]
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)


def succeeds(*arguments, **options):
    run = fitserve(*arguments, **options)
    assert run.returncode == 0, run.stderr


def store_in(folder):
    return closing(Store(Settings(data_dir=folder)))


def restore_into(folder, backup):
    with store_in(folder) as store, backup.open("rb") as file:
        restore(store, file)


def save_from(folder, backup):
    with store_in(folder) as store, backup.open("wb") as file:
        save(store, file)
    return backup


def test_a_backup_of_a_busy_service_restores_to_a_working_one(service, large_dataset, tmp_path):
    api, backup, folder = service.api, tmp_path / "backup.zip", tmp_path / "restored"
    large, live = api.train(large_dataset, target="y", **LARGE_MODEL), Live.create(api)
    live.learn(offers(30))
    job, trap = service.trapped_job("wait")
    trap.caught()
    with Traffic(service, pause=0.01):
        succeeds("backup", backup, "--data-dir", service.folder)
    trap.release()
    succeeds("restore", backup, "--data-dir", folder)
    for path in (backup, folder, *folder.rglob("*")):
        assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0, path
    assert query(folder, "PRAGMA foreign_key_check") == []
    assert not loose_files(folder)
    assert query(folder, "SELECT status FROM jobs WHERE id = ?", job["id"]) == [("running",)]
    heads = "SELECT max(sequence) FROM journal WHERE version_id = id"
    assert query(folder, f"SELECT id FROM versions WHERE online AND sequence != ({heads})") == []

    with Service(folder, job_workers=0) as restored:
        for (dataset,) in query(folder, "SELECT id FROM datasets"):
            assert ok(restored.api.get(f"/v1/datasets/{dataset}/rows?limit=1"))["items"]
        for model, rows in [(large, [[0.5] * 200]), (live.name, offers(3))]:
            assert restored.api.predict(model, rows) == api.predict(model, rows)
        assert Live(restored.api, live.name).learn(offers(5)) == live.learn(offers(5))
        with pytest.raises(Conflict, match="nothing is ever overwritten"):
            restore_into(folder, backup)
        assert Live(restored.api, live.name).get()["examples_seen"] == 35


def test_a_delete_in_the_middle_of_a_backup_is_no_damage(service, tmp_path, monkeypatch):
    api, backup = service.api, tmp_path / "backup.zip"
    names = []

    def replace_the_dataset():
        if names:
            assert api.delete(f"/v1/datasets/{names[-1]}").status_code == 204
        names.append(api.upload("x\n1\n")["name"])
        return query(service.folder, "SELECT blob FROM datasets WHERE name = ?", names[-1])[0][0]

    def path(key):
        nonlocal newest
        if key == newest and len(names) < 4:
            newest = replace_the_dataset()
        return real_path(key)

    with store_in(service.folder) as store, backup.open("wb") as file:
        newest, real_path = replace_the_dataset(), store.blobs.path
        monkeypatch.setattr(store.blobs, "path", path)
        assert save(store, file) == 0
    restore_into(tmp_path / "restored", backup)
    restored = {name for (name,) in query(tmp_path / "restored", "SELECT name FROM datasets")}
    assert (len(names), restored & set(names)) == (4, {names[-1]})


def test_a_backup_overwrites_nothing_and_reports_a_lost_file(tmp_path):
    folder, backup = tmp_path / "data", tmp_path / "backup.zip"
    unpack(FIXTURES[0], folder)
    next(folder.glob("blobs/*")).unlink()
    assert "had lost 1 file" in fitserve("backup", backup, "--data-dir", folder).stderr
    saved = backup.read_bytes()
    assert "exists" in fitserve("backup", backup, "--data-dir", folder).stderr
    assert backup.read_bytes() == saved
    restore_into(tmp_path / "restored", backup)


def test_rows_that_wait_for_ever_are_restored(tmp_path):
    unpack(FIXTURES[0], tmp_path / "data")
    query(tmp_path / "data", "UPDATE pending_rows SET expires_at = ?", math.inf)
    restore_into(tmp_path / "restored", save_from(tmp_path / "data", tmp_path / "backup.zip"))
    assert set(query(tmp_path / "restored", "SELECT expires_at FROM pending_rows")) == {(math.inf,)}


def test_a_backup_names_the_table_of_a_row_that_cannot_be_read(tmp_path):
    unpack(FIXTURES[0], tmp_path / "data")
    query(tmp_path / "data", "UPDATE version_contents SET summary = '['")
    with pytest.raises(Damaged, match="version_contents"):
        save_from(tmp_path / "data", tmp_path / "backup.zip")


def test_files_whose_database_is_missing_are_not_swept_by_a_start_or_a_restore(tmp_path):
    folder = tmp_path / "data"
    unpack(FIXTURES[0], folder)
    backup, files = save_from(folder, tmp_path / "backup.zip"), set(folder.glob("blobs/*"))
    (folder / "fitserve.db").rename(tmp_path / "aside.db")
    assert "database is missing" in fitserve("worker", "--data-dir", folder).stderr
    with pytest.raises(Conflict, match="database is missing"):
        restore_into(folder, backup)
    assert set(folder.glob("blobs/*")) == files


@pytest.fixture(scope="module")
def members(tmp_path_factory):
    folder = tmp_path_factory.mktemp("backed-up")
    unpack(FIXTURES[0], folder / "data")
    with zipfile.ZipFile(save_from(folder / "data", folder / "backup.zip")) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def packed(path, members, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def changed(members, name, **values):
    first, *rest = members[name].splitlines()
    return members | {name: b"\n".join([json.dumps(json.loads(first) | values).encode(), *rest])}


def flipped(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 3] ^= 1
    path.write_bytes(content)


UNSOUND = {
    "cut short": lambda path, good: path.write_bytes(packed(path, good).read_bytes()[:-100]),
    "a flipped bit": lambda path, good: flipped(packed(path, good)),
    "compressed": lambda path, good: packed(path, good, zipfile.ZIP_DEFLATED),
    "an unknown table": lambda path, good: packed(
        path, changed(good, "manifest.json", tables=["datasets; DROP TABLE jobs"])
    ),
    "an absent file": lambda path, good: packed(
        path, changed(good, "tables/datasets", blob="../fitserve.db")
    ),
    "a wrong type": lambda path, good: packed(path, changed(good, "tables/jobs", attempt="one")),
    "a broken link": lambda path, good: packed(path, changed(good, "tables/aliases", number=99)),
}


@pytest.mark.parametrize("fault", UNSOUND)
def test_an_unsound_backup_is_refused_and_leaves_nothing(members, tmp_path, fault):
    backup, folder = tmp_path / "backup.zip", tmp_path / "data"
    UNSOUND[fault](backup, members)
    with pytest.raises(InvalidInput, match="damaged"):
        restore_into(folder, backup)
    assert (query(folder, "SELECT * FROM sqlite_master"), list(folder.glob("blobs/*"))) == ([], [])


def test_a_backup_from_a_newer_release_is_refused(members, tmp_path):
    backup = packed(tmp_path / "backup.zip", changed(members, "manifest.json", revision="future"))
    with pytest.raises(Conflict, match="newer"):
        restore_into(tmp_path / "data", backup)


def test_no_name_in_a_backup_becomes_a_path(members, tmp_path):
    key = "../../escaped"
    members = changed(members, "tables/datasets", blob=key) | {f"blobs/{key}": b"content"}
    restore_into(tmp_path / "data", packed(tmp_path / "backup.zip", members))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["backup.zip", "data"]
    assert not loose_files(tmp_path / "data")


def test_an_installation_moves_to_postgresql_and_s3_and_back(postgres, s3, tmp_path):
    old, backup = tmp_path / "old", tmp_path / "backup.zip"
    answers = unpack(FIXTURES[-1], old)
    moved = Service(tmp_path / "new", job_workers=0, **postgres.settings(), **s3.settings())
    succeeds("move", old, "--data-dir", moved.folder, environment=moved.environment)
    with moved:
        succeeds("backup", backup, "--data-dir", moved.folder, environment=moved.environment)
        check_answers(moved.api, answers)
        # New rows are numbered after those that came over.
        dataset = moved.api.upload(houses(30))
        assert ok(moved.api.get("/v1/datasets?limit=1"))["items"][0]["id"] == dataset["id"]
        request = {"dataset": dataset["id"], "model": "new", "target": "price"}
        assert moved.api.post("/v1/jobs/train", json=request).status_code == 202
        Live.create(moved.api).predict(offers(2), ids=[1, 2])

    restore_into(tmp_path / "back", backup)
    for columns in ("content FROM version_contents", "delta FROM journal", "* FROM aliases"):
        both = [
            query(folder, f"SELECT {columns} ORDER BY 1") for folder in (old, tmp_path / "back")
        ]
        assert both[0] == both[1]
