"""Labelled arrays for testing classifiers in process, and real tables split the standard way."""

import numpy as np
import pandas as pd

from app.ml.data import Data
from app.ml.legend import Target


def labelled(X, y, weights=None, features=None, positive=1):
    classes = list(range(max(int(max(y)) + 1, 2)))
    target = Target("classification", "y", classes, positive)
    return Data.from_arrays(X, y, target, features, weights)


def overlapping_classes(count, width, classes=2, seed=0):
    random = np.random.default_rng(seed)
    y = np.arange(count) % classes
    centres = random.normal(size=(classes, width)) * 2 / np.sqrt(width)
    return centres[y] + random.normal(size=(count, width)), y


def standard_split(table):
    held = np.arange(len(table)) % 5 == 4
    return table[~held], table[held]


def sms_messages(shared):
    lines = (shared / "tables/SMSSpamCollection").read_text(encoding="utf-8").strip().split("\n")
    return pd.DataFrame([line.split("\t", 1) for line in lines], columns=["label", "message"])


def accuracy(api, model, table, target):
    return np.mean(np.array(api.predict(model, table)["predictions"]) == table[target].to_numpy())
