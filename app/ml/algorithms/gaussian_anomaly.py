"""Anomaly detection: fit a Gaussian to the normal rows, and flag rows of low density."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, Self

import numpy as np
from pydantic import ConfigDict, Field, model_validator

from app.arrays import Array, Design, Mask, Vector, dense
from app.errors import InvalidInput
from app.ml.caches import cache_sized
from app.ml.data import Block, Data
from app.ml.estimator import Estimator, Needs, Params, Prediction, Shape
from app.ml.evaluate.distribution import MOST_EXACT_ROWS, Distribution
from app.ml.evaluate.splits import inner_folds
from app.ml.gaussian import FEW_ROWS_PER_FEATURE, Gaussian, variances_of
from app.ml.legend import Legend
from app.ml.moments import block_moments
from app.ml.run import Run
from app.ml.telling import largest
from app.ml.variances import block_variances, require_measurable

DEFAULT_ANOMALY_SHARE = 0.01
_FEWEST_ROWS = 3
_FOLDS = 5
_ROWS_FOR_ONE_FOLD = 50_000
# Puts a threshold beyond a row by more than rounding can move that row.
_CLEARANCE = 1e-6
_ROUNDING = 1e-12
_UNUSUAL_FEATURES = 3
_MOST_CORRELATIONS_SHOWN = 100
_COPIES_OF_COVARIANCE = 12


class GaussianAnomalyParams(Params):
    """Flags rows that are improbable under a Gaussian fitted to the normal rows.

    With a `target` that marks anomalies, those rows are not fitted on, and the threshold is the one
    with the best F1 on held-out labelled rows. Without one, the threshold flags `anomaly_share` of
    the rows. Each answer's `unusual_features` are those that lowered its density most.

    It suits features with one hump each: take the logarithm of a skewed one with
    `prepare.derived`. A category or a word counts by its rarity, and any change in a constant
    column is an anomaly. With under 5 rows per feature, correlations are shrunk towards 0.
    """

    model_config = ConfigDict(
        json_schema_extra={"examples": [{"name": "gaussian_anomaly", "anomaly_share": 0.02}]}
    )
    tasks = ("anomaly",)
    search_grid: ClassVar[dict[str, list[Any]]] = {"covariance": ["diagonal", "full"]}

    name: Literal["gaussian_anomaly"] = "gaussian_anomaly"
    covariance: Literal["diagonal", "full"] = Field(
        "diagonal",
        description="`diagonal` judges each feature alone. `full` also catches an unusual "
        "combination of ordinary values.",
    )
    log_epsilon: float | None = Field(
        None,
        description="Flag rows whose density, in the data's own units, has a natural logarithm "
        "below this.",
    )
    anomaly_share: float | None = Field(
        None,
        ge=0,
        lt=1,
        description="Instead, flag this share of rows like those fitted on: "
        f"{DEFAULT_ANOMALY_SHARE} if there are no labelled anomalies to choose by.",
    )

    @model_validator(mode="after")
    def _one_threshold(self) -> Self:
        if self.log_epsilon is not None and self.anomaly_share is not None:
            raise ValueError("give either log_epsilon or anomaly_share, not both")
        return self

    def needs(self) -> Needs:
        return Needs(sparse=False)

    def check(self, shape: Shape) -> None:
        _require_rows(shape.rows)

    def working_bytes(self, shape: Shape) -> float:
        cells = _COPIES_OF_COVARIANCE * shape.width**2 if self.covariance == "full" else 0
        # Labelled rows are split into folds, which copies them.
        return 8.0 * (cells + shape.rows * (4 + (2 * shape.width if shape.classes else 0)))


@dataclass(frozen=True, eq=False)
class GaussianAnomaly(Estimator[GaussianAnomalyParams]):
    # How many normal rows there were, and their plain statistics on the prepared features.
    count: int
    mean: Vector
    covariance: Array  # a vector of variances if diagonal
    density: Gaussian
    log_epsilon: float
    validation_metrics: dict[str, float]

    @classmethod
    def fit(cls, data: Data, params: GaussianAnomalyParams, run: Run) -> Self:
        anomalous = _anomalous(data)
        _require_rows(int(np.count_nonzero(~anomalous)))
        normal = data.subset(~anomalous) if anomalous.any() else data
        count, mean, covariance = _statistics(normal, params)
        density = Gaussian.of(count, mean, covariance, data.legend.features)
        if params.covariance == "full" and count < FEW_ROWS_PER_FEATURE * data.width:
            run.note("There are few rows for so many features, so the correlations were shrunk.")
        run.report(0.3)
        log_epsilon, metrics = params.log_epsilon, dict[str, float]()
        if log_epsilon is None:
            variances, choosing = variances_of(covariance), run.part(0.3, 1)
            thresholds = _Thresholds(data, normal, density, variances, params, choosing)
            limit, metrics = thresholds.choose()
            log_epsilon = density.log_peak - limit / 2
        run.report(1)
        return cls(count, mean, covariance, density, log_epsilon, metrics)

    def predict(self, X: Design) -> Prediction:
        scores = self.density.log_peak - self.density.distances(X) / 2
        return Prediction(scores < self.log_epsilon, scores=scores)

    def details(self, X: Design, legend: Legend) -> dict[str, list[Any]]:
        features, drops = legend.features, self.density.contributions(X) / 2
        worst = largest(drops, _UNUSUAL_FEATURES)
        rows = np.arange(len(worst))[:, None]
        with np.errstate(over="ignore"):
            values = features.in_own_units(dense(X))[rows, worst]
        typical = features.in_own_units(self.mean)[worst]
        columns = (part.tolist() for part in (worst, values, typical, drops[rows, worst]))
        unusual = [
            [
                {"feature": features.names[index], "value": value, "mean": mean, "score_drop": drop}
                for index, value, mean, drop in zip(*row, strict=True)
            ]
            for row in zip(*columns, strict=True)
        ]
        return {"unusual_features": unusual}

    def summary(self, legend: Legend) -> dict[str, Any]:
        features, full = legend.features, self.covariance.ndim == 2
        deviations = np.sqrt(variances_of(self.covariance))
        summary = {
            "log_epsilon": self.log_epsilon,
            "normal_rows": self.count,
            "features": features.names,
            "mean": features.in_own_units(self.mean).tolist(),
            "standard_deviation": (deviations * features.scale).tolist(),
        }
        if full and len(deviations) <= _MOST_CORRELATIONS_SHOWN:
            divisors = np.where(deviations > 0, deviations, 1)
            summary["correlation"] = (self.covariance / divisors / divisors[:, None]).tolist()
        return summary

    def metrics(self, data: Data, held_out: bool) -> dict[str, Any]:
        return {"flagged_share": data.sum(_flagged_weight, self) / data.totals.weight}


@dataclass(frozen=True)
class _Thresholds:
    """Ways to find the distance beyond which a row is flagged."""

    data: Data
    normal: Data
    density: Gaussian
    variances: Vector
    params: GaussianAnomalyParams
    run: Run

    def choose(self) -> tuple[float, dict[str, float]]:
        share = self.params.anomaly_share
        if share is None:
            if labelled := self._from_validation() or self._from_training():
                return _best_by_f1(*labelled)
            share = DEFAULT_ANOMALY_SHARE
            self.run.note(
                f"With no labelled anomalies to choose by, the threshold flags {share:.0%} of the "
                "rows. Set anomaly_share to the share that you expect."
            )
        if self.normal.count < FEW_ROWS_PER_FEATURE * self.normal.width:
            return _limit_for_share(self._held_out(), share), {}
        return _limit_for_share(_distances(self.normal, self.density), share), {}

    def _from_validation(self) -> tuple[Distribution, Distribution] | None:
        """The distances of the anomalies, and of the normal rows."""
        validation = self.data.validation
        if validation is None or not (anomalous := _anomalous(validation)).any():
            return None
        normal = validation.per_row(lambda block: ~np.isnan(block.y)) & ~anomalous
        found = [_distances(validation.subset(each), self.density) for each in (anomalous, normal)]
        return found[0], found[1]

    def _from_training(self) -> tuple[Distribution, Distribution] | None:
        if self.normal is self.data:
            return None
        return _distances(self.data.subset(_anomalous(self.data)), self.density), self._held_out()

    def _held_out(self) -> Distribution:
        """Normal rows' distances from Gaussians fitted without them, weighted to stand for all."""
        normal, parts = self.normal, []
        folds = inner_folds(normal, _FOLDS, self.run.seed)
        used = folds.max() + 1 if normal.count < _ROWS_FOR_ONE_FOLD else 1
        for fold in range(used):
            count, mean, covariance = _statistics(normal.subset(folds != fold), self.params)
            # A column that only held rows vary would look constant, and them endlessly remote.
            own = variances_of(covariance)
            own[own == 0] = self.variances[own == 0]
            held = normal.subset(folds == fold)
            density = Gaussian.of(count, mean, covariance, normal.legend.features)
            parts.append(_distances(held, density))
            self.run.report((fold + 1) / used)
        found = Distribution.joined(parts)
        return replace(found, weights=found.weights * (normal.totals.weight / found.weights.sum()))


def _anomalous(data: Data) -> Mask:
    return data.per_row(lambda block: block.y == data.legend.target.positive)


def _flagged_weight(block: Block, model: GaussianAnomaly) -> float:
    scores = model.density.log_peak - _block_distances(block, model.density) / 2
    return float(block.weights @ (scores < model.log_epsilon))


def _require_rows(count: int) -> None:
    if count < _FEWEST_ROWS:
        raise InvalidInput(
            f"There are {count} normal rows, too few to learn their spread from. "
            f"Give at least {_FEWEST_ROWS}."
        )


def _statistics(data: Data, params: GaussianAnomalyParams) -> tuple[int, Vector, Array]:
    if params.covariance == "diagonal":
        spread = data.sum(block_variances)
        mean, covariance = spread.mean, spread.variance
    else:
        moments = data.sum(block_moments)
        mean, covariance = moments.mean, moments.scatter / moments.weight
    require_measurable(covariance.max())
    return data.count, mean, covariance


def _distances(data: Data, density: Gaussian) -> Distribution:
    return Distribution.joined(list(data.map(_outlined, density, data.count <= MOST_EXACT_ROWS)))


def _outlined(block: Block, density: Gaussian, exact: bool) -> Distribution:
    return Distribution.of(_block_distances(block, density), block.weights, exact)


def _block_distances(block: Block, density: Gaussian) -> Vector:
    chunks = cache_sized(block, len(density.mean))
    return np.concatenate([density.distances(chunk.X) for chunk in chunks])


def _limit_for_share(normal: Distribution, share: float) -> float:
    """Just beyond the farthest row that is not among the farthest `share`."""
    distances, weights = normal.scores, normal.weights
    allowance = share * weights.sum() * (1 + _ROUNDING)
    # Enough of the farthest rows to hold the share, which spares sorting the others.
    count = int(min(len(weights), allowance / weights.min() + 2))
    farthest = np.argpartition(distances, -count)[-count:]
    order = farthest[np.argsort(-distances[farthest])]
    flagged = int(np.searchsorted(np.cumsum(weights[order]), allowance))
    return float(distances[order[min(flagged, count - 1)]]) * (1 + _CLEARANCE) + _CLEARANCE


def _best_by_f1(anomalies: Distribution, normal: Distribution) -> tuple[float, dict[str, float]]:
    """Try a cut below every distance, and put the best between the rows on its two sides."""
    both = Distribution.joined([anomalies, normal])
    distances, weights = both.scores, both.weights
    anomalous = np.arange(len(distances)) < len(anomalies.scores)
    levels, level_of = np.unique(np.minimum(distances, np.finfo(float).max), return_inverse=True)
    levels = levels[::-1]
    caught = np.cumsum(np.bincount(level_of, weights * anomalous)[::-1])
    flagged = np.cumsum(np.bincount(level_of, weights)[::-1])
    f1 = 2 * caught / (flagged + caught[-1])
    best = int(f1.argmax())
    outside = levels[best]
    inside = levels[best + 1] if best + 1 < len(levels) else 0.0
    # The geometric mean, so that one very remote anomaly does not drag the threshold after it.
    limit = np.sqrt(outside) * np.sqrt(inside) if inside else outside / 2 - _CLEARANCE
    return float(limit), {
        "f1": float(f1[best]),
        "precision": float(caught[best] / flagged[best]),
        "recall": float(caught[best] / caught[-1]),
    }
