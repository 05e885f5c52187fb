import json
import os
import pty
import re
import signal
import socket
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest

from tests.support.commands import PROJECT, Commands
from tests.support.service import frame, fresh_name, ok
from tests.support.tables import ENDLESS
from tests.support.waiting import until

HOUSES = PROJECT / "examples" / "houses.csv"


def dataset_ids(api):
    return {each["id"] for each in ok(api.get("/v1/datasets?limit=1000"))["items"]}


def test_from_a_file_to_a_file(api, fitserve, tmp_path):
    name = fresh_name()
    report, _ = fitserve.run("train", HOUSES, "--target", "price", "--model", name)
    model = ok(api.get(f"/v1/models/{name}"))
    assert f"Trained {name}@1: linear_regression on 60 rows" in report
    assert re.search(rf"rmse +{model['metrics']['test']['rmse']:,.0f} ", report)

    before = dataset_ids(api)
    assert fitserve.json("predict", name, HOUSES, "-o", "priced.parquet")["rows"] == 60
    priced = pd.read_parquet(tmp_path / "priced.parquet")
    expected = api.predict(name, pd.read_csv(HOUSES))["predictions"]
    assert list(priced["prediction"]) == pytest.approx(expected)
    printed, _ = fitserve.run("predict", name, "-", input=HOUSES.read_text())
    assert float(printed.splitlines()[1].split(",")[-1]) == pytest.approx(expected[0])
    _, remarked = fitserve.run("predict", name, "-", "-o", "priced.parquet", input="a\n1", code=1)
    assert '"area"' in remarked
    assert pd.read_parquet(tmp_path / "priced.parquet").equals(priced)
    assert dataset_ids(api) == before

    assert name in fitserve.run("list", "models", "--limit", 1)[0]
    fitserve.run("delete", "model", f"{name}/versions/1", code=1)
    fitserve.run("delete", "model", name)
    assert fitserve.json("list", "versions", name, code=1)["status"] == 404


def test_a_short_file_is_read_as_the_training_file_was(api, fitserve):
    name, header = fresh_name(), "day;fee;release;y\n"
    rows = [
        f"{n}/0{n % 3 + 1}/2024;1.{n:02}0,50;{['1.1', '1.100', 'beta', 'rc'][n % 4]};{n * n}\n"
        for n in range(1, 29)
    ]
    trained = fitserve.json("train", "-", "-m", name, "-t", "y", input=header + "".join(rows))
    short = header + "01/02/2024;1.234;1.100;\n"
    (expected,) = ok(api.post(f"/v1/models/{name}/predict", content=short))["predictions"]
    printed, _ = fitserve.run("predict", name, "-", input=short)
    *cells, answer = printed.splitlines()[1].split(",")
    assert cells == ["2024-02-01", "1234", "1.100", ""]
    assert float(answer) == pytest.approx(expected)

    fitserve.run("delete", "dataset", trained["dataset"])
    assert "dates=day_first" in fitserve.run("predict", name, "-", input=short, code=1)[1]


def test_advice_is_applied(api, fitserve):
    x = np.linspace(-2, 2, 60)
    name = fresh_name()
    table = frame(x[:, None], x**2 + np.sin(40 * x) / 10).to_csv(index=False)
    fitserve.run("upload", "-", "--name", name, input=table)
    fitserve.run("train", name, "-t", "y", "-a", "linear_regression", "--set", "algorithm.l2=0.5")
    assert ok(api.get(f"/v1/models/{name}"))["algorithm"]["l2"] == 0.5
    report, _ = fitserve.run("diagnose", name, "--apply", 1)
    assert "high bias" in report
    assert f"Trained {name}@2" in report
    assert ok(api.get(f"/v1/models/{name}"))["metrics"]["test"]["r2"] > 0.9


def test_a_refusal_gives_its_remedy_and_leaves_nothing(api, fitserve):
    before = dataset_ids(api)
    problem = fitserve.json("train", HOUSES, "--target", "prise", code=1)
    assert problem["status"] == 422
    assert 'Did you mean "price"?' in problem["detail"]
    assert dataset_ids(api) == before
    assert "no file or stored dataset" in fitserve.run("train", "nowhere.csv", code=1)[1]
    assert "name=value" in fitserve.run("train", HOUSES, "--set", "seed", code=2)[1]


def test_remedies_are_given_as_flags_and_no_flag_is_ignored(api, fitserve):
    name, table = fresh_name(), "day,y\n01/02/2024,1\n03/04/2024,2\n"
    upload = ["upload", "-", "--name", name]
    assert "--read NAME=VALUE" in fitserve.run(*upload, input=table, code=1)[1]
    assert "--read" not in fitserve.run(*upload, "--read", "dates=day_first", input=table)[0]
    assert "needs the file" in fitserve.run("train", name, "--read", "missing=2", code=2)[1]
    fitserve.run("train", name, "-t", "y")
    ok(api.put(f"/v1/models/{name}/aliases/production", json={"version": 1}))
    assert "--force" in fitserve.run("delete", "model", name, code=1)[1]
    assert ok(api.get("/openapi.json"))["info"]["version"] in fitserve.run("--version")[0]


def test_a_report_says_what_the_model_goes_by(fitserve):
    rows = [f"costs, costs and bill {n};yes\nall is fine with bill {n};no\n" for n in range(15)]
    table = "note;left\n" + "".join(rows)
    report, _ = fitserve.run("train", "-", "-m", fresh_name(), "-t", "left", input=table)
    assert 'speak of "yes"' in report
    assert re.search(r"words for yes +against\nnote:cost ", report)
    report, _ = fitserve.run(
        "train", HOUSES, "-m", fresh_name(), "-t", "price", "-a", "decision_tree"
    )
    assert re.search(r"importance\narea +0\.", report)


def test_without_a_service_it_says_how_to_start_one_and_loads_none_of_it(tmp_path):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        fitserve = Commands(f"127.0.0.1:{silent.getsockname()[1]}", tmp_path)
        fitserve.environment["PYTHONPROFILEIMPORTTIME"] = "1"
        _, remarked = fitserve.run("train", HOUSES, code=3)
    assert "Start one with `fitserve serve`" in remarked
    assert not re.findall(r"\| +(app\.(?!cli)\w+|numpy|sqlalchemy|fastapi)", remarked)
    printed, remarked = fitserve.run("--help")
    assert "diagnose" in printed
    assert not re.findall(r"\| +(httpx|rich\.console|app\.cli\.serve)\b", remarked)


def test_text_from_data_stays_text(fitserve):
    labels = ["[bold red]no[/]", "\x1b]0;title\x07\x1b[2Jyes\u202e"]
    table = pd.DataFrame({"x": np.arange(40) % 7, "[/b]\x9b2J": labels * 20}).to_csv(index=False)
    report, _ = fitserve.run("train", "-", "-m", fresh_name(), "-t", "[/b]\x9b2J", input=table)
    _, refusal = fitserve.run("train", "-", "-t", "none", input=table, code=1)
    assert "[bold red]no[/]" in report
    assert r"\x1b[2Jyes\u202e" in report
    assert r"[/b]\x9b2J" in refusal
    assert (report + refusal).replace("\n", "").isprintable()


def test_a_terminal_shows_progress_and_ctrl_c_cancels(api, fitserve):
    name = fresh_name()
    endless = f"algorithm={json.dumps(ENDLESS)}"
    arguments = ["train", HOUSES, "-t", "price", "-m", name, "--set", endless]
    fitserve.environment["TERM"] = "xterm"
    screen, terminal = pty.openpty()
    shown = bytearray()

    def shows(words):
        shown.extend(os.read(screen, 65536))
        return words in shown

    with fitserve.start(*arguments, stderr=terminal) as process:
        os.close(terminal)
        until(lambda: shows(b"Training") and b"%" in shown.partition(b"Training")[2])
        process.send_signal(signal.SIGINT)
        with suppress(OSError):
            until(lambda: shows(b"was cancelled"))
    os.close(screen)
    assert process.returncode == 130
    (job,) = ok(api.get("/v1/jobs?limit=1"))["items"]
    assert (job["request"]["model"], job["status"]) == (name, "cancelled")
    assert api.get(f"/v1/models/{name}").status_code == 404
    assert fitserve.json("cancel", job["id"])["status"] == "cancelled"
