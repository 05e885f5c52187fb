"""What a user may set under `prepare`."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from app.errors import InvalidInput, did_you_mean
from app.ml.estimator import Options
from app.tables.table import Schema

Scale = Literal["standard", "sample", "range", "none"]
Transform = Literal["none", "gaussian"]

MOST_WORDS = 50_000


class TextSettings(Options):
    """How text becomes a bag of words."""

    weights: Literal["tfidf", "count", "binary"] | None = Field(
        None, description="`tfidf`, except for naive Bayes and trees, which get `count`."
    )
    pairs: bool = Field(False, description="Also use pairs of adjacent words.")
    max_words: int | None = Field(
        None,
        ge=1,
        le=MOST_WORDS,
        description="The commonest words to keep: 50,000, or 1,000 for a dense matrix.",
    )
    min_count: int | None = Field(
        None, ge=1, description="Words in fewer rows are left out. 2, or 1 below 200 rows."
    )
    hash_buckets: int | None = Field(
        None, ge=2, le=2**20, description="Hash words into this many features, with no vocabulary."
    )

    @model_validator(mode="after")
    def _hashing_has_no_vocabulary(self) -> Self:
        if self.hash_buckets and (self.max_words or self.min_count):
            raise ValueError("max_words and min_count shape a vocabulary, so omit hash_buckets")
        return self


class PcaSettings(Options):
    """Replaces the features by their principal components."""

    components: int | None = Field(None, ge=1, description="How many components to keep.")
    variance: float | None = Field(
        None, gt=0, le=1, description="Or the share of the variance to keep. 0.99 by default."
    )

    @model_validator(mode="after")
    def _one_way_to_count(self) -> Self:
        if self.components and self.variance:
            raise ValueError("give components or variance, not both")
        return self


class AugmentSettings(Options):
    """Adds changed copies of each training image. Test rows are never copied."""

    column: str | None = Field(
        None,
        description="The images. By default the only dense vector, or number columns named alike.",
    )
    width: int | None = Field(None, ge=1, description="Pixels to a row, if not a square.")
    copies: int = Field(2, ge=1, le=50, description="Copies of each image.")
    shift: float = Field(0.05, ge=0, le=0.5, description="At most, as a share of the longer side.")
    rotation: float = Field(10, ge=0, le=180, description="At most, in degrees either way.")
    distortion: float = Field(
        0.05, ge=0, le=0.5, description="The greatest smooth bend, as a share of the longer side."
    )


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
    transform: Transform | None = Field(None, description="Replaces `prepare.transform`.")
    text: TextSettings | None = Field(None, description="Replaces `prepare.text`.")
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
_SUITED_TYPES = {
    "scale": ("number", "datetime", "dense vector"),
    "shared_scale": ("dense vector",),
    "impute": ("number", "boolean", "dense vector"),
    "flag_missing": ("number", "boolean", "datetime"),
    "transform": ("number",),
    "text": ("text",),
    "min_count": ("category",),
    "max_features": ("category", "sparse vector"),
}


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
    derived: dict[Annotated[str, Field(min_length=1)], Annotated[str, Field(max_length=2000)]] = (
        Field(
            {}, max_length=200, description='New columns, such as `{"load": "log(cpu / traffic)"}`.'
        )
    )
    transform: Transform = Field(
        "none", description="`gaussian` straightens each number column that is skewed."
    )
    text: TextSettings = TextSettings()
    pca: PcaSettings | None = None
    augment: AugmentSettings | None = None
    columns: dict[str, ColumnSettings] = Field({}, description="Overrides, by column name.")

    def of(self, column: str) -> ColumnSettings:
        return self.columns.get(column, _NO_OVERRIDES)

    def text_of(self, column: str) -> TextSettings:
        return self.of(column).text or self.text

    def transform_of(self, column: str) -> Transform:
        return self.of(column).transform or self.transform

    @property
    def copies(self) -> int:
        """The synthetic rows that each training row brings with it."""
        return self.augment.copies if self.augment else 0

    def check(self, schema: Schema) -> None:
        """Refuse overrides that would do nothing to this dataset."""
        types: dict[str, str] = dict.fromkeys(self.derived, "number")
        for column in schema.columns:
            form = "sparse vector" if column.sparse else "dense vector"
            types[column.name] = form if column.type == "vector" else column.type
        for name, overrides in self.columns.items():
            if name not in types:
                raise InvalidInput(
                    f'prepare.columns names no such column "{name}". {did_you_mean(name, types)}'
                )
            for setting in overrides.model_dump(exclude_defaults=True, exclude={"use"}):
                if types[name] not in _SUITED_TYPES[setting]:
                    raise InvalidInput(
                        f'"{name}" is a {types[name]} column, and `{setting}` is for '
                        f"{' or '.join(_SUITED_TYPES[setting])} columns. Remove it from "
                        "prepare.columns, or upload the data with other `types`."
                    )
