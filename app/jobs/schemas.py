"""Jobs and their results. These only document: no answer passes through them."""

from datetime import datetime
from functools import reduce
from operator import or_
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, create_model

from app.jobs.registry import KINDS
from app.models.metrics import Metrics, SplitMetrics
from app.ocr.schemas import Misreading, ReadingMetrics
from app.tables.table import Label
from app.web.problems import Problem
from app.web.responses import Page

Status = Literal["queued", "running", "succeeded", "failed", "cancelled"]
Number = float | None  # null where it is not finite


class _Result(BaseModel):
    model_config = ConfigDict(extra="allow")

    notes: list[str] = Field(description="What was decided for you.")


class _ModelResult(_Result):
    model: str
    version: int


class Trial(BaseModel):
    algorithm: str | None = None
    settings: dict[str, Any]
    status: Literal["succeeded", "failed"]
    score: Number
    spread: Number = Field(None, description="The score's deviation over folds.")
    metrics: Metrics | None = None
    cost: list[Number] | None = Field(None, description="By iteration, for a learning rate.")
    seconds: float | None = None
    error: str | None = None


class TrainResult(_ModelResult):
    algorithm: str
    compute: str
    metrics: SplitMetrics
    metric: str | None = Field(None, description="What a search or `auto` chose by.")
    leaderboard: list[Trial] | None = Field(None, description="For `auto`, best first.")


class ElbowPoint(BaseModel):
    k: int
    distortion: Number
    silhouette: Number


class Elbow(BaseModel):
    k: int | None = Field(description="At the bend, if there is a clear one.")
    curve: list[ElbowPoint]


class SearchResult(TrainResult):
    best: dict[str, Any] = Field(description="Keyed like `grid`.")
    trials: list[Trial]
    elbow: Elbow | None = None


class Importance(BaseModel):
    feature: str
    importance: Number
    spread: Number


class EvaluateResult(_ModelResult):
    metrics: Metrics
    importance_metric: str | None = None
    importances: list[Importance] | None = Field(None, description="Most important first.")


class PredictResult(_ModelResult):
    dataset: str = Field(description="The id of the new dataset.")
    output: str = Field(description="Its name.")
    compute: str
    rows: int


class Advice(BaseModel):
    action: str
    reason: str
    gain: Number
    request: dict[str, Any] = Field(description="Ready to post to `/v1/jobs/train`.")


class MoreData(BaseModel):
    would_help: bool
    estimated_gain: Number
    rows: int


class _Errors(BaseModel):
    train: Number
    validation: Number
    train_spread: Number
    validation_spread: Number


class LearningPoint(_Errors):
    rows: int


class ValidationPoint(_Errors):
    value: Any


class TriedRemedy(_Errors):
    action: str


class ValidationCurve(BaseModel):
    setting: str | None
    points: list[ValidationPoint]


class WorstRow(BaseModel):
    row: int
    actual: Label | None
    predicted: Label | None
    values: dict[str, Any]


class ConfusedClasses(BaseModel):
    actual: Label | None
    predicted: Label | None
    rows: int
    share_of_actual: float


class WeakSlice(BaseModel):
    column: str
    value: Label | None
    rows: int
    error: Number
    share_of_errors: Number


class ErrorAnalysis(BaseModel):
    worst_rows: list[WorstRow]
    confused_classes: list[ConfusedClasses] | None = None
    slice_metric: str
    overall_error: Number
    slices: list[WeakSlice]
    roc: dict[str, list[Number]] | None = None
    precision_recall: dict[str, list[Number]] | None = None
    best_threshold: dict[str, Number] | None = None


class DiagnoseResult(_ModelResult):
    verdict: Literal["high_bias", "high_variance", "good_fit"]
    reason: str
    metric: str = Field(description="What errors and gains are measured in.")
    baseline: Number
    metrics: SplitMetrics
    advice: list[Advice] = Field(description="Best first.")
    more_data: MoreData
    learning_curve: list[LearningPoint]
    validation_curve: ValidationCurve
    tried: list[TriedRemedy]
    errors: ErrorAnalysis


class Stage(BaseModel):
    stage: str
    score_if_perfect: Number
    gain: Number


class CeilingResult(_Result):
    metric: str
    overall: Number
    stages: list[Stage]
    work_on: str | None


class OcrResult(_ModelResult):
    metrics: SplitMetrics


class OcrEvaluateResult(_ModelResult):
    images: int
    words: int
    metrics: ReadingMetrics
    mistakes: list[Misreading] = Field(description="The first hundred.")
    metric: str | None = Field(None, description="Of the ceiling analysis, which needs words.")
    overall: Number = None
    stages: list[Stage] | None = None
    work_on: str | None = None


RESULTS: dict[str, type[_Result]] = {
    "train": TrainResult,
    "search": SearchResult,
    "evaluate": EvaluateResult,
    "predict": PredictResult,
    "diagnose": DiagnoseResult,
    "ceiling": CeilingResult,
    "ocr": OcrResult,
    "ocr_evaluate": OcrEvaluateResult,
}


class _Job(BaseModel):
    id: str
    status: Status
    progress: float = Field(description="From 0 to 1.")
    cost: Number = Field(description="The latest cost of the model being fitted.")
    error: Problem | None
    request: dict[str, Any]
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None


def _job_of(kind: str) -> type[_Job]:
    fields: dict[str, Any] = {"kind": Literal[kind], "result": RESULTS.get(kind, _Result) | None}
    return create_model(f"{kind.title().replace('_', '')}Job", __base__=_Job, **fields)


JOBS = {kind: _job_of(kind) for kind in KINDS}
AnyJob: Any = Annotated[reduce(or_, JOBS.values()), Field(discriminator="kind")]


class JobPage(Page[AnyJob]):
    """Named, since the name that pydantic would give it changes with each new kind."""
