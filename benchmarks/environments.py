"""The peers' own environments, which uv makes on first use from the lists in requirements/."""

import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

PROJECT = Path(__file__).parents[1]
_FOLDER = Path(__file__).with_name(".environments")
_LISTS = Path(__file__).with_name("requirements")


class NotInstalled(Exception):
    pass


@cache
def environment(name: str) -> Path:
    """Its folder, brought up to date if its list has changed."""
    folder, wanted = _FOLDER / name, _LISTS / f"{name}.txt"
    installed, python = folder / wanted.name, folder / "bin/python"
    if installed.exists() and installed.read_bytes() == wanted.read_bytes():
        return folder
    print(f"Installing the environment {name}", file=sys.stderr)
    create = ["uv", "venv", "--allow-existing", "--seed", "--python", sys.executable, folder]
    install = ["uv", "pip", "install", "--python", python, "--requirements", wanted]
    if not (_succeeds(create) and _succeeds(install)):
        raise NotInstalled(f"The environment {name} could not be installed.")
    # These need an index that only pip's own configuration may name, so they can be absent.
    optional = _LISTS / f"{name}-optional.txt"
    if optional.exists():
        _succeeds([python, "-m", "pip", "install", "--requirement", optional])
    shutil.copy(wanted, installed)
    return folder


def _succeeds(command: list[str | Path]) -> bool:
    return subprocess.run(command, cwd=PROJECT, stdout=sys.stderr).returncode == 0
