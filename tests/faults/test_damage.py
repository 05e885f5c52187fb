"""Damage gives an error, and never another number."""

from dataclasses import dataclass

import numpy as np
import pytest

from app.arrays import Array
from app.errors import Damaged
from app.ml.stored import Stored, load
from tests.support.faults import LARGE_MODEL, query
from tests.support.live import Live, offers
from tests.support.saving import dump
from tests.support.service import ok, refusal
from tests.support.tables import houses
from tests.support.traffic import Traffic

pytestmark = pytest.mark.own_storage
MINE = "version_id = (SELECT id FROM versions WHERE model = ? ORDER BY number DESC LIMIT 1)"


@dataclass(frozen=True, eq=False)
class Weights(Stored):
    values: Array
    intercept: float


@pytest.fixture(scope="module", autouse=True)
def _under_load(service):
    with Traffic(service) as traffic:
        yield
        traffic.goes_on()


def test_no_flipped_bit_changes_what_is_loaded():
    """Long enough that reading a shorter shape would stop before the member's checksum."""
    values = np.random.default_rng(0).normal(size=(9000, 1))
    content, refused = dump(Weights(values, 0.25)), 0
    numbers = content.index(values.tobytes())
    places = [*range(numbers + 8), *range(numbers + values.nbytes - 8, len(content))]
    for place in places:
        for bit in (1, 8, 128):
            damaged = bytearray(content)
            damaged[place] ^= bit
            try:
                loaded = load(Weights, bytes(damaged))
            except Damaged:
                refused += 1
            else:  # Some of a zip file's bytes, such as its dates, say nothing.
                assert loaded.intercept == 0.25
                np.testing.assert_array_equal(loaded.values, values, strict=True)
    assert refused > len(places)
    for length in places:
        with pytest.raises(Damaged):
            load(Weights, content[:length])


def damaged(response):
    refusal(response, 500)
    return response.json()["code"] == "damaged"


@pytest.mark.parametrize("harm", ["changed", "cut short", "removed"])
def test_a_damaged_file_gives_an_error_until_it_is_mended(service, large_dataset, harm):
    name = service.api.train(large_dataset, target="y", **LARGE_MODEL)["name"]
    ((key,),) = query(service.folder, f"SELECT blob FROM version_contents WHERE {MINE}", name)
    file, model, rows = service.folder / "blobs" / key, Live(service.api, name), [[0.5] * 200]
    content = file.read_bytes()
    file.unlink()
    if harm != "removed":
        rest = bytes([content[500_000] ^ 1]) + content[500_001:] if harm == "changed" else b""
        file.write_bytes(content[:500_000] + rest)
    assert damaged(model.post("predict", rows=rows))
    assert damaged(service.api.get(f"{model.path}/export?format=fitserve"))
    file.write_bytes(content)
    assert model.predict(rows)["predictions"]


@pytest.mark.parametrize("part", ["document", "summary"])
@pytest.mark.parametrize("change", [("1", "2"), ("{", "[")])
def test_a_damaged_description_gives_an_error_and_can_be_replaced(service, part, change):
    api, dataset = service.api, service.api.upload(houses(30))
    name = api.train(dataset, target="price")["name"]
    harm = f"UPDATE version_contents SET {part} = replace({part}, ?, ?) WHERE {MINE}"
    query(service.folder, harm, *change, name)
    assert f'"{name}@1" is damaged' in refusal(api.get(f"/v1/models/{name}"), 500)
    assert api.train(dataset, model=name, target="price")["version"] == 2
    assert api.delete(f"/v1/models/{name}@1").status_code == 204


@pytest.mark.parametrize(
    "harm",
    [
        "UPDATE journal SET delta = substr(delta, 1, length(delta) - 8) WHERE sequence = 2",
        "UPDATE journal SET whole = 1 WHERE sequence = 2",
        "DELETE FROM journal WHERE sequence = 0",
        "DELETE FROM journal WHERE sequence = 2",
        "DELETE FROM journal WHERE sequence = 3",
        "DELETE FROM journal WHERE sequence >= 0",
        "UPDATE version_contents SET content = substr(content, 1, 300) WHERE 1",
    ],
)
def test_a_damaged_live_model_gives_an_error(service, harm):
    """Through a job, which reads the model afresh where an API process has it in memory."""
    api, model = service.api, Live.create(service.api)
    for _ in range(3):
        model.learn(offers(10))
    request = {"model": model.name, "dataset": api.upload(offers(10))["id"]}
    query(service.folder, f"{harm} AND {MINE}", model.name)
    assert damaged(api.post("/v1/jobs/evaluate", json=request))
    assert damaged(api.get(f"{model.path}/export?format=fitserve"))
    assert api.delete(model.path).status_code == 204
    ok(api.get("/v1/models"))
