import json
import re
import subprocess
from pathlib import Path

import pytest

from scripts import reference

PROJECT = Path(__file__).parents[1]


def test_the_readme_goes_from_a_csv_to_a_prediction(api):
    readme = (PROJECT / "README.md").read_text()
    commands = next(
        block for block in re.findall(r"```sh\n(.*?)```", readme, re.S) if "curl" in block
    )
    commands = commands.replace("localhost:8000", f"localhost:{api.base_url.port}")
    printed = subprocess.check_output(["bash", "-ec", commands], cwd=PROJECT, text=True)
    answer = json.loads(printed[printed.rindex('{"model"') :])
    shown = json.loads(re.search(r"```json\n(.*?)```", readme, re.S)[1])
    assert answer["predictions"] == pytest.approx(shown["predictions"], abs=0.01)


def test_the_reference_page_is_current():
    assert reference.PAGE.read_text() == reference.render(), "run `uv run scripts/reference.py`"


def test_links_between_pages_lead_somewhere():
    for page in [PROJECT / "README.md", *PROJECT.glob("docs/*.md")]:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
