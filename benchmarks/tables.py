"""Tables as users send them, and the scikit-learn script that they would otherwise write."""

import io

import numpy as np
import pandas as pd
import polars as pl

from benchmarks.harness import scaled

LEVELS = [f"level {index}" for index in range(8)]


def customers(rows, numbers=20, categories=0, classes=2):
    """A target `y` that is a noisy linear rule: a class, or a number if there are no classes."""
    random, rows = np.random.default_rng(0), scaled(rows)
    X = random.standard_normal((rows, numbers)).round(5)
    table = pd.DataFrame(X).add_prefix("number_")
    scores = X @ random.normal(0, 1.5 / numbers**0.5, (numbers, max(classes, 1)))
    for index in range(categories):
        codes = random.integers(len(LEVELS), size=rows)
        table[f"category_{index}"] = pd.Categorical.from_codes(codes, LEVELS)
        scores += random.normal(0, 0.5, (len(LEVELS), scores.shape[1]))[codes]
    scores += random.gumbel(size=scores.shape)
    return table.assign(y=scores.argmax(axis=1) if classes else scores[:, 0])


def csv(table):
    file = io.BytesIO()
    pl.from_pandas(table).write_csv(file)
    return file.getvalue()


def arrow(table):
    file = io.BytesIO()
    table.to_feather(file, compression="uncompressed")
    return file.getvalue()


def logistic_pipeline(table):
    from sklearn.compose import make_column_transformer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    features = table.drop(columns="y")
    numbers = list(features.select_dtypes("number"))
    prepare = make_column_transformer(
        (StandardScaler(), numbers), remainder=OneHotEncoder(sparse_output=False)
    )
    return make_pipeline(prepare, LogisticRegression()).fit(features, table.y)
