"""What each release stored opens today, even if its migration is killed or raced."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from app.ml.registry import ALGORITHMS
from tests.support.faults import Rigged, query
from tests.support.service import ok
from tests.support.stored import FIXTURES, check_answers, unpack
from tests.support.waiting import until

pytestmark = pytest.mark.own_storage


def dumped(folder):
    return query(folder, "SELECT sql FROM sqlite_master UNION SELECT * FROM alembic_version")


@pytest.mark.parametrize("fixture", FIXTURES, ids=lambda path: path.name)
def test_a_release_is_answered_as_it_answered(tmp_path, fixture):
    service = Rigged(tmp_path, job_workers=0)
    answers = unpack(fixture, service.folder)
    if fixture == FIXTURES[0]:
        kill_its_migration(service)
    with service:
        check_answers(service.api, answers)
        if fixture == FIXTURES[-1]:
            models = ok(service.api.get("/v1/models?limit=200"))["items"]
            assert {model["algorithm"]["name"] for model in models} >= set(ALGORITHMS)


def kill_its_migration(service):
    before, migrating = dumped(service.folder), service.trap("UPDATE alembic_version")
    with ThreadPoolExecutor(1) as pool:
        starting = pool.submit(service.start)
        os.kill(migrating.caught(), signal.SIGKILL)
        with pytest.raises(RuntimeError, match="did not start"):
            starting.result()
    assert dumped(service.folder) == before


def test_two_first_starts_migrate_once_and_a_newer_database_is_left_untouched(tmp_path):
    first, second = Rigged(tmp_path, job_workers=0), Rigged(tmp_path, job_workers=0)
    migrating = first.trap("CREATE TABLE datasets")
    with ThreadPoolExecutor(2) as pool:
        try:
            starts = [pool.submit(each.start) for each in (first, second)]
            migrating.caught()
            again = migrating.again()
            until(lambda: all(map(has_opened_the_folder, (first, second))))
            migrating.release()
            for start in starts:
                start.result()
            dataset = first.api.upload("x\n1\n")
            assert ok(second.api.get(f"/v1/datasets/{dataset['id']}")) == dataset
            assert again.is_set()
        finally:
            first.__exit__()
            second.__exit__()

    query(first.folder, "UPDATE alembic_version SET version_num = 'future'")
    database = first.folder / "fitserve.db"
    before = database.read_bytes(), sorted(first.folder.glob("blobs/*"))
    command = [sys.executable, "-m", "app.cli.main", "serve", "--port", str(first.port)]
    refused = subprocess.run(
        [*command, "--data-dir", first.folder], capture_output=True, text=True, timeout=90
    )
    assert refused.returncode == 1
    assert "newer fitserve" in refused.stderr
    assert (database.read_bytes(), sorted(first.folder.glob("blobs/*"))) == before


def has_opened_the_folder(service):
    return any(file.path.endswith("write.lock") for file in service.processes()[0].open_files())
