"""Which fits can do with one block of rows at a time, and which can be spread over a cluster."""

from app.ml.estimator import Params

SPREAD = (
    "linear_regression",
    "lasso",
    "logistic_regression",
    "neural_network",
    "naive_bayes",
    "kmeans",
    "pca",
    "gaussian_anomaly",
    "collaborative_filtering",
)
# Each of their small steps starts from the one before.
_SERIAL_SOLVERS = ("sgd", "adam")


def streams(params: Params) -> bool:
    """A linear model's `sgd` shuffles every row, and a network's only those of a few blocks."""
    return params.name == "neural_network" or spreads(params)


def spreads(params: Params) -> bool:
    return params.name in SPREAD and not _is_serial(params)


def why_not_spread(params: Params) -> str:
    if params.name in SPREAD:
        return (
            f"With these settings {params.name} learns from a few rows at a time, which a cluster "
            'cannot share out. Set its solver to "lbfgs", or use "compute": "local".'
        )
    return (
        f"{params.name} needs all rows in one place, so it cannot train on a cluster. "
        f'Use "compute": "local", or one of {", ".join(SPREAD)}.'
    )


def leaves_solver_open(params: Params) -> bool:
    """A network that would choose mini-batches by itself, though nothing asks for them."""
    chosen = [getattr(params, key, None) for key in ("solver", "learning_rate", "batch_size")]
    return params.name == "neural_network" and chosen == ["auto", None, None]


def _is_serial(params: Params) -> bool:
    solver = getattr(params, "solver", None)
    return solver in _SERIAL_SOLVERS or (params.name, solver) == ("neural_network", "auto")
