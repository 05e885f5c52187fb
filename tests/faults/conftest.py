import pytest

from tests.support.faults import Rigged, large_table


@pytest.fixture(scope="session")
def service(tmp_path_factory):
    """Every test leaves it running."""
    folder = tmp_path_factory.mktemp("rigged")
    with Rigged(folder, workers=2, job_memory_bytes=800 * 2**20) as service:
        yield service


@pytest.fixture(scope="session")
def large_dataset(service):
    return service.api.upload(large_table())
