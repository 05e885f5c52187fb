"""Public files, faults included, load to their published counts with no options."""

import numpy as np
import pytest

from app.tables.conform import conform
from app.tables.options import ReadOptions
from app.tables.read import read_as, read_table
from app.tables.rows import labels_of


def load(shared, name, **options):
    return read_table(shared / name, ReadOptions(**options)).table


def by_name(dataset):
    return {column["name"]: column for column in dataset["columns"]}


@pytest.mark.parametrize(
    ("name", "rows", "columns"),
    [
        ("tables/titanic.csv", 891, 12),
        ("tables/adult.data.gz", 32561, 15),
        ("tables/adult.test.gz", 16281, 15),
        ("tables/auto-mpg.data", 398, 9),
        ("tables/winequality-red.csv", 1599, 12),
        ("tables/AirQualityUCI.csv", 9357, 15),
        ("tables/AirQualityUCI.xlsx", 9357, 15),
        ("tables/SMSSpamCollection", 5574, 2),
        ("tables/heart_scale", 270, 2),
        ("tables/penny.mat", 128, 1),
        ("tables/west0479.mat", 479, 1),
        ("tables/elec.csv.gz", 45312, 7),
        ("course/ex1data1.txt", 97, 2),
        ("course/ex1data2.txt", 47, 3),
        ("course/ex2data1.txt", 100, 3),
        ("course/ex2data2.txt", 118, 3),
        ("course/ex5data1.mat", 12, 2),
        ("course/ex6data1.mat", 51, 2),
        ("course/ex6data2.mat", 863, 2),
        ("course/ex6data3.mat", 211, 2),
        ("course/ex7data1.mat", 50, 1),
        ("course/ex7data2.mat", 300, 1),
        ("course/ex8data1.mat", 307, 1),
        ("course/ex8data2.mat", 1000, 1),
        ("course/spamTrain.mat", 4000, 2),
        ("course/spamTest.mat", 1000, 2),
        ("course/bird_small.mat", 128, 1),
        ("course/vocab.txt", 1899, 2),
        ("course/two_clusters.tsv", 40, 2),
        ("course/mnist_5k.csv.gz", 5000, 785),
        ("ratings/ml-latest-small-ratings.csv.gz", 100836, 4),
    ],
)
def test_shape(api, shared, name, rows, columns):
    dataset = api.upload(shared / name)
    assert (dataset["rows"], len(dataset["columns"])) == (rows, columns)


def test_titanic(api, shared):
    columns = by_name(api.upload(shared / "tables/titanic.csv"))
    assert [columns[name]["missing"] for name in ("Age", "Cabin", "Embarked")] == [177, 687, 2]
    assert columns["Survived"]["mean"] == pytest.approx(342 / 891)
    assert columns["Ticket"]["type"] == "category"


def test_messages_and_cars(api, shared):
    label, message = api.upload(shared / "tables/SMSSpamCollection")["columns"]
    assert (label["top"][1], message["type"]) == ({"value": "spam", "count": 747}, "text")
    horsepower = api.upload(shared / "tables/auto-mpg.data")["columns"][3]
    assert (horsepower["type"], horsepower["missing"]) == ("number", 6)


@pytest.mark.parametrize(("suffix", "mean"), [("csv", 18.317829), ("xlsx", 18.316054)])
def test_air_quality(api, shared, suffix, mean):
    path = shared / f"tables/AirQualityUCI.{suffix}"
    assert "missing=-200" in " ".join(api.upload(path)["notes"])
    columns = by_name(api.upload(path, missing=-200))
    assert [columns[name]["missing"] for name in ("CO(GT)", "NMHC(GT)", "T")] == [1683, 8443, 366]
    assert columns["T"]["mean"] == pytest.approx(mean)
    assert (columns["Date"]["min"], columns["Time"]["max"]) == ("2004-03-10T00:00:00Z", "23:00:00")


def test_adults_test_file_has_the_labels_of_its_training_file(shared):
    train, test = (load(shared, f"tables/adult.{part}.gz") for part in ("data", "test"))
    conformed = conform(test, train.schema)
    direct = read_as(shared / "tables/adult.test.gz", train.schema, ReadOptions())
    np.testing.assert_array_equal(conformed.cells, direct.cells)
    assert not conformed.unseen
    complete = [int((~np.isnan(table.cells).any(axis=0)).sum()) for table in (train, conformed)]
    assert complete == [30162, 15060]
    labels = labels_of(train, "column_15") + labels_of(conformed, "column_15")
    assert labels.count(">50K") / len(labels) == pytest.approx(0.23928177)


def test_octave_and_libsvm_matrices(shared):
    penny = load(shared, "tables/penny.mat").vectors["P"]
    assert (penny.shape, penny.sum(), penny.min(), penny.max()) == ((128, 128), 1668330, 1, 255)
    west = load(shared, "tables/west0479.mat").vectors["west0479"]
    assert (west.nnz, west.sum()) == (1888, pytest.approx(-1750540.1))
    assert load(shared, "tables/heart_scale").vectors["features"].shape == (270, 13)
