import numpy as np
import pandas as pd
import pytest
from scipy.special import logit


@pytest.fixture
def table():
    random = np.random.default_rng(0)
    size, colour = random.normal(50, 10, 200), random.choice(["red", "blue", "green"], 200)
    amount = size / 10 + (colour == "red") + random.normal(size=200)
    return pd.DataFrame({"size": size, "colour": colour, "y": amount})


def explained(api, table, name):
    """The model, its answer on some rows, and what each row's explanation adds up to."""
    model = api.train(table, target="y", algorithm={"name": name}, validation={"method": "none"})
    answer = api.predict(model, table, explain=True)
    sums = [each["base"] + sum(each["contributions"].values()) for each in answer["explanations"]]
    return model, answer, sums


@pytest.mark.parametrize(
    "name", ["linear_regression", "lasso", "decision_tree", "random_forest", "gradient_boosting"]
)
def test_contributions_add_up_to_the_predicted_number(api, table, name):
    _, answer, sums = explained(api, table, name)
    assert sums == pytest.approx(answer["predictions"])


@pytest.mark.parametrize(
    ("name", "link"),
    [
        ("logistic_regression", logit),
        ("gradient_boosting", logit),
        ("decision_tree", np.asarray),
        ("random_forest", np.asarray),
    ],
)
def test_contributions_add_up_to_the_probability_or_its_log_odds(api, table, name, link):
    _, answer, sums = explained(api, table.assign(y=table.y > 5), name)
    assert sums == pytest.approx(link(np.array(answer["probabilities"])[:, 1]))


@pytest.mark.parametrize("name", ["logistic_regression", "svm", "perceptron", "winnow"])
def test_contributions_add_up_to_the_summarys_score_for_the_predicted_class(api, table, name):
    table["y"] = pd.qcut(table.y, 3, ["low", "fair", "high"])
    model, answer, sums = explained(api, table, name)
    intercepts, slopes = model["summary"]["intercept"], model["summary"]["coefficients"]
    scores = [
        intercepts[label] + slopes[label]["size"] * size + slopes[label][f"colour={colour}"]
        for label, size, colour in zip(
            answer["predictions"], table["size"], table.colour, strict=True
        )
    ]
    assert sums == pytest.approx(scores)
