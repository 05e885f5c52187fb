import numpy as np
import pandas as pd
import pytest

from app.ml.estimator import Needs
from app.ml.legend import Kind, Target
from app.ml.prepare.choose import choose_features
from app.ml.run import Run
from app.ml.views import View
from app.tables.combine import table_of
from app.tables.table import Column
from tests.support.preparing import Prepared, table_with, view_of

COUNT = np.arange(1, 201)
NOISE, OTHER_NOISE = np.random.default_rng(0).normal(size=(2, 200))


def test_rare_and_unseen_values_share_a_pool_and_missing_has_its_own_feature():
    cities = ["Oslo"] * 30 + ["Rome"] * 30 + [None] * 3 + [f"v{n}" for n in range(25)]
    prepared = Prepared(table_with("city:category", city=cities))
    assert prepared.names == ["city=Oslo", "city=Rome", "city=(other)", "city=(missing)"]
    assert prepared.X.sum(axis=0).tolist() == [30, 30, 25, 3]
    assert prepared.row(city="Lima") == prepared.row(city="v3")
    assert "(25 of 27) are pooled" in prepared.notes


def test_a_value_outside_the_training_rows_is_unseen():
    table = table_with(colour=["red", "blue"] * 5 + ["green"])
    assert Prepared(table, rows=range(10)).X[-1].tolist() == [0, 0]
    coded = Prepared(table, Needs(categories="codes"), rows=range(10))
    assert coded.plan.features.levels == {0: ["blue", "red"]}
    np.testing.assert_array_equal(coded.X[-3:, 0], [1, 0, np.nan])


def test_many_values_are_sparse_or_bounded():
    column = Column(name="shop", type="category", levels=list(range(100_000)))
    table = table_of([(column, np.arange(500_000.0) % 100_000)])
    for needs, width, stored in [(Needs(), 100_000, 1), (Needs(sparse=False), 101, 101)]:
        plan = Prepared(table, needs).plan
        X = plan.apply(table, np.arange(1000))
        assert (X.shape[1], X.size, X.sum()) == (width, 1000 * stored, 1000)


def test_a_ticked_box_keeps_its_blanks():
    prepared = Prepared(table_with(member=[1, None, 1, None], x=[1.5, 2, 3, 4]))
    assert prepared.X[:, prepared.names.index("member=(missing)")].tolist() == [0, 1, 0, 1]


@pytest.mark.parametrize(
    ("step", "count", "cycles"),
    [("h", 500, {"week", "day"}), ("D", 800, {"year", "week"}), ("MS", 36, {"year"})],
)
def test_dates_get_the_cycles_that_they_go_round(step, count, cycles):
    dates = pd.date_range("2020-01-01", periods=count, freq=step).astype(str)
    names = Prepared(table_with(at=dates)).names
    assert names[0] == "at:days"
    assert {cycle for cycle in ("year", "week", "day") if f"at:{cycle}_sin" in names} == cycles


def test_a_date_and_its_time_are_one_moment():
    moments = pd.date_range("2024-01-01", periods=400, freq="h")
    apart = Prepared(table_with(at=moments.strftime("%F"), time=moments.strftime("%T")))
    np.testing.assert_allclose(apart.X, Prepared(table_with(at=moments.astype(str))).X)
    trees = Prepared(apart.table, Needs(scale=False, categories="codes"))
    saturday = trees.row(at="2024-01-06", time="13:30:00")
    assert (saturday["at:weekday"], saturday["at:hour"]) == (5, 13.5)
    assert set(trees.plan.features.kinds) == {Kind.CONTINUOUS}


def chosen(y, requested=False, **columns):
    run, classes = Run(), [0, 1] if y.dtype == bool else []
    target = Target("classification" if classes else "regression", "y", classes)
    kept = choose_features(View.of(table_with(**columns)), requested, view_of(y), target, run)
    return kept, " ".join(run.notes)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("PassengerId", COUNT),
        ("user_id", COUNT[::-1] * 7),
        ("column_1", COUNT),
        ("invoice_no", COUNT * 3 + 5000),
        ("token", [f"a{n:x}-k" for n in COUNT]),
    ],
)
def test_identifiers_are_left_out_unless_listed(name, values):
    kept, notes = chosen(NOISE + OTHER_NOISE, x=NOISE, **{name: values})
    assert kept == ["x"]
    assert f'"{name}" is left out' in notes
    assert chosen(NOISE, True, x=NOISE, **{name: values})[0] == ["x", name]


@pytest.mark.parametrize(
    ("y", "columns"),
    [
        (NOISE, {"dose": COUNT}),
        (NOISE + COUNT / 100, {"dose": COUNT, "z": NOISE}),
        (COUNT > 90, {"dose": COUNT, "z": NOISE}),
        (NOISE, {"year": COUNT + 1820, "t": COUNT, "paid": COUNT**2, "z": OTHER_NOISE}),
        (NOISE, {"shop_id": COUNT % 7, "z": OTHER_NOISE}),
    ],
)
def test_real_features_are_not_taken_for_identifiers(y, columns):
    assert chosen(y, **columns)[0] == list(columns)


@pytest.mark.parametrize(
    ("y", "leak"),
    [
        (NOISE, NOISE * 1.2),
        (NOISE > 0, np.where(NOISE > 0, "refunded", "kept")),
        (NOISE > 0, np.where(NOISE > 0, OTHER_NOISE, None)),
    ],
)
def test_a_column_that_gives_the_target_away_is_noted(y, leak):
    kept, notes = chosen(y, leak=leak, honest=NOISE + OTHER_NOISE)
    assert kept == ["leak", "honest"]
    assert notes.startswith('"leak" alone')
