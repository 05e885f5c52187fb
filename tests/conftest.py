import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.support.servers import S3, Postgres
from tests.support.service import Service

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
