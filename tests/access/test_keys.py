import stat
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from itertools import product

import pandas as pd
import pytest

from app.access.keys import show_first_key
from app.settings import Settings
from app.storage.migrate import migrate
from app.storage.store import Store
from app.web.examples import HOUSES
from tests.support.commands import Commands
from tests.support.keys import KEY, THROUGH_A_PROXY, bearer, client, holder, new_key
from tests.support.live import Live, offers, records
from tests.support.service import Service, fresh_name, ok, refusal


@pytest.mark.own_storage
def test_first_starts_show_one_admin_key_once(tmp_path, capfd):
    """On every address, as in the container. They are called through loopback."""
    services = [Service(tmp_path, workers, host="0.0.0.0", job_workers=0) for workers in (1, 2)]
    with ExitStack() as running, ThreadPoolExecutor() as pool:
        list(pool.map(running.enter_context, services))
        (key,) = KEY.findall("".join(capfd.readouterr()))
        for service, host in product(services, ("localhost", "any-name.example")):
            assert refusal(service.api.get("/v1/keys", headers={"Host": host}), 401)
            headers = bearer(key) | {"Host": host}
            (listed,) = ok(service.api.get("/v1/keys", headers=headers))["items"]
            assert listed["scopes"] == ["admin"]
    with closing(Store(Settings(host="0.0.0.0", data_dir=tmp_path))) as later:
        show_first_key(later)
    assert not KEY.search("".join(capfd.readouterr()))


def test_replicas_of_one_database_make_one_key(postgres, tmp_path, capsys):
    shared = postgres.settings() | {"host": "::", "storage_url": (tmp_path / "files").as_uri()}

    def start(name):
        with closing(Store(Settings(data_dir=tmp_path / name, **shared))) as store:
            migrate(store.database)
            show_first_key(store)

    start("first")
    start("second")
    assert len(KEY.findall(capsys.readouterr().out)) == 1


def test_loopback_makes_no_key_and_honours_one(api):
    assert ok(api.get("/v1/datasets", headers=bearer("a proxy's own token")))
    assert '"train"' in refusal(holder(api, "predict").get("/v1/datasets"), 403)
    assert "keys recover" in refusal(api.get("/v1/datasets", headers=THROUGH_A_PROXY), 401)
    assert "admin" not in [key["name"] for key in ok(api.get("/v1/keys"))["items"]]


@pytest.mark.own_storage
def test_the_data_folder_is_private_and_holds_no_key(locked):
    request, repeat = {"name": "twice", "scopes": ["learn"]}, {"Idempotency-Key": "k"}
    made, again = (ok(locked.api.post("/v1/keys", json=request, headers=repeat)) for _ in "12")
    assert again == made | {"key": None}
    assert made["key"] not in locked.api.get("/v1/keys").text
    locked.api.train(HOUSES, target="price")
    paths = [locked.folder, *locked.folder.rglob("*")]
    assert [path for path in paths if stat.S_IMODE(path.stat().st_mode) & 0o077] == []
    contents = b"".join(path.read_bytes() for path in paths if path.is_file())
    assert made["id"].encode() in contents
    assert not KEY.search(contents.decode("latin-1"))


def test_a_revoked_key_fails_at_once_on_every_worker(locked):
    key = new_key(locked.api, "predict")
    with ExitStack() as open_clients:
        # Each connection stays with the worker that accepted it, whose ids have their own start.
        by_worker = {}
        while len(by_worker) < 2:
            api = open_clients.enter_context(client(locked.api, key["key"]))
            del api.headers["connection"]
            answer = api.get("/v1/models")
            assert answer.is_success
            by_worker[answer.headers["x-request-id"].partition("-")[0]] = api
        assert locked.api.delete(f"/v1/keys/{key['id']}").status_code == 204
        for api in by_worker.values():
            assert "revoked" in refusal(api.get("/v1/models"), 401)
    assert "No key" in refusal(locked.api.delete(f"/v1/keys/{key['id']}"), 404)


def test_revoking_ends_a_stream_of_events(api):
    live, key = Live.create(api), new_key(api, "predict")
    with client(api, key["key"]).stream("GET", f"/v1/models/{live.name}/events") as stream:
        lines = stream.iter_lines()
        assert next(lines) == "event: status"
        api.delete(f"/v1/keys/{key['id']}")
        live.learn(offers(5))
        assert not [line for line in lines if line.startswith("event")]


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"scopes": []}, "scopes"),
        ({"scopes": ["root"]}, "'predict'"),
        ({"scopes": ["admin"], "models": ["m"]}, "cannot limit"),
        ({"models": []}, "models"),
        ({"models": ["a b"]}, "A name"),
        ({"models": ["m@production"]}, "A name"),
        ({"name": "a:b"}, "A name"),
        ({"model": "m"}, "no option"),
    ],
)
def test_a_key_that_would_not_do_as_asked_is_refused(api, fields, words):
    request = {"name": "shop", "scopes": ["predict"]} | fields
    assert words in refusal(api.post("/v1/keys", json=request))


def test_an_idempotency_key_belongs_to_its_caller(api):
    first, second = (holder(api, "learn", "train", name="same") for _ in "12")
    repeat = {"headers": {"Idempotency-Key": fresh_name()}, "json": {"rows": records(offers(3))}}
    ids = [ok(each.post("/v1/datasets", **repeat))["id"] for each in (first, second, api, first)]
    assert len(set(ids)) == 3
    assert ids[0] == ids[3]
    path = f"/v1/models/{Live.create(api).name}/learn"
    seen = [ok(each.post(path, **repeat))["examples_seen"] for each in (first, second, first)]
    assert seen == [3, 6, 3]


def test_the_commands_make_use_and_revoke_a_key(locked, tmp_path):
    fitserve = Commands(locked.url, tmp_path)
    assert "FITSERVE_API_KEY" in fitserve.run("list", "models", code=1)[1]
    admin = fitserve.environment["FITSERVE_API_KEY"] = locked.api.headers["authorization"][7:]
    key, _ = fitserve.run("keys", "create", "ci", "-s", "train", "-s", "learn", "-m", "offers")
    fitserve.environment["FITSERVE_API_KEY"] = key
    pd.DataFrame(offers(60)).to_csv(tmp_path / "offers.csv", index=False)
    assert fitserve.json("train", "offers.csv", "-t", "y")["model"] == "offers"
    assert fitserve.run("predict", "offers", "offers.csv")[0].count("\n") == 61
    fitserve.environment["FITSERVE_API_KEY"] = admin
    key_id, *shown = fitserve.run("keys", "list")[0].splitlines()[1].split()
    assert shown == ["ci", "learn,", "train", "offers"]
    fitserve.run("keys", "revoke", key_id)
    assert client(locked.api, key.strip()).get("/v1/models").status_code == 401


def test_recovery_makes_no_data_folder(tmp_path):
    _, remarked = Commands("", tmp_path).run("keys", "recover", "--data-dir", "typo", code=1)
    assert "not a fitserve data folder" in remarked
    assert not (tmp_path / "typo").exists()
