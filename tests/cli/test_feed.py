import csv
import io
import re
import tempfile
import threading
from contextlib import contextmanager
from functools import partial
from http.server import BaseHTTPRequestHandler, HTTPServer

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.cli.batches import Batches
from tests.support.commands import Commands
from tests.support.service import Service, fresh_name, ok
from tests.support.waiting import until

ROWS = 300
TABLE = "x,y\n" + "".join(f"{row % 17},{row % 17 * 2 + row % 5}\n" for row in range(ROWS))
SMALL = ("--batch-bytes", 200)


def live_model(api):
    request = {"name": fresh_name(), "target": "y", "algorithm": {"name": "linear_regression"}}
    return ok(api.post("/v1/models", json=request))["name"]


def seen(api, name):
    return ok(api.get(f"/v1/models/{name}/status"))["examples_seen"]


def assert_learned_once_in_order(api, name):
    twin = live_model(api)
    ok(api.post(f"/v1/models/{twin}/learn", content=TABLE))
    assert seen(api, name) == ROWS
    assert api.predict(name, [{"x": 3}])["predictions"] == pytest.approx(
        api.predict(twin, [{"x": 3}])["predictions"], rel=1e-12
    )


@contextmanager
def killed_before_an_answer(api, folder, *arguments, learned=True):
    """Kills a feed at its third batch, which the service has or has not been given."""
    batches = []

    class Relay(BaseHTTPRequestHandler):
        def relay(self):
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            batches.extend([body] if body.startswith(b"x,y") else [])
            dies = len(batches) == 3 and process.poll() is None
            if learned or not dies:
                key = {"Idempotency-Key": self.headers.get("Idempotency-Key", "")}
                answer = api.request(self.command, self.path, content=body, headers=key)
            if dies:
                process.kill()
                return
            self.send_response_only(answer.status_code)
            self.send_header("content-type", answer.headers["content-type"])
            self.end_headers()
            self.wfile.write(answer.content)

        do_GET = do_POST = relay

    with HTTPServer(("127.0.0.1", 0), Relay) as relay:
        threading.Thread(target=relay.serve_forever, args=(0.01,), daemon=True).start()
        fitserve = Commands(f"127.0.0.1:{relay.server_port}", folder)
        (folder / "rows.csv").write_text(TABLE)
        with fitserve.start("feed", *arguments, *SMALL) as process:
            process.communicate(TABLE)
        assert process.returncode == -9
        batches.append(b"no more killing")
        yield fitserve
        relay.shutdown()


@pytest.mark.parametrize("learned", [True, False])
def test_a_killed_feed_resumes(api, tmp_path, learned):
    name = live_model(api)
    with killed_before_an_answer(api, tmp_path, name, "rows.csv", learned=learned) as fitserve:
        assert 0 < seen(api, name) < ROWS
        fitserve.run("feed", name, "rows.csv")
    assert_learned_once_in_order(api, name)


def test_a_killed_pipe_must_say_whether_it_repeats(api, tmp_path):
    name = live_model(api)
    with killed_before_an_answer(api, tmp_path, name) as fitserve:
        assert "--resume" in fitserve.run("feed", name, input=TABLE, code=1)[1]
        fitserve.run("feed", name, "--resume", input=TABLE)
        assert_learned_once_in_order(api, name)
        assert fitserve.json("feed", name, input='{"x": 1, "y": 2}\n' * 2)["learned"] == 2


@pytest.fixture(scope="module")
def forgetful(tmp_path_factory):
    with Service(tmp_path_factory.mktemp("forgetful"), idempotency_keys=5) as service:
        yield service


def test_it_outlasts_a_crash_of_the_service(forgetful, tmp_path):
    api, name = forgetful.api, live_model(forgetful.api)
    first, rest = TABLE[:800], TABLE[800:]
    with Commands(forgetful.url, tmp_path).start("feed", name, *SMALL) as process:
        print(first, end="", file=process.stdin, flush=True)
        until(lambda: seen(api, name))
        forgetful.kill()
        print(rest, end="", file=process.stdin, flush=True)
        assert "away or busy" in process.stderr.readline()
        forgetful.start()
        process.communicate()
    assert process.returncode == 0
    assert_learned_once_in_order(api, name)


def test_it_does_not_guess_once_the_key_is_forgotten(forgetful, tmp_path):
    api, name, other = forgetful.api, live_model(forgetful.api), live_model(forgetful.api)
    with killed_before_an_answer(api, tmp_path, name, "rows.csv") as fitserve:
        before = seen(api, name)

        def learn_elsewhere(key):
            path, rows = f"/v1/models/{other}/learn", {"rows": []}
            return api.post(path, json=rows, headers={"Idempotency-Key": key})

        for key in "abcdefg":
            ok(learn_elsewhere(key))
        assert "--in-doubt" in fitserve.run("feed", name, "rows.csv", code=1)[1]
        assert seen(api, name) == before
        fitserve.run("feed", name, "rows.csv", "--in-doubt", "skip")
    assert_learned_once_in_order(api, name)


def test_a_file_is_mended_grows_and_changes(api, fitserve, tmp_path):
    name, file = fresh_name(), tmp_path / "rows.csv"
    feed = ("feed", name, file, "-a", "linear_regression", "-t", "y", *SMALL)
    lines = TABLE.splitlines(keepends=True)
    file.write_text("".join([*lines[:149], "oops,1\n", *lines[150:200]]))
    _, remarked = fitserve.run(*feed, code=1)
    line, shift = re.search(r"Line (\d+).*Add (\d+)", remarked).groups()
    assert int(line) + int(shift) == 150
    file.write_text(TABLE)
    fitserve.run(*feed)
    assert fitserve.json(*feed)["learned"] == 0
    assert_learned_once_in_order(api, name)
    file.write_text(TABLE.replace("1,3", "1,4", 1))
    assert "--restart" in fitserve.run(*feed, code=1)[1]
    api.delete(f"/v1/models/{name}")
    assert fitserve.json(*feed)["examples_seen"] == ROWS


def batches_of(content, size):
    with tempfile.TemporaryFile(buffering=0) as file:
        file.write(content)
        file.seek(0)
        return list(Batches(file, size, 0))


@given(
    st.lists(st.lists(st.text('a1 ,;"\n\r'), min_size=2, max_size=2), min_size=2, max_size=12),
    st.integers(1, 60),
)
def test_batches_hold_each_row_once_under_the_header(rows, size):
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    batches = batches_of(text.getvalue().encode(), size)
    parsed = [list(csv.reader(io.StringIO(batch.decode(), newline=""))) for batch in batches]
    assert all(batch[0] == rows[0] for batch in parsed)
    assert [row for batch in parsed for row in batch[1:]] == rows[1:]


def test_a_quote_inside_a_cell_opens_nothing():
    assert batches_of(b'a,b\n5" nail,1\nbolt,2', 1) == [b'a,b\n5" nail,1\n', b"a,b\nbolt,2"]


@pytest.mark.parametrize(
    "write", [pd.DataFrame.to_parquet, partial(pd.DataFrame.to_json, indent=1)]
)
def test_other_formats_are_not_cut(write):
    file = io.BytesIO()
    write(pd.read_csv(io.StringIO(TABLE)), file)
    assert batches_of(file.getvalue(), 50) == [file.getvalue()]
