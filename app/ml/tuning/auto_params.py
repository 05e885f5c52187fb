from typing import ClassVar, Literal

from pydantic import ConfigDict, Field

from app.ml.estimator import Params
from app.ml.legend import Task


class AutoParams(Params):
    """Tries algorithms and settings that suit the table until the time is up, and keeps the best.

    The stored model is the winner's, and the job's result has a `leaderboard`. How far it gets
    depends on the machine, so post the model's `training_request` to get the same model again.
    """

    model_config = ConfigDict(json_schema_extra={"examples": [{"seconds": 2}]})
    tasks: ClassVar[tuple[Task, ...]] = ("regression", "classification")

    name: Literal["auto"] = "auto"
    seconds: float = Field(30, gt=0, le=86_400, description="Time to spend, the last fit included.")
    task: Literal["regression", "classification"] | None = Field(
        None, description="By default, as the target suggests."
    )
