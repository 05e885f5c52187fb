import sqlite3
from contextlib import closing

import psutil
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

import app.main  # noqa: F401 (features declare tables of their own)
from app.errors import Conflict
from app.storage.migrate import migrate
from app.storage.schema import metadata
from app.storage.sqlite import Sqlite
from tests.support.service import Service, ok, refusal
from tests.support.tables import ENDLESS, houses

pytestmark = pytest.mark.own_storage
ROWS = [{"area": 900, "age": 5, "district": "harbour", "sold": "no"}]


def test_migrations_build_the_declared_schema(tmp_path):
    with closing(Sqlite(tmp_path)) as database:
        migrate(database)
        with database.read() as connection:
            assert compare_metadata(MigrationContext.configure(connection), metadata) == []


def test_a_database_from_a_newer_release_is_refused(tmp_path):
    with closing(Sqlite(tmp_path)) as database:
        migrate(database)
        with database.write() as connection:
            connection.exec_driver_sql("UPDATE alembic_version SET version_num = 'future'")
        with pytest.raises(Conflict, match="newer"):
            migrate(database)


def test_everything_acknowledged_survives_kill_9(tmp_path):
    with Service(tmp_path, workers=2) as service:
        api = service.api
        dataset = api.upload(houses())
        model, spoilt = api.train(dataset, target="price"), api.train(dataset, target="price")
        answer = api.predict(model, ROWS)
        rows = ok(api.get(f"/v1/datasets/{dataset['id']}/rows"))
        request = {"dataset": dataset["id"], "model": "m", "target": "price", "algorithm": ENDLESS}
        interrupted = ok(api.post("/v1/jobs/train?wait=1", json=request))
        assert interrupted["status"] == "running"

        children = psutil.Process(service.process.pid).children(recursive=True)
        service.process.kill()
        _, alive = psutil.wait_procs(children, timeout=10)
        assert [child for child in alive if child.status() != psutil.STATUS_ZOMBIE] == []
        with closing(sqlite3.connect(tmp_path / "fitserve.db")) as connection, connection:
            connection.execute(
                "UPDATE version_contents SET content = substr(content, 1, 500) WHERE version_id = "
                "(SELECT id FROM versions WHERE model = ?)",
                (spoilt["name"],),
            )
        service.kill()
        service.start()

        assert ok(api.get(f"/v1/datasets/{dataset['id']}")) == dataset
        assert ok(api.get(f"/v1/datasets/{dataset['id']}/rows")) == rows
        assert ok(api.get(f"/v1/models/{model['name']}")) == model
        assert api.predict(model, ROWS) == answer
        damaged = api.post(f"/v1/models/{spoilt['name']}/predict", json={"rows": ROWS})
        assert "damaged" in refusal(damaged, 500)
        starts = (
            ok(api.get(f"/v1/jobs/{interrupted['id']}?wait=1"))["started_at"] for _ in range(60)
        )
        assert any(start != interrupted["started_at"] for start in starts)
