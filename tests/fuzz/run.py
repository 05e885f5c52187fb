"""Fuzzes one parser with atheris: `python -m tests.fuzz.run TARGET [SECONDS] [FOLDER]`.

The first input of each kind of fault is kept in the folder and printed as FAULT.
"""

import sys
import tempfile
import traceback
import warnings
from functools import partial
from pathlib import Path

import atheris

with atheris.instrument_imports(
    include=["app.tables", "app.exports", "app.serving.kserve_tensors"]
):
    import app.tables.formats.detect  # noqa: F401 - the readers, which are otherwise loaded late
    from app.ml.prepare import formulas
    from tests.fuzz.targets import REFUSALS, bundle, targets

from tests.support.service import Service
from tests.support.tables import houses


def exported_bundles():
    with tempfile.TemporaryDirectory() as folder, Service(folder) as service:
        api = service.api
        dataset = api.upload(houses())
        models = [
            api.train(dataset, target="sold", algorithm={"name": name})["name"]
            for name in ("logistic_regression", "decision_tree", "naive_bayes")
        ]
        return [api.get(f"/v1/models/{name}/export").content for name in models]


def main(name, seconds="60", folder=None):
    if name == "bundle":
        target, seeds = partial(bundle, exported_bundles()), [b"\0\0\0", b"\1\0\x801"]
    else:
        target, seeds = targets()[name]
    for method in filter(callable, vars(formulas._Parser).values()):
        atheris.instrument_func(method)
    folder = Path(folder or tempfile.mkdtemp(prefix="fuzz-"), name)
    (corpus := folder / "corpus").mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds):
        (corpus / f"seed-{number}").write_bytes(seed)
    faults = set()

    def attempt(content):
        try:
            with warnings.catch_warnings(action="error"):
                target(content)
        except REFUSALS:
            pass
        except Exception as error:
            own = [
                each
                for each in traceback.extract_tb(error.__traceback__)
                if "/app/" in each.filename
            ]
            place = f"{Path(own[-1].filename).stem}-{own[-1].lineno}" if own else "result"
            if (kind := f"{type(error).__name__}-{place}") not in faults:
                faults.add(kind)
                (folder / kind).write_bytes(content)
                print(f"FAULT {folder / kind}: {error!s:.200}", flush=True)

    limits = [f"-max_total_time={seconds}", "-timeout=120", "-rss_limit_mb=3000"]
    atheris.Setup([sys.argv[0], *limits, f"-artifact_prefix={folder}/", str(corpus)], attempt)
    atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
