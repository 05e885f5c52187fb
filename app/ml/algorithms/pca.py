"""Principal component analysis."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self

from pydantic import ConfigDict

from app.arrays import Design, Matrix
from app.ml.data import Data
from app.ml.decomposition import DEFAULT_VARIANCE, principal_components
from app.ml.estimator import Prediction
from app.ml.legend import Legend
from app.ml.projection import Projection, ProjectionParams, described
from app.ml.run import Run


class PcaParams(ProjectionParams):
    """Replaces the features by a few uncorrelated coordinates that keep most of their variance.

    Use it to compress, to plot, or to speed up another method. With neither `components` nor
    `variance` it keeps 0.99 of the variance. The answer is exact for tall, wide and sparse tables.
    Where rows and features both exceed 4,096, `variance` looks at the first 256 components only,
    and a note says if those fall short.
    """

    model_config = ConfigDict(json_schema_extra={"examples": [{"name": "pca", "components": 2}]})
    search_grid: ClassVar[dict[str, list[Any]]] = {"variance": [0.8, 0.9, 0.95, 0.99]}

    name: Literal["pca"] = "pca"


@dataclass(frozen=True, eq=False)
class Pca(Projection[PcaParams]):
    @classmethod
    def fit(cls, data: Data, params: PcaParams, run: Run) -> Self:
        variance = params.variance or DEFAULT_VARIANCE
        return cls(principal_components(data, run, params.components, variance))

    def predict(self, X: Design) -> Prediction:
        return Prediction(self.principal.project(X))

    def reconstruct(self, coordinates: Matrix) -> Matrix:
        return self.principal.reconstruct(coordinates)

    def summary(self, legend: Legend) -> dict[str, Any]:
        principal = self.principal
        return described(principal.axes.T, principal.shares, principal.mean, legend)
