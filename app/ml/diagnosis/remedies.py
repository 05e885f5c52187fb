"""The classic things to try, as changes to a training request."""

from collections.abc import Iterator
from math import comb
from typing import Any, NamedTuple

from app.ml.estimator import Params, Shape
from app.ml.training.problem import Problem
from app.ml.training.recipe import Changes, given

_PENALTIES = [0.0, 0.01, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0, 1000.0]
# For each algorithm, the setting that trades bias against variance, and values to try.
_DIALS: dict[str, tuple[str, list[Any]]] = {
    "linear_regression": ("l2", _PENALTIES),
    "logistic_regression": ("l2", _PENALTIES),
    "lasso": ("l1", _PENALTIES),
    "neural_network": ("l2", [0.0, 0.1, 1.0, 10.0, 100.0]),
    "svm": ("c", [0.01, 0.1, 1.0, 10.0, 100.0]),
    "knn": ("k", [1, 3, 7, 15, 31, 63]),
    "decision_tree": ("max_depth", [1, 2, 3, 5, 8, 12]),
    "random_forest": ("min_leaf_rows", [1, 3, 10, 30]),
    "gradient_boosting": ("max_leaves", [2, 4, 12, 31, 100]),
    "naive_bayes": ("smoothing", [0.01, 0.1, 1.0, 10.0]),
    "perceptron": ("max_iterations", [1, 3, 10, 100]),
    "winnow": ("max_iterations", [1, 3, 10, 100]),
}
_LINEAR = ("linear_regression", "logistic_regression", "lasso", "perceptron", "winnow")
_SOLVER_SETTINGS = (
    "solver",
    "learning_rate",
    "max_iterations",
    "tolerance",
    "batch_size",
    "schedule",
)
_MOST_POLYNOMIAL_TERMS = 500
_MOST_ROWS_FOR_KERNELS = 10_000
_HIGHEST_NEW_DEGREE = 3


class Remedy(NamedTuple):
    kind: str  # only the best remedy of each kind is advised
    action: str
    changes: Changes


def dial_remedies(problem: Problem) -> list[Remedy]:
    """These also make the validation curve."""
    setting, values = _DIALS[problem.params.name]
    return [
        Remedy("dial", f"Set {setting} to {value:g}", {f"algorithm.{setting}": value})
        for value in values
    ]


def other_remedies(problem: Problem) -> Iterator[Remedy]:
    params, shape = problem.params, problem.shape()
    yield from _degrees(problem)
    if layers := getattr(params, "hidden_layers", None):
        for word, resized in (
            ("bigger", [max(4 * size, 32) for size in layers]),
            ("smaller", [max(size // 4, 1) for size in layers]),
        ):
            changes: Changes = {"algorithm.hidden_layers": resized}
            yield Remedy("network", f"Use a {word} network, {resized}", changes)
    yield from _convergence(params)
    # No other algorithm could keep the user's own trade between kinds of mistake.
    if getattr(params, "class_weight", None) or getattr(params, "threshold", None) is not None:
        return
    for algorithm in _other_algorithms(shape):
        kernel = algorithm.get("kernel")
        if algorithm["name"] != params.name or kernel != getattr(params, "kernel", None):
            name = f"{algorithm['name']} with a {kernel} kernel" if kernel else algorithm["name"]
            changes = {"algorithm": algorithm, "prepare.polynomial_degree": 1}
            yield Remedy(algorithm["name"], f"Use {name}", changes)


def _convergence(params: Params) -> Iterator[Remedy]:
    settings = given(params)
    if settings.get("solver", "auto") != "auto" or "max_iterations" in settings:
        kept = {key: value for key, value in settings.items() if key not in _SOLVER_SETTINGS}
        yield Remedy("solver", "Let the default solver run to the end", {"algorithm": kept})


def _degrees(problem: Problem) -> Iterator[Remedy]:
    degree = problem.prepare.polynomial_degree
    for lower in sorted({1, 2, 3, degree // 2} & set(range(1, degree))):
        changes: Changes = {"prepare.polynomial_degree": lower}
        yield Remedy("degree", f"Lower the polynomial degree to {lower}", changes)
    if problem.params.name not in _LINEAR:
        return
    columns = [each for each in problem.examples.schema.columns if not each.sparse]
    numbers = sum(each.width or 1 for each in columns if each.type in ("number", "vector"))
    for higher in range(degree + 1, max(degree + 1, _HIGHEST_NEW_DEGREE) + 1):
        changes = {"prepare.polynomial_degree": higher}
        if numbers and comb(numbers + higher, higher) <= _MOST_POLYNOMIAL_TERMS:
            action = f"Add polynomial terms up to degree {higher}"
            yield Remedy("degree", action, changes)
            if hasattr(problem.params, "l2"):
                yield Remedy("degree", f"{action}, with l2 of 1", changes | {"algorithm.l2": 1.0})


def _other_algorithms(shape: Shape) -> Iterator[dict[str, Any]]:
    classes = shape.task == "classification"
    yield {"name": "logistic_regression" if classes else "linear_regression"}
    yield {"name": "gradient_boosting", "task": shape.task}
    if shape.rows <= _MOST_ROWS_FOR_KERNELS:
        yield {"name": "random_forest", "task": shape.task}
        yield {"name": "svm", "kernel": "gaussian"} if classes else {"name": "lasso"}
