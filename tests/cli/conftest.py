import pytest

from tests.support.commands import Commands


@pytest.fixture
def fitserve(api, tmp_path):
    return Commands(api.base_url, tmp_path)
