"""Time and memory at ten times the rows, columns, classes and stored models."""

from contextlib import contextmanager, nullcontext
from dataclasses import replace

from benchmarks import servers
from benchmarks.goals import within
from benchmarks.harness import OURS, Case, Contender, is_trial
from benchmarks.labelled import correlated
from benchmarks.supervised import ours
from benchmarks.tables import customers
from tests.support.service import ok

TENTH = "fitserve at a tenth"
# Tenfold, with room for caches that no longer hold the data.
_MOST_GROWTH = 13
_NOISE_MEGABYTES = 10


def goals(times):
    return within(times, TENTH), within(times, TENTH, _NOISE_MEGABYTES, "growth")


def tenfold(algorithm, grown, shape, **settings):
    """`shape` is the larger one. Both are fitted with the same settings."""
    contender = replace(ours(algorithm, **settings), quality=None)
    sizes = ", ".join(f"{count:,} {name}" for name, count in shape.items())
    return Case(
        f"10x the {grown}, {algorithm}, to {sizes}",
        lambda: (correlated(**shape), correlated(**shape | {grown: shape[grown] // 10})),
        "",
        {
            OURS: replace(contender, start=lambda both: nullcontext(both[0])),
            TENTH: replace(contender, start=lambda both: nullcontext(both[1])),
        },
        goals(_MOST_GROWTH),
    )


def among_models(count):
    """A new version is trained and asked for a prediction, and a page of models is listed."""

    @contextmanager
    def start(table):
        with servers.uploaded(table) as (api, dataset):
            for number in range(count // 10 if is_trial() else count):
                request = {"dataset": dataset["id"], "model": f"stored-{number}", "target": "y"}
                api.result("train", validation="none", **request)
            yield api, dataset, table[:1].to_dict("records")

    def run(held):
        api, dataset, rows = held
        servers.job(api, dataset, validation="none")
        api.predict("m", rows)
        ok(api.get("/v1/models?limit=20"))

    return Contender(run, start=start)


CASES = [
    tenfold("logistic_regression", "rows", {"rows": 1_000_000, "columns": 20, "classes": 2}, l2=1),
    tenfold("logistic_regression", "columns", {"rows": 20_000, "columns": 500, "classes": 2}, l2=1),
    tenfold("logistic_regression", "classes", {"rows": 20_000, "columns": 50, "classes": 30}, l2=1),
    *(
        tenfold("gradient_boosting", grown, shape, max_iterations=10)
        for grown, shape in (
            ("rows", {"rows": 500_000, "columns": 20, "classes": 2}),
            ("columns", {"rows": 20_000, "columns": 200, "classes": 2}),
            ("classes", {"rows": 20_000, "columns": 20, "classes": 30}),
        )
    ),
    Case(
        "10x the stored models, to 300",
        lambda: customers(100, 5),
        "",
        {OURS: among_models(300), TENTH: among_models(30)},
        (within(1.5, TENTH), within(1.5, TENTH, figure="peak")),
    ),
]
