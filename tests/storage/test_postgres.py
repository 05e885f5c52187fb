"""Where PostgreSQL differs from SQLite, and must not be seen to."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from hypothesis import given
from hypothesis import strategies as st
from sqlalchemy import delete, insert, select, update
from sqlalchemy.exc import IntegrityError

import app.main  # noqa: F401 (features declare tables of their own)
from app.errors import FitserveError, Unavailable
from app.settings import Settings
from app.storage.migrate import migrate
from app.storage.schema import datasets, metadata, models
from app.storage.store import Store
from tests.support.servers import PASSWORD
from tests.support.service import Service, fresh_name


def store_on(settings, folder):
    return closing(Store(Settings(data_dir=folder, storage_url=folder.as_uri(), **settings)))


@pytest.fixture(scope="module")
def hosts(postgres, tmp_path_factory):
    """Two of them."""
    settings, folder = postgres.settings(), tmp_path_factory.mktemp("hosts")
    with store_on(settings, folder / "a") as first, store_on(settings, folder / "b") as second:
        migrate(first.database)
        yield [first.database, second.database]


def test_migrations_build_the_declared_schema(hosts):
    with hosts[0].read() as connection:
        # Integers are wider than declared, on purpose.
        context = MigrationContext.configure(connection, opts={"compare_type": False})
        assert compare_metadata(context, metadata) == []


@given(st.lists(st.text("\0\1\2aB_-é?$%'\\"), min_size=1, max_size=6, unique=True))
def test_any_text_comes_back_and_sorts_as_on_sqlite(hosts, names):
    rows = [
        {
            "id": name,
            "name": name,
            "created_at": 0.1,
            "blob": "",
            "document": {name: [float("nan")]},
        }
        for name in names
    ]
    with hosts[0].write() as connection:
        connection.execute(delete(datasets))
        connection.execute(insert(datasets), rows)
    with hosts[1].read() as connection:
        found = connection.execute(select(*datasets.c["name", "document"]).order_by("name")).all()
    assert found == [(name, {name: [None]}) for name in sorted(names)]
    by_id = hosts[1].raw().execute("SELECT name FROM datasets WHERE id = ?", (names[0],))
    assert by_id.fetchall() == [(names[0],)]


def test_writers_on_two_hosts_take_turns_and_count_past_32_bits(hosts):
    name, start = fresh_name(), 2**40
    mine = models.c.name == name
    with hosts[0].write() as connection:
        connection.exec_driver_sql(f"SELECT setval('models_position_seq', {start})")
        connection.execute(insert(models), {"name": name, "created_at": 0, "last_number": start})

    def count_up(database):
        with database.write() as connection:
            number = connection.scalar(select(models.c.last_number).where(mine))
            connection.execute(update(models).where(mine).values(last_number=number + 1))

    counts = select(models.c.position, models.c.last_number).where(mine)
    with hosts[0].read() as earlier, ThreadPoolExecutor(4) as pool:
        assert earlier.execute(counts).one() == (start + 1, start)
        list(pool.map(count_up, hosts * 40))
        assert earlier.execute(counts).one() == (start + 1, start)
    with hosts[1].read() as connection:
        assert connection.execute(counts).one() == (start + 1, start + 80)


def test_an_aborted_transaction_does_not_pass_for_a_commit(hosts):
    aborted = pytest.raises(RuntimeError, match="swallowed")
    with aborted, hosts[0].write() as connection, suppress(IntegrityError):
        connection.execute(insert(models), {"name": None, "created_at": 0, "last_number": 1})


def test_a_lost_connection_undoes_its_transaction_and_is_replaced(hosts, postgres):
    row = {"name": fresh_name(), "created_at": 0, "last_number": 1}

    def add(cut):
        with hosts[0].write() as connection:
            connection.execute(insert(models), row)
            if cut:
                process = connection.exec_driver_sql("SELECT pg_backend_pid()").scalar()
                postgres.execute(f"SELECT pg_terminate_backend({process}, 10000)")

    with pytest.raises(Unavailable):
        add(cut=True)
    add(cut=False)


@pytest.mark.parametrize(
    "url",
    [
        "hush",
        "mysql://me:hush@127.0.0.1/db",
        "postgresql+psycopg://me:a@hush@127.0.0.1/db",
        "postgresql+psycopg://me:hush/db",
        "postgresql+psycopg://me@127.0.0.1/db?hush=1",
    ],
)
def test_a_wrong_address_is_explained_without_its_password(url, tmp_path):
    with pytest.raises(FitserveError, match="must be postgresql") as refused:
        store_on({"database_url": url}, tmp_path)
    assert "hush" not in refused.value.detail


def test_settings_that_would_lose_files_are_refused(postgres, tmp_path):
    settings = postgres.settings()
    with pytest.raises(FitserveError, match="needs FITSERVE_STORAGE_URL"):
        Store(Settings(data_dir=tmp_path, **settings))
    (tmp_path / "fitserve.db").touch()
    with pytest.raises(FitserveError, match="fitserve move"):
        store_on(settings, tmp_path)


@pytest.mark.parametrize(
    ("absent", "complaint"),
    [("nothing", "password authentication failed"), ("psycopg", ".[cluster]")],
)
def test_a_start_that_fails_says_why_and_shows_no_password(postgres, tmp_path, absent, complaint):
    url = postgres.settings()["database_url"].replace(PASSWORD, "hush")
    service = Service(tmp_path, database_url=url, storage_url=tmp_path.as_uri(), data_dir=tmp_path)
    script = (
        f"import sys; sys.modules['{absent}'] = None; import app.cli.serve as s; s.run_worker()"
    )
    done = subprocess.run(
        [sys.executable, "-c", script],
        env=service.environment,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert (done.returncode, complaint in done.stderr) == (1, True), done.stderr
    assert "hush" not in done.stdout + done.stderr
