import pytest

from tests.support.service import ok, refusal
from tests.support.tables import houses


@pytest.fixture(scope="module")
def path(api):
    algorithm = {"name": "pca", "components": 2}
    model = api.train(houses(), features=["area", "age", "price"], algorithm=algorithm)
    return f"/v1/models/{model['name']}/reconstruct"


@pytest.mark.parametrize(
    "file",
    [
        "[0.5, -1]\n[2, 0.25]\n",
        '{"prediction": [0.5, -1], "id": 1}\n{"prediction": [2, 0.25], "id": 2}\n',
        "0.5,-1\n2,0.25\n",
        "first,second\n0.5,-1\n2,0.25\n",
    ],
)
def test_a_file_gives_what_json_rows_give(api, path, file):
    expected = ok(api.post(path, json={"rows": [[0.5, -1], [2, 0.25]]}))
    assert ok(api.post(path, content=file)) == expected


def test_every_coordinate_is_needed(api, path):
    assert "finite" in refusal(api.post(path, content="a,b\n0.5,\n2,0.25\n"))
    assert "takes 2" in refusal(api.post(path, content="1,2,3\n4,5,6\n"))
    assert "Send 2" in refusal(api.post(path, json={"rows": [[1]]}))
