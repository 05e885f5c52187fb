"""Support vector machines (Cortes and Vapnik, 1995)."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self

import numpy as np
from pydantic import ConfigDict, Field, model_validator

from app.arrays import Design, Matrix, Vector
from app.errors import InvalidInput, quoted
from app.ml.calibration import fit_with_slope, shifted
from app.ml.data import Block, Data
from app.ml.estimator import Estimator, Needs, Params, Prediction, Shape
from app.ml.legend import Features, Kind, Legend, Target
from app.ml.linear import LinearWeights
from app.ml.optimize.losses import HINGE
from app.ml.optimize.objective import LinearObjective
from app.ml.optimize.sgd import fit_by_sgd
from app.ml.pairwise import PRODUCT, own_overlaps
from app.ml.probabilities import from_scores, likeliest
from app.ml.run import Run
from app.ml.svm.decomposition import MOST_ROWS_KEPT
from app.ml.svm.expansion import Expansion
from app.ml.svm.similarity import LARGEST, OVERLAPS, SimilarityName
from app.ml.svm.training import Training, fit_expansion, fit_weights, rows_for_weights

_FEWEST_ITERATIONS = 1000
_ROWS_PER_ITERATION = 10
_SGD_PASSES = 200
_CUBIC, _USUAL_SUBSTRING = 3, 4
_VECTORS_PER_MACHINE = 12
_KERNELS_OF_SETTING = {
    "sigma": ("gaussian", "polynomial", "chi_square"),
    "degree": ("polynomial", "string"),
}


class SvmParams(Params):
    """Separates classes by the widest margin, minimising c · Σ hinge loss + ‖w‖² / 2.

    The linear kernel suits text, many features or many rows. The others draw curved boundaries, in
    time that grows with about the square of the rows; their memory grows only in step with them.
    With many classes the linear kernel parts every pair of them in one joint fit, while that takes
    at most 500 weights, or 2,000 where classes outnumber features. Otherwise, and with `sgd`, each
    class is set against all the rest.
    Probabilities are fitted to held-out rows, and the likeliest class is always the predicted one.
    """

    model_config = ConfigDict(
        json_schema_extra={"examples": [{"name": "svm", "kernel": "gaussian", "c": 1}]}
    )
    name: Literal["svm"] = "svm"
    tasks = ("classification",)
    search_grid: ClassVar[dict[str, list[Any]]] = {"c": [0.01, 0.1, 1, 10, 100]}

    kernel: Literal["linear", "string"] | SimilarityName = Field(
        "linear",
        description="How alike rows a and b are, with g = 1 / (2 sigma²). `linear`: a·b. "
        "`gaussian`: exp(−g ‖a − b‖²). `polynomial`: (g a·b + 1)^degree. For counts and "
        "histograms, which are not scaled and may not be negative, `chi_square`: "
        "exp(−g Σ (a − b)² / (a + b)), and `histogram_intersection`: Σ min(a, b). `string`: the "
        "runs of characters that two texts share (the normalised spectrum kernel), plus a·b over "
        "any numbers.",
    )
    c: float = Field(
        1.0, ge=1e-12, le=1e12, description="The cost of a margin error. Higher fits more tightly."
    )
    sigma: float | None = Field(
        None,
        ge=1e-100,
        le=1e100,
        description="The kernel's width, in scaled units. Lower fits more tightly. By default "
        "2 sigma² is the mean squared distance of the rows from their centre.",
    )
    degree: int | None = Field(
        None,
        ge=1,
        le=10,
        description=f"The polynomial's degree ({_CUBIC} by default), or the longest run of "
        f"characters that the string kernel compares ({_USUAL_SUBSTRING}).",
    )
    solver: Literal["auto", "sgd"] = Field(
        "auto",
        description="`auto` finds the optimum. `sgd` nears it by stochastic gradient descent on "
        "the hinge loss, for the linear and string kernels.",
    )
    learning_rate: float | None = Field(
        None, gt=0, description="The step of `sgd`. By default it finds one that works."
    )
    tolerance: float = Field(
        1e-3,
        ge=1e-9,
        le=1,
        description="Stop once no margin is further than this from what the optimum requires; "
        "for `sgd`, once passes lower the cost by less than this share.",
    )
    max_iterations: int | None = Field(
        None,
        ge=1,
        le=10_000_000,
        description=f"Stop here, with a note. By default {_FEWEST_ITERATIONS} and one for every "
        f"{_ROWS_PER_ITERATION} rows, or {_SGD_PASSES} passes of `sgd`.",
    )

    @model_validator(mode="after")
    def _settings_suit_the_kernel(self) -> Self:
        for setting, kernels in _KERNELS_OF_SETTING.items():
            if getattr(self, setting) is not None and self.kernel not in kernels:
                raise ValueError(
                    f"The {self.kernel} kernel has no {setting}. "
                    f"Leave it out, or set kernel to one of {quoted(kernels)}."
                )
        if self.solver == "sgd" and self.kernel in OVERLAPS:
            raise ValueError(f'sgd cannot fit the {self.kernel} kernel. Use the solver "auto".')
        if self.learning_rate is not None and self.solver != "sgd":
            raise ValueError(
                'Only the solver "sgd" has a learning_rate. Choose it, or drop the rate.'
            )
        return self

    def needs(self) -> Needs:
        if self.kernel == "string":
            return Needs(substrings=self.degree or _USUAL_SUBSTRING)
        return Needs(scale=OVERLAPS.get(self.kernel, PRODUCT) == PRODUCT)

    def check_names(self, target: Target, features: Callable[[], Features]) -> None:
        if self.kernel == "string" and Kind.WORD not in features().kinds:
            raise InvalidInput(
                "The string kernel needs a text column among the features. Name one in features, "
                "or choose another kernel."
            )

    def working_bytes(self, shape: Shape) -> float:
        machines = shape.classes if shape.classes > 2 else 1
        copies = 3 * shape.rows * shape.cells_per_row * (1.5 if shape.sparse else 1.0)
        kept = min(shape.rows, MOST_ROWS_KEPT) ** 2 if self.kernel in OVERLAPS else 0
        return 8.0 * (copies + kept + machines * _VECTORS_PER_MACHINE * (shape.rows + shape.width))

    def training(self, rows: int) -> Training:
        iterations = self.max_iterations or _FEWEST_ITERATIONS + rows // _ROWS_PER_ITERATION
        return Training(self.c, self.tolerance, iterations)


@dataclass(frozen=True, eq=False)
class Svm(Estimator[SvmParams]):
    """Has either `linear` or `expansion`. Substrings are features, so a string kernel is linear."""

    linear: LinearWeights | None
    expansion: Expansion | None
    slope: float  # turns scores into log odds
    offsets: Vector | None  # with many classes, and not after sgd
    positive: int
    support_vectors: int
    dual_objective: float | None  # summed over the machines; not known after sgd

    @classmethod
    def fit(cls, data: Data, params: SvmParams, run: Run) -> Self:
        if params.solver == "sgd":
            return cls._fit_by_sgd(data, params, run)
        X = data.collect().X if params.kernel in OVERLAPS else rows_for_weights(data)
        linear, expansion = None, None
        _check_values(X, params.kernel, data.legend.features)
        training = params.training(data.count)
        if params.kernel == "linear" or params.kernel == "string":
            linear, trained = fit_weights(X, data, training, run)
        else:
            kernel = params.kernel, params.sigma, params.degree or _CUBIC
            expansion, trained = fit_expansion(X, data, *kernel, training, run)
        alphas = np.hstack([machine.alphas.reshape(data.count, -1) for machine in trained.machines])
        support = int(alphas.any(axis=1).sum())
        objective = sum(machine.dual_objective() for machine in trained.machines)
        calibration = trained.slope, trained.offsets, data.legend.target.positive
        return cls(linear, expansion, *calibration, support, objective)

    @classmethod
    def _fit_by_sgd(cls, data: Data, params: SvmParams, run: Run) -> Self:
        def descend(rows: Data, run: Run) -> LinearWeights:
            objective = LinearObjective(rows, HINGE, l2=1 / params.c)
            found = fit_by_sgd(
                objective,
                run,
                max_iterations=params.max_iterations or _SGD_PASSES,
                tolerance=params.tolerance,
                learning_rate=params.learning_rate,
            )
            return objective.weights(found.point)

        linear, slope = fit_with_slope(descend, data, run)
        positive = data.legend.target.positive
        return cls(
            linear, None, slope, None, positive, data.sum(_within_margin, linear, positive), None
        )

    @property
    def predicts_slowly(self) -> bool:  # type: ignore[override]
        return self.expansion is not None

    def scores(self, X: Design) -> Matrix:
        model = self.linear or self.expansion
        assert model is not None
        return model.scores(X)

    def predict(self, X: Design) -> Prediction:
        scores = self.slope * self.scores(X)
        if self.offsets is not None:
            scores = shifted(scores, self.offsets)
        return likeliest(from_scores(scores, self.positive))

    def summary(self, legend: Legend) -> dict[str, Any]:
        summary = {"support_vectors": self.support_vectors, "dual_objective": self.dual_objective}
        if self.expansion is None:
            assert self.linear is not None
            return summary | self.linear.summary(legend)
        similarity = self.expansion.similarity
        if similarity.name in _KERNELS_OF_SETTING["sigma"]:
            summary["sigma"] = (2 * similarity.gamma) ** -0.5
        if legend.target.binary:
            summary["intercept"] = float(self.expansion.intercepts[0])
        return summary

    def explain(self, X: Design, legend: Legend) -> dict[str, list[Any]]:
        return self.linear.explain(X, legend) if self.linear else {}


def _check_values(X: Design, kernel: str, features: Features) -> None:
    if not own_overlaps(X).max() < LARGEST:
        raise InvalidInput(
            f'Feature "{features.names[abs(X).argmax() % X.shape[1]]}" holds numbers too large for '
            'an SVM. Set prepare.scale to "standard", or leave the column out.'
        )
    if OVERLAPS.get(kernel, PRODUCT) != PRODUCT and X.min() < 0:
        raise InvalidInput(
            f'The {kernel} kernel compares amounts of at least 0, but feature "'
            f'{features.names[X.argmin() % X.shape[1]]}" has negative values. Leave it out, '
            'set prepare.scale to "range", or choose the gaussian kernel.'
        )


def _within_margin(block: Block, linear: LinearWeights, positive: int) -> int:
    scores = linear.scores(block.X)
    classes = np.arange(scores.shape[1]) if scores.shape[1] > 1 else positive
    margins = np.where(block.y[:, None] == classes, scores, -scores)
    return int((margins <= 1).any(axis=1).sum())
