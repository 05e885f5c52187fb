"""Metrics, as the OpenAPI document describes them."""

from pydantic import BaseModel, ConfigDict, Field

from app.tables.table import Label


class Scores(BaseModel):
    """Which are present depends on the task, and some algorithms add their own."""

    model_config = ConfigDict(extra="allow")

    rmse: float | None = None
    mae: float | None = None
    r2: float | None = None
    accuracy: float | None = None
    precision: float | None = None
    recall: float | None = None
    f1: float | None = None
    roc_auc: float | None = None
    log_loss: float | None = None


class Metrics(Scores):
    rows: int | None = None
    classes: list[Label] | None = None
    confusion_matrix: list[list[float]] | None = Field(
        None, description="True classes down, and predicted ones across."
    )
    baseline: Scores | None = Field(None, description="The scores of a do-nothing answer.")


class SplitMetrics(Scores):
    """By the rows that were scored. A version that learned online has plain scores instead."""

    train: Metrics | None = None
    validation: Metrics | None = Field(None, description="Used to choose something.")
    test: Metrics | None = Field(None, description="From rows that played no part in the fit.")
