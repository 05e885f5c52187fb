"""Runs the manual's own code. Each line of a `text` block must be in what the code printed."""

import re
import shutil
import subprocess

import pytest

from tests.support.commands import PROJECT, Commands
from tests.support.service import Service

RUNNERS = {
    "sh": ["bash", "-ec"],
    "python": ["python", "-c"],
    "js": ["node", "--input-type=module", "-e"],
}
SETUP, *RECIPES = (PROJECT / "docs" / "recipes.md").read_text().split("\n## ")


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    """Its own, since the pages use plain names and count on version numbers."""
    with Service(tmp_path_factory.mktemp("manual")) as service:
        yield service


def follow(page, service, folder):
    (folder / "examples").symlink_to(PROJECT / "examples")
    environment, printed = Commands(service.url, folder).environment, ""
    blocks = re.findall(r"```(\w+)\n(.*?)```", page, re.S)
    assert blocks[-1][0] == "text"
    for language, code in blocks:
        if language == "text":
            assert [line for line in code.splitlines() if line not in printed] == [], printed
            continue
        if language == "js" and not shutil.which("node"):
            pytest.skip("Node is not installed")
        command = [*RUNNERS[language], code.replace(":8000", f":{service.port}")]
        here = folder / "samples" if (folder / "samples").exists() else folder
        printed = subprocess.check_output(command, cwd=here, env=environment, text=True)
        assert '"about:blank"' not in printed


def test_the_tutorial(service, tmp_path):
    follow((PROJECT / "docs" / "tutorial.md").read_text(), service, tmp_path)


@pytest.mark.parametrize("recipe", RECIPES, ids=lambda recipe: recipe.partition("\n")[0])
def test_a_recipe(recipe, service, tmp_path):
    follow(SETUP + recipe, service, tmp_path)
