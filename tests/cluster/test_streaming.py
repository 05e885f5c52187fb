"""With no room for rows, every job reads its dataset by ranges, and must end as it would have."""

import io
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from app.errors import InvalidInput
from app.ml.compute import Compute
from app.ml.data import Data
from app.ml.estimator import Shape
from app.ml.legend import Target
from app.ml.registry import ALGORITHMS
from app.ml.room import Room
from app.ml.run import Run
from app.ml.training.capacity import check_memory
from app.ml.training.copies import originals
from app.ml.training.examples import Source
from app.ml.training.problem import Problem
from app.ml.training.recipe import Recipe
from app.ml.training.train import train
from app.ml.views import View
from app.tables.combine import table_of
from app.tables.table import Column
from tests.support.preparing import examples_of, table_with
from tests.support.ratings import listed
from tests.support.scale import NUMBERS, STREAMED, asking, assert_alike, customers, learned, ratings
from tests.support.service import Service

TABLE = customers()
REQUESTS = STREAMED | {
    "mini-batches": asking("neural_network", "bought", hidden_layers=[3], max_iterations=2),
    "a tree, which holds all rows": asking("decision_tree", "bought", max_depth=3),
}


@pytest.fixture(scope="module")
def both(api, tmp_path_factory):
    with Service(tmp_path_factory.mktemp("cramped"), job_cache_bytes=1) as service:
        yield [(each, each.upload(TABLE)) for each in (service.api, api)]


@pytest.mark.parametrize("name", REQUESTS)
def test_a_streamed_fit_is_the_fit_in_memory(both, name):
    streamed, held = (
        learned(api, api.train(dataset, **REQUESTS[name]), TABLE[:20]) for api, dataset in both
    )
    assert_alike(streamed, held)


@pytest.mark.parametrize("target", ["rating", None])
def test_a_streamed_recommender_is_the_one_in_memory(both, target):
    table = ratings(3000)
    table = pd.concat([table, table[:40].assign(rating=1.0)], ignore_index=True)
    table = table.assign(user=(table.user * 1.5).where(table.index != 9), item=table.item.map(hex))
    request = {"target": target, "algorithm": {"name": "collaborative_filtering", "factors": 2}}
    found = []
    for api, _ in both:
        model = api.train(api.upload(table, types="item:text"), **request)
        found.append([learned(api, model, table[10:30]), listed(api, model, user=4.5)])
    assert 'Skipped 1 row with no "user".' in model["notes"]
    assert_alike(*found)


def test_a_column_is_judged_by_all_its_rows_and_not_by_a_glimpse(both):
    api, _ = both[0]
    rare = np.arange(len(TABLE)) == 1000
    table = TABLE[[*NUMBERS, "amount"]].assign(id=range(len(TABLE)), rare=rare * 2.5, same=7)
    assert api.train(table, target="amount")["unused_columns"] == ["id", "same"]


def test_copies_are_found_in_a_sorted_table(both):
    table = pd.concat([TABLE[:6000]] * 2).sort_values("day")[["day", "x0", "amount"]]
    for api, _ in both:
        assert "Copies were kept" in " ".join(
            api.train(table, target="amount", validation="holdout")["notes"]
        )


def test_copies_are_found_in_a_long_table_whose_first_columns_hardly_vary(monkeypatch):
    monkeypatch.setattr("app.ml.training.copies._ROWS_TO_JUDGE_BY", 500)
    values = np.tile(np.random.default_rng(0).normal(size=2000), 2)
    for year in range(2020, 2023):
        table = table_with(year=[year] * 4000, size=[1] * 4000, x=values, z=values**2)
        assert originals(examples_of(table, values)).tolist() == [*range(2000)] * 2


def test_other_datasets_are_scored_and_predicted_in_blocks_too(both):
    other = customers(seed=1).rename(columns={"x0": "X0"})
    other.loc[[5, len(other) - 1], "region"] = ["west", "abroad"]
    found = []
    for api, dataset in both:
        model = api.train(dataset, **STREAMED["Newton"])["name"]
        request = {"model": model, "dataset": api.upload(other)["id"]}
        scored = api.result("evaluate", **request)
        predicted = api.result("predict", **request, output=f"{model}-answers")
        content = api.get(f"/v1/datasets/{predicted['dataset']}/download").content
        answers = pd.read_csv(io.BytesIO(content))
        assert answers.region.tolist() == other.region.tolist()
        assert "abroad" in predicted["notes"][0]
        found.append([scored["metrics"], scored["importances"], answers.probability_2.tolist()])
    assert_alike(*found)


class Generated:
    """A stored table whose rows are made up when they are read, so that it takes no memory."""

    def __init__(self, width):
        self.schema = self.read(0, 1, [*(f"x{at}" for at in range(width)), "y"]).schema

    def read(self, start, stop, names):
        return table_of([self._column(name, np.arange(start, stop)) for name in names])

    def _column(self, name, rows):
        if name == "y":
            chance = self._column("x0", rows)[1]
            column = Column(name=name, type="boolean", levels=[False, True])
            return column, rows * 2**0.5 % 1 < chance
        return Column(name=name, type="number"), rows * np.log(3 + int(name[1:])) % 1


def trained_on(rows, width, **request):
    file = Generated(width)
    source, run = Source("generated", View(file.schema, rows, None, file)), Run()
    problem = Problem.pose(Recipe(**request), source, None, run).with_useful_features(run)
    return train(problem.on(Compute(Room(0), at_once=2)), run), file


@pytest.mark.parametrize(
    "given", [{"target": "y"}, {"algorithm": {"name": "kmeans", "k": 2, "tolerance": 0.01}}]
)
def test_memory_grows_by_a_few_bytes_a_row_at_most(monkeypatch, given):
    for module in ("examples", "views"):
        monkeypatch.setattr(f"app.ml.{module}.RUN_ROWS", 2**14)
        monkeypatch.setattr(f"app.ml.{module}.MOST_SHARD_CELLS", 2**17)
    monkeypatch.setattr("app.ml.training.copies._ROWS_TO_JUDGE_BY", 2**14)
    monkeypatch.setattr("app.ml.optimize.second_order._MOST_SAMPLE_CELLS", 2**16)
    trained_on(2**16, 2, **given)
    sizes, peaks = (2**19, 3 * 2**19), []
    for rows in sizes:
        tracemalloc.start()
        try:
            assert trained_on(rows, 2, **given)[0].metrics["train"]["rows"] == rows
            peaks.append(tracemalloc.get_traced_memory()[1])
        finally:
            tracemalloc.stop()
    # Less than one number for each further row.
    assert np.diff(peaks) / np.diff(sizes) < 6


class GeneratedRatings(Generated):
    def __init__(self):
        self.schema = self.read(0, 1, ["user", "item", "rating"]).schema

    def _column(self, name, rows):
        values = {"user": rows % 1009, "item": rows * 7 % 1013, "rating": rows % 1009 % 5}[name]
        return Column(name=name, type="number"), values.astype(np.float64)


def test_a_recommender_is_trained_and_sent_without_holding_its_ratings(monkeypatch, tmp_path):
    for module in ("examples", "views", "data"):
        monkeypatch.setattr(f"app.ml.{module}.MOST_SHARD_CELLS", 2**17)
    for name in ("examples.RUN_ROWS", "views.RUN_ROWS", "spill._PIECE_ENTRIES"):
        monkeypatch.setattr(f"app.ml.{name}", 2**14)
    monkeypatch.setattr("app.ml.training.copies._ROWS_TO_JUDGE_BY", 2**14)
    monkeypatch.setattr("app.ml.recommend.fitting._MOST_HELD", 2**12)
    monkeypatch.setattr("app.ml.recommend.ranking._MOST_USERS", 10)
    monkeypatch.setattr("app.ml.room._SHARE_LEFT_FREE", 0)
    file, run, peaks = GeneratedRatings(), Run(), []
    algorithm = {"name": "collaborative_filtering", "factors": 1, "max_iterations": 2}
    sizes = (2**15, 2**17, 2**19)  # the first is to load the kernels
    for rows in sizes:
        source = Source("generated", View(file.schema, rows, None, file))
        tracemalloc.start()
        try:
            problem = Problem.pose(Recipe(target="rating", algorithm=algorithm), source, None, run)
            trained = train(problem.on(Compute(Room(0, tmp_path), at_once=2)), run)
            peaks.append(tracemalloc.get_traced_memory()[1])
        finally:
            tracemalloc.stop()
    assert trained.metrics["test"]["r2"] > 0.9
    assert len(trained.model.estimator.items) == rows
    assert len(pickle.dumps(trained.model)) < rows
    assert (np.diff(peaks) / np.diff(sizes))[-1] < 6
    assert not list(tmp_path.iterdir())


def test_the_area_under_the_curve_of_many_rows_is_right_to_five_places():
    rows = 300_000
    trained, file = trained_on(rows, 2, target="y")
    table = file.read(0, rows, file.schema.names)
    exact = roc_auc_score(table.values("y"), trained.model.predict(table).probabilities[:, 1])
    assert trained.metrics["train"]["roc_auc"] == pytest.approx(exact, abs=1e-5)


def test_a_network_learns_from_a_sorted_table_a_few_shards_at_a_time(monkeypatch):
    monkeypatch.setattr("app.ml.data.MOST_SHARD_CELLS", 500)
    y = np.repeat([0.0, 1.0, 2.0], 2000)
    X = np.random.default_rng(0).normal(size=(len(y), 2)) + 6 * np.eye(3, 2)[y.astype(int)]
    data = Data.from_arrays(X, y, Target("classification", "y", ["a", "b", "c"]))
    assert len(data.shards) == 24
    network = ALGORITHMS["neural_network"]
    fitted = network.estimator.fit(data, network.params(hidden_layers=[8], max_iterations=9), Run())
    assert np.mean(fitted.predict(X).values == y) > 0.98


def test_only_fits_that_hold_all_rows_are_refused_for_their_number():
    shape = Shape(10**11, 50, 50, False, "classification", 2)
    for name in (
        "logistic_regression",
        "kmeans",
        "neural_network",
        "gaussian_anomaly",
        "collaborative_filtering",
    ):
        check_memory(ALGORITHMS[name].params(), shape)
    for name, settings in (("random_forest", {}), ("logistic_regression", {"solver": "sgd"})):
        with pytest.raises(InvalidInput, match="100,000,000,000 rows"):
            check_memory(ALGORITHMS[name].params(**settings), shape)


class InRanges:
    def __init__(self, table):
        self.schema, self._table = table.schema, table

    def read(self, start, stop, names):
        return self._table.select(names).take(np.arange(start, stop))


@pytest.mark.parametrize(
    ("ids", "levels"),
    [
        # Only the later rows show that these are keys, whose case tells them apart.
        (["abcd", "ABCD"] * 8 + [f"aB{at:02}" for at in range(16)], 18),
        (["LIMA"] * 16 + ["Lima"] * 48, 1),
    ],
)
def test_ids_in_text_are_the_same_however_they_are_cut(monkeypatch, ids, levels):
    monkeypatch.setattr("app.ml.views.RUN_ROWS", 16)
    table = table_of([(Column(name="id", type="text"), np.array(ids, object))])
    held = View.of(table).as_classes("id")
    streamed = View(table.schema, table.rows, None, InRanges(table)).as_classes("id", most=levels)
    assert streamed.schema == held.schema
    assert len(streamed.schema.columns[0].levels) == levels
    assert streamed.values("id", 0, len(ids)).tolist() == held.values("id", 0, len(ids)).tolist()
