"""Away from the checkout, an installed fitserve must find its migrations and kernels."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.service import Service
from tests.support.tables import houses

PROJECT = Path(__file__).parents[1]
SOURCES = ["app", "alembic", "pyproject.toml", "README.md"]


def run(*command, cwd):
    subprocess.run([str(part) for part in command], cwd=cwd, check=True)


@pytest.mark.parametrize("form", ["wheel", "git"])
def test_an_installed_copy_serves_and_trains(tmp_path, form):
    uv = os.environ.get("UV") or shutil.which("uv") or pytest.skip("uv is not installed")
    source, site = tmp_path / "source", tmp_path / "site"
    source.mkdir()
    run("cp", "-r", *SOURCES, source, cwd=PROJECT)
    if form == "wheel":
        run(uv, "build", "--quiet", cwd=source)
        (origin,) = (wheel.as_uri() for wheel in source.glob("dist/*.whl"))
    else:
        run("git", "init", "--quiet", cwd=source)
        run("git", "add", ".", cwd=source)
        run("git", "-c", "user.name=t", "-c", "user.email=t", "commit", "-qm", "t", cwd=source)
        origin = f"git+{source.as_uri()}"
    install = [uv, "pip", "install", "--quiet", "--no-deps", "--python", sys.executable]
    run(*install, "--target", site, f"fitserve[all] @ {origin}", cwd=tmp_path)

    # The current folder comes first on the path, so the service runs the installed copy.
    with Service(tmp_path / "data", cwd=site) as service:
        model = service.api.train(houses(), target="price")
    assert (site / "bin" / "fitserve").exists()
    assert model["metrics"]["test"]["r2"] > 0.99


def test_starting_loads_no_heavy_library():
    script = "import sys, app.main; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"numba", "polars", "matplotlib", "scipy.linalg", "scipy.sparse"} & set(loaded)
