from typing import Any

from pydantic import BaseModel, ConfigDict, Field, field_validator

from app.ml.estimator import Options
from app.ml.online.settings import LiveSettings
from app.ml.registry import AnyParams
from app.models.references import ModelName
from app.online.pending import Keeping, RowId
from app.tables.table import Label

_MOST_CANDIDATES = 100_000


def _example(**fields: Any) -> ConfigDict:
    return ConfigDict(json_schema_extra={"examples": [fields]})


class CreateRequest(LiveSettings):
    model_config = _example(
        name="offers",
        target="accepted",
        algorithm={"name": "logistic_regression"},
        crosses=[["route", "price"]],
    )

    name: ModelName
    target: str | None = Field(None, description="The column to predict.")
    algorithm: AnyParams | None = Field(None, description="One that learns online.")
    start: str | None = Field(
        None, description="Instead of those two, a trained version to continue, such as `spam@3`."
    )
    new_version: bool = Field(False, description="If the name is taken, add a version to it.")

    @field_validator("algorithm", mode="before")
    @classmethod
    def _named_algorithm(cls, given: Any) -> Any:
        return {"name": given} if isinstance(given, str) else given

    def live_settings(self) -> dict[str, Any]:
        return self.model_dump(include=set(LiveSettings.model_fields), exclude_unset=True)


class Progress(BaseModel):
    model: str
    version: int
    examples_seen: int
    metrics: dict[str, float | None] = Field(
        description="Over all that this version has learned, each scored before it was learned."
    )
    recent: dict[str, float | None] = Field(description="The same over the last 1,000 or so.")
    notes: list[str]


class LearnAnswer(Progress):
    learned: int


class LateLabel(Options):
    id: RowId
    value: Label


class FeedbackRequest(Options):
    model_config = _example(labels=[{"id": "quote-17", "value": True}])

    labels: list[LateLabel]


class FeedbackAnswer(LearnAnswer):
    unknown: list[str | int] = Field(description="Ids never served, expired or already labelled.")


class RankRequest(Keeping):
    model_config = _example(
        context={"route": "AMS-BER"}, candidates=[{"price": 7.5}, {"price": 9.5}], value="price"
    )

    context: dict[str, Any] = Field({}, description="Columns that all candidates share.")
    candidates: list[dict[str, Any]] = Field(min_length=1, max_length=_MOST_CANDIDATES)
    count: int | None = Field(None, ge=1, description="How many to list. By default all.")
    value: str | None = Field(None, description="Rank by the probability times this column.")
    explore: float = Field(
        0.0, ge=0, le=1, description="The chance that each place goes to a random candidate."
    )
    seed: int | None = Field(None, ge=0, description="Makes the exploring repeatable.")


class RankedItem(BaseModel):
    index: int = Field(description="Into `candidates`, from 0.")
    score: float | None
    explored: bool = Field(description="Whether chance, and not its score, gave it this place.")


class Ranking(BaseModel):
    model: str
    version: int
    items: list[RankedItem] = Field(description="Best first.")
    positive: Label | None = Field(description="The class whose probability the scores are of.")
    notes: list[str]


class ErrorDrift(BaseModel):
    drifting: bool = Field(description="Whether the recent cost is now well above the usual.")
    recent_cost: float
    usual_cost: float
    alarms: int = Field(description="How often that has begun.")
    last_alarm_at: int | None = Field(description="Counted in the examples learned online.")


class ShiftedFeature(BaseModel):
    name: str
    usual: float = Field(description="A number's mean, or the share of rows with this value.")
    recent: float


class InputDrift(BaseModel):
    drifting: bool
    features: list[ShiftedFeature] = Field(description="The most shifted first.")


class Drift(BaseModel):
    error: ErrorDrift
    inputs: InputDrift


class Status(Progress):
    live: bool
    pending: int = Field(description="Rows that wait for `feedback`.")
    drift: Drift


class Snapshot(BaseModel):
    model: str
    version: int = Field(description="The version that is now frozen.")
    live_version: int | None = Field(description="Where learning goes on, unless given a number.")
    examples_seen: int


class RollbackRequest(Options):
    version: int = Field(ge=1, examples=[1], description="A frozen version to go on from.")


class Rollback(BaseModel):
    model: str
    version: int = Field(description="The new live version.")
    previous: int
