"""What a user may set on a live model."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from app.ml.estimator import Options
from app.tables.table import Label

Cross = Annotated[list[str], Field(min_length=2, max_length=3)]


class LiveSettings(Options):
    features: list[str] | None = Field(
        None, description="Columns to learn from. By default all but the target, as they come."
    )
    types: dict[str, Literal["number", "category", "text"]] = Field(
        {}, description="Columns to read in a fixed way, such as ids that look like numbers."
    )
    crosses: list[Cross] = Field(
        [],
        max_length=100,
        description='Columns that act together: `[["route", "price"]]` gives each route its own '
        "response to price.",
    )
    weights: str | None = Field(None, description="A column that says how much each row counts.")
    classes: list[Label] = Field([], description="Classes known in advance. Others may follow.")
    positive: Label | None = Field(
        None,
        description="The class that `rank`, precision and recall speak of. By default true, 1 or "
        "yes, else the rarer class.",
    )
    schedule: Literal["adaptive", "constant", "decaying"] | None = Field(
        None,
        description="`adaptive`, the default, needs no rate and follows drift. `constant` steps by "
        "`learning_rate`, and `decaying` by that over the root of how often the feature was seen.",
    )
    learning_rate: float | None = Field(
        None, gt=0, description="For a plain schedule. Given alone, it makes that `constant`."
    )
    vocabulary: int | None = Field(
        None,
        ge=1,
        le=2**20,
        description="How many categories, words and crosses are kept by name. Later ones are "
        "hashed to as many again. The default suits the algorithm: 65,536 for a linear one.",
    )
    pending_seconds: float | None = Field(
        None, gt=0, description="How long rows wait for `feedback`. By default as the service says."
    )
    default_label: Label | None = Field(
        None, description="What a served row teaches if no feedback has come in time."
    )

    def rates(self) -> tuple[float, float] | None:
        """A plain schedule's first rate, and the least to which that falls."""
        if (rate := self.learning_rate) is None:
            return None
        return rate, 0.0 if self.schedule == "decaying" else rate

    @model_validator(mode="after")
    def _rate_suits_schedule(self) -> Self:
        if self.schedule in ("constant", "decaying") and self.learning_rate is None:
            raise ValueError(f"The {self.schedule} schedule needs a learning_rate, such as 0.05.")
        if self.learning_rate and self.schedule == "adaptive":
            raise ValueError("The adaptive schedule finds its own rates. Leave out learning_rate.")
        return self
