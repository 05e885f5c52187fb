"""What a user may set under `prepare`."""

from typing import Literal

from pydantic import Field

from app.ml.estimator import Options

Scale = Literal["standard", "sample", "range", "none"]


class ColumnSettings(Options):
    """Overrides for one column."""

    use: bool = Field(True, description="False leaves the column to derived columns alone.")
    scale: Scale | None = Field(None, description="Replaces `prepare.scale`.")
    shared_scale: bool | None = Field(
        None,
        description="Whether a vector's entries share one scale. They do, except under `sample`.",
    )
    impute: Literal["mean", "median"] | float | None = Field(
        None, description="What stands in for a missing number. The mean, except for trees."
    )
    flag_missing: bool = Field(False, description="Add a feature that is 1 where it is missing.")
    min_count: int | None = Field(
        None,
        ge=1,
        description="Categories in fewer rows are pooled. 5, if the column has over 20 of them.",
    )
    max_features: int | None = Field(
        None,
        ge=1,
        le=2**22,
        description="Keep this many of the commonest categories or entries of a sparse vector.",
    )


_NO_OVERRIDES = ColumnSettings()


class PrepareSettings(Options):
    """How columns become features. All of it is fitted on training rows only."""

    scale: Scale | None = Field(
        None,
        description="`standard` divides by the population deviation, `sample` by Octave's (with "
        "m − 1), and `range` maps to 0…1. By default `standard`, where scale changes the result.",
    )
    polynomial_degree: int = Field(
        1, ge=1, le=30, description="Add all products of numbers up to this degree, before scaling."
    )
    columns: dict[str, ColumnSettings] = Field({}, description="Overrides, by column name.")

    def of(self, column: str) -> ColumnSettings:
        return self.columns.get(column, _NO_OVERRIDES)
