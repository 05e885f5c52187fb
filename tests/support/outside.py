"""Runs a real client that cannot share our environment, in a cached one of its own."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPTS = Path(__file__).parents[1] / "serving" / "clients"
NO_TELEMETRY = {"MLFLOW_DISABLE_TELEMETRY": "true", "DO_NOT_TRACK": "true"}


def run_outside(script, packages, given, folder):
    """The script reads JSON from its input, and prints JSON as its last line."""
    uv = os.environ.get("UV") or shutil.which("uv") or pytest.skip("uv is not installed")
    command = [uv, "run", "--quiet", "--no-project", "--isolated", "--python", sys._base_executable]
    command += [f"--with={package}" for package in packages]
    # With its bytecode kept, a client starts several times sooner.
    environment = os.environ | NO_TELEMETRY | {"PYTHONDONTWRITEBYTECODE": ""}
    options = {"cwd": folder, "env": environment, "text": True}
    installed = subprocess.run([*command, "python", "-c", ""], capture_output=True, **options)
    if installed.returncode:
        pytest.skip(f"{packages[0]} cannot be installed: {installed.stderr[-300:]}")
    command += ["python", SCRIPTS / script]
    printed = subprocess.check_output(command, input=json.dumps(given), **options)
    return json.loads(printed.splitlines()[-1])
