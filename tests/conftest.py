import os
import signal
from functools import cache
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.support.servers import S3, Postgres
from tests.support.service import Service

pytest_plugins = ["tests.support.readers"]
SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"

settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    max_examples=40,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("quick")


def pytest_addoption(parser):
    parser.addoption("--cluster", action="store_true", help="run services on PostgreSQL and S3")


def pytest_configure(config):
    # A run that is told to stop still stops the servers that it started.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    config.addinivalue_line("markers", "own_storage: chooses or opens its storage itself")


def pytest_collection_modifyitems(config, items):
    if config.getoption("--cluster"):
        config.hook.pytest_deselected(
            items=[it for it in items if it.get_closest_marker("own_storage")]
        )
        items[:] = [it for it in items if not it.get_closest_marker("own_storage")]


@pytest.fixture(scope="session", autouse=True)
def _storage(request):
    if request.config.getoption("--cluster"):
        postgres, s3 = map(request.getfixturevalue, ("postgres", "s3"))
        Service.storage_for = staticmethod(cache(lambda _: postgres.settings() | s3.settings()))


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture(scope="session")
def s3():
    with S3() as server:
        yield server


@pytest.fixture(scope="session")
def api(tmp_path_factory):
    """A client of one real service that all tests share."""
    with Service(tmp_path_factory.mktemp("service")) as service:
        yield service.api


@pytest.fixture(scope="session")
def shared():
    """The folder of public reference data, which is kept outside the project."""
    if not SHARED_DATA.is_dir():
        pytest.skip("the reference data is not in ../shared/data")
    return SHARED_DATA


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if os.environ.get("CI") and report.skipped and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"CI allows no skipped test: {report.longrepr[2]}"
    return report
