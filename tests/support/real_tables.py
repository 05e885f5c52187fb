"""Real tables with the target in `y`, and held-out scores of the service and of scikit-learn."""

import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.metrics import accuracy_score, r2_score, roc_auc_score

from tests.support.labelled import standard_split
from tests.support.service import frame


def adult(shared, file="adult.data.gz"):
    table = pd.read_csv(
        shared / "tables" / file, header=None, skipinitialspace=True, na_values="?", comment="|"
    )
    return table.iloc[:, :14].add_prefix("x").assign(y=table[14].str.startswith(">").astype(int))


def real_table(shared, name):
    """Classes are whole numbers, and a regression's target is not."""
    if name == "titanic":
        table = pd.read_csv(shared / "tables/titanic.csv").rename(columns={"Survived": "y"})
        return table[["Pclass", "Sex", "Age", "SibSp", "Parch", "Fare", "Embarked", "y"]]
    if name == "mpg":
        table = pd.read_csv(shared / "tables/auto-mpg.data", sep=r"\s+", header=None, na_values="?")
        return frame(table.iloc[:, 1:8], table[0])
    if name == "red wine":
        table = pd.read_csv(shared / "tables/winequality-red.csv", sep=";").drop_duplicates()
        return frame(table.iloc[:, :-1], table.quality.to_numpy(float))
    return frame(*getattr(datasets, f"load_{name}")(return_X_y=True))


def task_of(table):
    return "regression" if table.y.dtype.kind == "f" else "classification"


def _score(y, predictions, probabilities):
    if probabilities is None:
        return r2_score(y, predictions)
    if len(probabilities[0]) > 2:
        return accuracy_score(y, predictions)
    return roc_auc_score(y, [row[1] for row in probabilities])


def train_on_all(api, table, name, **settings):
    algorithm = {"name": name, **settings}
    return api.train(table, target="y", algorithm=algorithm, validation={"method": "none"})


def our_score(api, train, test, name, **settings):
    """R², ROC AUC or, with many classes, accuracy."""
    model = train_on_all(api, train, name, task=task_of(train), **settings)
    answer = api.predict(model, test)
    return _score(test.y, answer["predictions"], answer.get("probabilities"))


def both_scores(api, table, name, classifier, regressor, folds=1):
    """Ours with defaults, then the peer's: the mean over rotations of the standard split."""
    rotations = (table.iloc[np.roll(np.arange(len(table)), fold)] for fold in range(folds))
    return np.mean([_scores(api, each, name, classifier, regressor) for each in rotations], axis=0)


def _scores(api, table, name, classifier, regressor):
    train, test = standard_split(table)
    X = pd.get_dummies(table.drop(columns="y"), dtype=float)
    X_train, X_test = standard_split(X)
    peer = (regressor if task_of(table) == "regression" else classifier).fit(X_train, train.y)
    probabilities = peer.predict_proba(X_test) if peer is classifier else None
    return our_score(api, train, test, name), _score(test.y, peer.predict(X_test), probabilities)
