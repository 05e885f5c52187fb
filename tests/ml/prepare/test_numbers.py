import numpy as np
import pytest
import scipy
from hypothesis import given
from hypothesis import strategies as st
from sklearn.decomposition import PCA
from sklearn.preprocessing import MinMaxScaler, PolynomialFeatures, StandardScaler

from app.errors import InvalidInput
from app.ml.estimator import Needs
from app.ml.legend import Target
from app.ml.prepare.data import prepared_data
from app.tables.combine import table_of
from app.tables.table import Column
from tests.support.preparing import Prepared, examples_of, table_with


def numbers(X):
    columns = np.array(X, float).T
    return table_of([(Column(name=f"x{i}", type="number"), x) for i, x in enumerate(columns)])


def vector(X):
    column = Column(name="X", type="vector", width=X.shape[1], sparse=scipy.sparse.issparse(X))
    return table_of([(column, X)])


def normal(rows, width):
    return np.random.default_rng(0).normal(size=(rows, width))


@pytest.mark.parametrize(("scale", "oracle"), [(None, StandardScaler), ("range", MinMaxScaler)])
def test_scaling_is_fitted_on_the_given_rows_across_many_chunks(scale, oracle):
    X = normal(70_000, 3) * [1, 10, 1e-3] + [0, 1.7e9, 5]
    rows = np.arange(0, len(X), 2)
    prepared = Prepared(numbers(X), rows=rows, scale=scale)
    np.testing.assert_allclose(prepared.X, oracle().fit(X[rows]).transform(X), atol=1e-5)
    np.testing.assert_allclose(prepared.plan.features.in_own_units(prepared.X), X, atol=1e-6)


@given(st.lists(st.floats(-1e300, 1e300), min_size=1, max_size=20))
def test_no_scale_keeps_every_bit_and_standard_stays_bounded(values):
    X = np.array(values)[:, None]
    assert Prepared(numbers(X), scale="none").X.tobytes() == X.tobytes()
    assert np.abs(Prepared(numbers(X)).X).max() <= 2 * np.sqrt(len(values))


@pytest.mark.parametrize("scale", ["standard", "sample"])
def test_a_weight_counts_as_repeated_rows(scale):
    X, counts = normal(6, 2), [1, 3, 0, 2, 1, 1]
    weighted = Prepared(numbers(X), weights=np.array(counts, float), scale=scale)
    repeated = Prepared(numbers(np.repeat(X, counts, axis=0)), scale=scale)
    np.testing.assert_allclose(np.repeat(weighted.X, counts, axis=0), repeated.X)


@pytest.mark.parametrize(("impute", "expected"), [(None, 4), ("median", 2), (-1, -1)])
def test_a_missing_number_is_filled_and_flagged(impute, expected):
    overrides = {"x0": {"impute": impute, "flag_missing": True}}
    prepared = Prepared(numbers([[1], [2], [9], [np.nan]]), scale="none", columns=overrides)
    assert prepared.row(x0=None) == pytest.approx({"x0": expected, "x0=(missing)": 1})
    assert prepared.row(x0=-3) == {"x0": -3, "x0=(missing)": 0}


def test_polynomial_terms_come_in_the_course_order_and_scale_one_by_one():
    X = normal(30, 2) + 3
    expected = StandardScaler().fit_transform(PolynomialFeatures(3).fit_transform(X)[:, 1:])
    prepared = Prepared(numbers(X), polynomial_degree=3)
    assert prepared.names[:7] == ["x0", "x1", "x0^2", "x0*x1", "x1^2", "x0^3", "x0^2*x1"]
    np.testing.assert_allclose(prepared.X, expected, atol=1e-12)
    np.testing.assert_allclose(Prepared(vector(X), polynomial_degree=3).X, expected, atol=1e-12)


@pytest.mark.parametrize(
    ("X", "cause"), [(normal(3, 200), "10,000 polynomial terms"), ([[1e200], [1]], "x0\\^2")]
)
def test_too_many_or_too_large_terms_are_refused(X, cause):
    with pytest.raises(InvalidInput, match=cause):
        Prepared(numbers(X), polynomial_degree=2)


def test_a_vector_shares_one_scale_except_under_sample():
    X = normal(50, 2) * [1, 100]
    centred = X - X.mean(axis=0)
    np.testing.assert_allclose(Prepared(vector(X)).X, centred / centred.std())
    np.testing.assert_allclose(Prepared(vector(X), scale="sample").X, centred / X.std(0, ddof=1))
    apart = Prepared(vector(X), columns={"X": {"shared_scale": False}})
    np.testing.assert_allclose(apart.X, centred / X.std(axis=0))


def test_pixels_as_number_columns_are_prepared_as_their_vector_is(shared):
    pixels = np.loadtxt(shared / "course/mnist_5k.csv.gz", delimiter=",", max_rows=600)[:, :-1]
    columns = Prepared(numbers(pixels), rows=range(400))
    assert "share one scale" in columns.notes
    np.testing.assert_allclose(columns.X, Prepared(vector(pixels), rows=range(400)).X, atol=1e-9)
    assert np.abs(columns.X).max() < 10


def test_sparse_input_stays_sparse_and_is_cut_down_for_a_dense_algorithm():
    X = scipy.sparse.random_array((100, 30_000), density=0.002, format="csr", rng=0)
    prepared = Prepared(vector(X))
    assert (prepared.plan.apply(prepared.table) != X).nnz == 0
    narrow = Prepared(vector(X), Needs(sparse=False))
    assert narrow.X.shape == (100, 2000)
    assert "2,000 commonest" in narrow.notes


def test_only_skewed_columns_are_made_gaussian_and_later_values_keep_their_order():
    base = normal(2000, 3)
    X = np.column_stack([np.exp(base[:, 0]), base[:, 1], -np.exp(base[:, 2])])
    prepared = Prepared(numbers(X), transform="gaussian")
    assert [name.startswith("asinh") for name in prepared.names] == [True, False, True]
    assert np.abs(scipy.stats.skew(prepared.X)).max() < 0.15
    assert -np.inf < prepared.row(x0=-50, x1=0, x2=0)[prepared.names[0]] < prepared.X[:, 0].min()


def test_principal_components_agree_with_scikit_learn():
    X = normal(200, 6) @ normal(6, 6)
    prepared = Prepared(numbers(X), rows=range(150), pca={"components": 2})
    scaled = StandardScaler().fit(X[:150]).transform(X)
    expected = PCA(2).fit(scaled[:150]).transform(scaled)
    assert prepared.names == ["component_1", "component_2"]
    np.testing.assert_allclose(np.abs(prepared.X), np.abs(expected), atol=1e-9)


def copies_of(images, training=True, **augment):
    prepared = Prepared(vector(images), scale="none", augment=augment)
    examples = examples_of(prepared.table, np.arange(len(images)))
    seed = 0 if training else None
    return prepared_data(
        examples, prepared.plan, Target("regression"), keep=True, seed=seed
    ).collect()


def test_image_copies_move_a_little_repeat_and_join_training_rows_only():
    images = np.zeros((4, 20, 20))
    images[:, 8:12, 8:12] = 1
    images = images.reshape(4, -1)
    block = copies_of(images, copies=3)
    assert block.y.tolist() == block.rows.tolist() == [0, 1, 2, 3] * 4
    assert len(np.unique(block.X, axis=0)) == 13
    assert (block.X @ images[0]).min() > 5
    np.testing.assert_array_equal(block.X, copies_of(images, copies=3).X)
    np.testing.assert_array_equal(copies_of(images, training=False).X, images)


def test_a_copy_with_no_change_is_the_image_and_an_odd_shape_is_refused():
    images = normal(3, 12)
    still = copies_of(images, copies=1, width=4, shift=0, rotation=0, distortion=0)
    np.testing.assert_allclose(still.X[3:], images)
    with pytest.raises(InvalidInput, match=r"augment\.width"):
        copies_of(images)


def test_pixels_in_number_columns_are_copied_as_a_vector_is():
    images = normal(5, 16)
    table = table_with(age=np.arange(5.0), **{f"pixel{at}": images[:, at] for at in range(16)})
    plan = Prepared(table, scale="none", augment={}).plan
    X = prepared_data(examples_of(table), plan, Target("regression"), keep=True, seed=0).collect().X
    np.testing.assert_array_equal(X[:, 1:], copies_of(images).X)
    assert X[:, 0].tolist() == [0, 1, 2, 3, 4] * 3
    np.testing.assert_array_equal(table.cells[1:].T, images)
