"""The settings of an algorithm that predicts both classes and numbers."""

from typing import Literal

from pydantic import Field

from app.ml.estimator import Params


class EitherTaskParams(Params):
    tasks = ("classification", "regression")

    task: Literal["classification", "regression"] | None = Field(
        None, description="By default, as the target suggests."
    )
