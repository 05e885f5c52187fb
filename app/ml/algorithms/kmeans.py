"""k-means by Lloyd's iteration, from the best of several starts."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Literal, Self

import numpy as np
from pydantic import ConfigDict, Field, model_validator

from app.arrays import Design, Matrix, dense
from app.errors import InvalidInput, quoted
from app.ml.clustering.lloyd import Descent, descend
from app.ml.clustering.model import DEFAULT_CLUSTERS, Clustering, Nearest, check_cluster_count
from app.ml.clustering.seeding import coreset, random_starts, sample_size, spread_starts
from app.ml.data import Data, shard_slices
from app.ml.estimator import Params, Prediction, Shape
from app.ml.legend import Features, Target
from app.ml.run import Run
from app.ml.threads import CORES, parallel

# A sample's own noise is larger than this, so fitting it more closely gains nothing.
_SAMPLE_TOLERANCE = 1e-4
_BYTES_PER_ROW = 32
_COPIES_OF_CENTROIDS = 16
# In cells times clusters. With less, threads would only wait for each other.
_LEAST_WORK_FOR_THREADS = 2**17


class KMeansParams(Params):
    """Groups rows around `k` centroids so that each row is near its own.

    It suits round clusters of similar spread, at any number of rows. The answer depends on the
    start, so the best of several is kept. On a large table the starts compete on a weighted
    sample, and the history shows the winner being fitted to every row. A cluster that empties
    starts again at the row that is served worst.
    """

    model_config = ConfigDict(json_schema_extra={"examples": [{"name": "kmeans", "k": 3}]})
    tasks = ("clustering",)
    search_grid: ClassVar[dict[str, list[Any]]] = {"k": list(range(1, 11))}

    name: Literal["kmeans"] = "kmeans"
    k: int | None = Field(
        None,
        ge=1,
        le=10_000,
        description="How many clusters to find. Left out, it is the number of "
        f"`initial_centroids`, or else {DEFAULT_CLUSTERS}.",
    )
    start: Literal["kmeans++", "random"] = Field(
        "kmeans++", description="Start from rows that are far apart, or from any rows."
    )
    restarts: int = Field(10, ge=1, le=1000, description="How many starts to try.")
    initial_centroids: list[list[float]] | None = Field(
        None,
        min_length=1,
        max_length=10_000,
        description="The one start to use: for each cluster, its features in the data's own units.",
    )
    max_iterations: int = Field(300, ge=1, le=100_000, description="The most steps from a start.")
    tolerance: float = Field(
        1e-6,
        ge=0,
        lt=1,
        description="Stop once moving the centroids would lower the distortion by less than this "
        "share. With 0, stop when no row changes cluster.",
    )

    @model_validator(mode="after")
    def _start_is_whole(self) -> Self:
        if given := self.initial_centroids:
            if len({len(centroid) for centroid in given}) > 1:
                raise ValueError("give each of initial_centroids the same number of values")
            if self.k not in (None, len(given)):
                raise ValueError(
                    f"k is {self.k} but there are {len(given)} initial_centroids; leave k out"
                )
        return self

    @property
    def clusters(self) -> int:
        return self.k or len(self.initial_centroids or ()) or DEFAULT_CLUSTERS

    def check(self, shape: Shape) -> None:
        check_cluster_count(self.clusters if self.initial_centroids else self.k, shape)

    def check_names(self, target: Target, features: Callable[[], Features]) -> None:
        if self.initial_centroids:
            _given_start(self.initial_centroids, features())

    def working_bytes(self, shape: Shape) -> float:
        sample_rows = min(shape.rows, 2 * sample_size(shape.rows, self.clusters))
        cells = 2 * sample_rows * shape.cells_per_row
        tallies = len(shard_slices(shape.rows, shape.cells_per_row))
        cells += (_COPIES_OF_CENTROIDS + tallies) * self.clusters * shape.width
        return 8 * cells + _BYTES_PER_ROW * shape.rows


@dataclass(frozen=True, eq=False)
class KMeans(Clustering[KMeansParams]):
    @classmethod
    def fit(cls, data: Data, params: KMeansParams, run: Run) -> Self:
        features = data.legend.features
        if params.initial_centroids:
            start = _given_start(params.initial_centroids, features)
            descent = descend(data, start, params.max_iterations, params.tolerance, run)
        else:
            descent = _best_descent(data, params, run)
        for centroids in descent.path:
            run.record("centroids", features.in_own_units(centroids).tolist())
        _note_shortfalls(descent, run)
        filled = descent.sizes > 0
        return cls(descent.centroids[filled], descent.sizes[filled], descent.distortions[-1])

    def predict(self, X: Design) -> Prediction:
        return Prediction(self._nearest.to(X))

    @cached_property
    def _nearest(self) -> Nearest:
        return Nearest(self.centroids)


def _given_start(centroids: list[list[float]], features: Features) -> Matrix:
    if len(centroids[0]) != len(features.names):
        raise InvalidInput(
            f"Each of initial_centroids has {len(centroids[0])} values, but there are "
            f"{len(features.names)} features. Give one value for each of {quoted(features.names)}."
        )
    return features.as_prepared(np.array(centroids))


def _best_descent(data: Data, params: KMeansParams, run: Run) -> Descent:
    k = params.clusters
    if sample_size(data.count, k) < data.count:
        start = _contest(data, params, max(params.tolerance, _SAMPLE_TOLERANCE), run.part(0, 0.5))
        rest = run.part(0.5, 1)
        return descend(data, start.centroids, params.max_iterations, params.tolerance, rest)
    descent = _contest(data, params, params.tolerance, run)
    for distortion in descent.distortions:
        run.report(1, distortion)
    return descent


def _contest(data: Data, params: KMeansParams, tolerance: float, run: Run) -> Descent:
    """Descend from each start, a start to a core, and keep the lowest distortion."""
    k, restarts = params.clusters, params.restarts
    sample = coreset(data, k, run.seed)
    draw = spread_starts if params.start == "kmeans++" else random_starts
    starts = draw(sample, k, restarts, run)

    def attempt(restart: int) -> Descent:
        share_done = (restart - restart % CORES) / restarts
        start, trial = dense(sample.X[starts[restart]]), run.trial(share_done, share_done)
        if restarts == 1:  # a lone start spreads its rows over the cores instead
            own = Data.from_arrays(sample.X, None, data.legend.target, weights=sample.weights)
        else:
            own = Data.of_block(sample, data.legend)
        return descend(own, start, params.max_iterations, tolerance, trial)

    waves = (range(first, min(first + CORES, restarts)) for first in range(0, restarts, CORES))
    spread = parallel if sample.X.size * k >= _LEAST_WORK_FOR_THREADS else map
    descents = (descent for wave in waves for descent in spread(attempt, wave))
    # Rounded, so that of starts that end alike the first wins on any machine.
    return min(descents, key=lambda descent: float(f"{descent.distortions[-1]:.9e}"))


def _note_shortfalls(descent: Descent, run: Run) -> None:
    iterations, filled = len(descent.distortions), np.count_nonzero(descent.sizes)
    if not descent.converged:
        run.note(f"The centroids were still moving at max_iterations ({iterations}).")
    if filled < len(descent.sizes):
        cause = "there are no more distinct rows" if descent.converged else "the rest were empty"
        run.note(f"Only {filled} of {len(descent.sizes)} clusters were kept: {cause}.")
    if len(descent.path) < iterations:
        run.note(
            f"The centroids are large, so the history holds those of {len(descent.path)} "
            f"of the {iterations} iterations."
        )
