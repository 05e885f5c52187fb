"""Independent component analysis by symmetric FastICA with the log cosh contrast.

Hyvärinen and Oja, "Independent component analysis: algorithms and applications", 2000.
"""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, Self
from uuid import UUID, uuid4

import numpy as np
from pydantic import ConfigDict, Field

from app.arrays import Design, Matrix, Matrix32, Vector
from app.ml.caches import cache_sized, forget
from app.ml.data import Block, Data
from app.ml.decomposition import Components, principal_components, signs_of, varying
from app.ml.estimator import Prediction, Shape
from app.ml.kernel import vector_kernel
from app.ml.legend import Legend
from app.ml.projection import Projection, ProjectionParams, described
from app.ml.run import Run

_MOST_SOURCES_BY_DEFAULT = 32
_WHITENING_SHARE = 0.2
_TANH_IS_ONE = 4.97


class IcaParams(ProjectionParams):
    """Separates signals that were mixed linearly, such as voices heard by several microphones.

    Each coordinate is one source, with variance 1, the loudest first. The sources' true order,
    sign and loudness cannot be known, and bell-shaped (Gaussian) sources cannot be told apart.
    With neither `components` nor `variance` it finds as many sources as the features allow, up
    to 32, since a quiet source holds little of the variance.
    """

    model_config = ConfigDict(json_schema_extra={"examples": [{"name": "ica", "components": 2}]})
    search_grid: ClassVar[dict[str, list[Any]]] = {"variance": [0.9, 0.99, 1.0]}

    name: Literal["ica"] = "ica"
    max_iterations: int = Field(200, ge=1, le=100_000, description="The most steps to take.")
    tolerance: float = Field(
        1e-6,
        ge=0,
        lt=1,
        description="Stop once no source's direction turns by more than this, as 1 - cosine.",
    )

    def working_bytes(self, shape: Shape) -> float:
        sources = self.components or (shape.width if self.variance else _MOST_SOURCES_BY_DEFAULT)
        return super().working_bytes(shape) + 4.0 * shape.rows * min(sources, shape.width)


@dataclass(frozen=True, eq=False)
class Ica(Projection[IcaParams]):
    unmixing: Matrix  # sources = principal coordinates @ unmixing
    mixing: Matrix  # its inverse

    @classmethod
    def fit(cls, data: Data, params: IcaParams, run: Run) -> Self:
        principal = _subspace(data, params, run.part(0, _WHITENING_SHARE))
        deviations = np.sqrt(principal.variances)
        rotation = _rotation(data, principal, params, run.part(_WHITENING_SHARE, 1))
        rotation = rotation[np.argsort(-(rotation**2 @ principal.variances))]
        rotation *= signs_of(principal.axes @ (rotation * deviations).T)[:, None]
        return cls(
            principal, np.ascontiguousarray((rotation / deviations).T), rotation * deviations
        )

    def predict(self, X: Design) -> Prediction:
        return Prediction(self.principal.project(X) @ self.unmixing)

    def reconstruct(self, coordinates: Matrix) -> Matrix:
        return self.principal.reconstruct(coordinates @ self.mixing)

    def summary(self, legend: Legend) -> dict[str, Any]:
        principal = self.principal
        shares = np.square(self.mixing).sum(axis=1) / principal.total_variance
        summary = described((principal.axes @ self.unmixing).T, shares, principal.mean, legend)
        # What one unit of each source adds to each feature.
        mixing = self.mixing[: len(summary["components"])] @ principal.axes.T
        return summary | {"mixing": (mixing * legend.features.scale).tolist()}


def _subspace(data: Data, params: IcaParams, run: Run) -> Components:
    """The principal components to rotate. Those without variance cannot be whitened."""
    if params.variance is not None:
        return principal_components(data, run, variance=params.variance)
    side = min(data.count, data.width)
    wanted = params.components or min(side, _MOST_SOURCES_BY_DEFAULT)
    principal = principal_components(data, run, wanted)
    count = varying(principal.shares)
    if count < wanted:
        run.note(f"Some features are redundant, so the number of sources is {count}, not {wanted}.")
    elif params.components is None and count < side:
        run.note(f"It looked for {count} sources. Set components for another number.")
    return principal.leading(count)


def _rotation(data: Data, principal: Components, params: IcaParams, run: Run) -> Matrix:
    """The orthogonal matrix whose rows turn whitened coordinates into sources."""
    count, key = len(principal.variances), uuid4()
    rotation = _orthogonal(run.random().standard_normal((count, count)))
    for iteration in range(params.max_iterations):
        pull, slopes = data.sum(_contrast_sums, key, principal, rotation.astype(np.float32))
        turned = _orthogonal(pull - slopes[:, None] * rotation)
        turn = float(1 - np.abs(np.einsum("ij,ij->i", turned, rotation)).min())
        rotation = turned
        run.report((iteration + 1) / params.max_iterations, max(turn, 0.0))
        if turn <= params.tolerance:
            break
    else:
        run.note(
            f"The sources had not settled at max_iterations ({params.max_iterations}). Some may "
            "be Gaussian, and so inseparable: try fewer components."
        )
    forget(data, key)
    return rotation


def _orthogonal(matrix: Matrix) -> Matrix:
    left, _, right = np.linalg.svd(matrix)
    nearest: Matrix = left @ right
    return nearest


def _contrast_sums(
    block: Block, key: UUID, principal: Components, rotation: Matrix32
) -> tuple[Matrix, Vector]:
    """Σ w g(s) zᵀ and Σ w g'(s), for whitened rows z, their sources s, and g = tanh."""
    if key not in block.cache:
        block.cache[key] = _whitened(block, principal)
    pull, slopes = np.zeros(rotation.shape), np.zeros(len(rotation))
    for whitened, weights in block.cache[key]:
        bent = rotation @ whitened
        _bend(bent, weights, slopes)
        pull += bent @ whitened.T
    return pull, slopes


@vector_kernel
def _bend(sources: Matrix32, weights: Matrix32, slopes: Vector) -> None:
    """Replace each s by w tanh s, and add w (1 - tanh² s) to its source's slope.

    Lambert's continued fraction gives tanh to 1e-4, in SIMD. Any smooth odd curve would serve.
    """
    one, limit = np.float32(1), np.float32(_TANH_IS_ONE)
    a, b, c = np.float32(17325 / 135135), np.float32(378 / 135135), np.float32(1 / 135135)
    d, e, f = np.float32(62370 / 135135), np.float32(3150 / 135135), np.float32(28 / 135135)
    for source in range(len(sources)):
        slope = np.float32(0)
        for row in range(len(weights)):
            value = min(max(sources[source, row], -limit), limit)
            square = value * value
            value *= one + square * (a + square * (b + square * c))
            value /= one + square * (d + square * (e + square * f))
            sources[source, row] = weights[row] * value
            slope += weights[row] * (one - value * value)
        slopes[source] += slope


def _whitened(block: Block, principal: Components) -> list[tuple[Matrix32, Matrix32]]:
    """Chunks that fit the processor's cache, as (sources, rows), with their weights."""
    scaled = replace(principal, axes=principal.axes / np.sqrt(principal.variances))
    return [
        (scaled.project(chunk.X).T.astype(np.float32, order="C"), chunk.weights.astype(np.float32))
        for chunk in cache_sized(block, len(principal.variances))
    ]
