"""The examples of docs/interoperation.md, run in order."""

import json
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

from tests.support.service import fresh_name
from tests.support.tables import houses

PAGE = Path(__file__).parents[2] / "docs" / "interoperation.md"


def test_every_example_gives_the_services_price(api, tmp_path, monkeypatch):
    for client in ("onnx", "onnxruntime", "tritonclient.http"):
        pytest.importorskip(client)
    name = fresh_name()
    api.train(houses(), model=name, target="price", features=["area", "district"])
    expected = pytest.approx(api.predict(name, [[1650, "harbour"]])["predictions"])
    page = PAGE.read_text().replace("house-price", name).replace(":8000", f":{api.base_url.port}")
    monkeypatch.chdir(tmp_path)
    for language, code in re.findall(r"```(\w+)\n(.*?)```", page, re.S):
        if language == "python":
            exec(code, scope := {})
            assert np.ravel(scope["prices"]).tolist() == expected
        else:
            printed = subprocess.check_output(["bash", "-ec", code])
            assert "invocations" not in code or json.loads(printed)["predictions"] == expected
    assert api.predict(f"{name}-copy", [[1650, "harbour"]])["predictions"] == expected
