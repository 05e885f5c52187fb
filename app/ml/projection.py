"""What `pca` and `ica` share: how many coordinates to keep, and what is lost by it."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, Self

from pydantic import Field, model_validator

from app.arrays import Matrix, Vector
from app.errors import InvalidInput
from app.ml.data import Data
from app.ml.decomposition import Components, decomposition_bytes
from app.ml.estimator import Estimator, P, Params, Shape
from app.ml.legend import Legend
from app.ml.telling import telling_features

_MOST_CELLS_SHOWN = 200_000


class ProjectionParams(Params):
    tasks = ("projection",)

    components: int | None = Field(None, ge=1, description="How many coordinates to keep.")
    variance: float | None = Field(
        None,
        gt=0,
        le=1,
        description="Instead, keep the fewest coordinates that hold this share of the variance.",
    )

    @model_validator(mode="after")
    def _one_measure(self) -> Self:
        if self.components is not None and self.variance is not None:
            raise ValueError("give either components or variance, not both")
        return self

    def check(self, shape: Shape) -> None:
        if shape.rows < 2:
            raise InvalidInput("One row has no variance to keep. Give at least 2 rows.")
        most = min(shape.rows, shape.width)
        if self.components is not None and self.components > most:
            raise InvalidInput(
                f"{shape.rows} rows of {shape.width} features do not have {self.components} "
                f"components. Set components to at most {most}."
            )

    def working_bytes(self, shape: Shape) -> float:
        return decomposition_bytes(shape.rows, shape.width, shape.cells_per_row, self.components)


@dataclass(frozen=True, eq=False)
class Projection(Estimator[P]):
    principal: Components

    @abstractmethod
    def reconstruct(self, coordinates: Matrix) -> Matrix:
        """The prepared features of the rows that have these coordinates."""

    def metrics(self, data: Data, held_out: bool) -> dict[str, Any]:
        error, total = self.principal.errors(data)
        return {"reconstruction_error": error, "variance_kept": 1 - error / total if total else 1.0}


def described(components: Matrix, shares: Vector, mean: Vector, legend: Legend) -> dict[str, Any]:
    """A coordinate is its component times (row - mean) / scale, all in the data's own units."""
    features = legend.features
    shown = components[: max(1, _MOST_CELLS_SHOWN // len(mean))]
    return {
        "component_count": len(components),
        "explained_variance_ratio": shares.tolist(),
        "features": features.names,
        "mean": features.in_own_units(mean).tolist(),
        "scale": features.scale.tolist(),
        "components": shown.tolist(),
        "telling_features": telling_features(shown, features),
    }
