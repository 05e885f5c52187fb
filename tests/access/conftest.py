import pytest

from tests.support.commands import Commands
from tests.support.keys import OUTSIDE_NAME, bearer
from tests.support.service import Service


@pytest.fixture(scope="session")
def locked(tmp_path_factory):
    """Two workers that need keys. Its own client is an admin, by a key from the data folder."""
    folder = tmp_path_factory.mktemp("locked")
    settings = {"workers": 2, "job_workers": 1, "cors_origins": "https://Shop.example/"}
    with Service(folder / "data", allowed_hosts=OUTSIDE_NAME, **settings) as service:
        owner = Commands(service.url, folder)
        owner.environment = service.environment | {"PATH": owner.environment["PATH"]}
        printed, _ = owner.run("keys", "recover", "--data-dir", "data")
        service.api.headers.update(bearer(printed.strip()))
        yield service
