from datetime import datetime
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from app.ml.legend import Task
from app.models.metrics import SplitMetrics
from app.models.readers import ReadingTask
from app.tables.table import Label


class ListedVersion(BaseModel):
    model_config = ConfigDict(extra="allow")

    name: str
    version: int
    live: bool = Field(description="Whether it still learns. A frozen version never changes.")
    aliases: list[str]
    created_at: datetime
    algorithm: dict[str, Any] = Field(description="Its name and every setting.")
    task: Task | ReadingTask
    features: list[str] = Field(description="The columns that a row needs, in list order.")
    target: str | None
    classes: list[Label] | None
    positive: Label | None
    metrics: SplitMetrics
    examples_seen: int
    notes: list[str]
    request: dict[str, Any] = Field(description="The request that made it.")
    training_request: dict[str, Any] | None = Field(
        None, description="Trains it again as it is, with whatever a search or `auto` chose."
    )


class ModelVersion(ListedVersion):
    summary: dict[str, Any] = Field(description="What it learned, in the data's own units.")


class History(BaseModel):
    model_config = ConfigDict(extra="allow")

    cost: list[float | None] = Field(description="One value for each iteration.")


class AlgorithmEntry(BaseModel):
    name: str
    description: str
    tasks: list[Task]
    online: bool = Field(description="Whether it can learn from a live feed.")
    settings: dict[str, Any] = Field(description="JSON Schema of the request's `algorithm`.")
