"""Littlestone's Winnow, in its balanced form, so that a feature can also count against a class."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self

from pydantic import ConfigDict, Field

from app.ml.data import Data
from app.ml.optimize.mistakes import MistakeDriven, MistakeParams
from app.ml.run import Run


class WinnowParams(MistakeParams):
    """A linear classifier that multiplies its weights up or down after each row it gets wrong.

    It needs few mistakes when only a few of very many features matter, as with words or flags.
    Its probabilities are a curve fitted to its scores afterwards. Its cost history is the share of
    rows mistaken in each pass.
    """

    model_config = ConfigDict(json_schema_extra={"examples": [{"name": "winnow"}]})

    name: Literal["winnow"] = "winnow"
    search_grid: ClassVar[dict[str, list[Any]]] = {"learning_rate": [0.01, 0.03, 0.1, 0.3, 1.0]}

    learning_rate: float = Field(
        0.1,
        ge=1e-9,
        le=10,
        description="A mistake multiplies or divides a weight by exp(learning_rate × feature), "
        "with the feature held within ±2. 0.693 doubles and halves, as in the original.",
    )


@dataclass(frozen=True, eq=False)
class Winnow(MistakeDriven[WinnowParams]):
    @classmethod
    def fit(cls, data: Data, params: WinnowParams, run: Run) -> Self:
        return cls.learn(data, params, run, params.learning_rate, multiplicative=True)
