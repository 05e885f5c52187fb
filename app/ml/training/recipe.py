"""All that a user may say about how to train, apart from where the data and the model are kept."""

from copy import deepcopy
from typing import Annotated, Any, Literal

from pydantic import Field, field_validator

from app.errors import InvalidInput
from app.ml.estimator import Options, Params
from app.ml.prepare.settings import PrepareSettings
from app.ml.registry import AnyParams
from app.tables.table import Label

# New values by dotted path, such as {"algorithm.l2": 3}.
Changes = dict[str, Any]
TestShare = Annotated[float, Field(gt=0, lt=1, description="The share of rows held out.")]
Group = Annotated[
    str | None, Field(description="A column whose equal values stay on one side of every split.")
]


class Holdout(Options):
    """Test on a random share of the rows, the same share of each class."""

    method: Literal["holdout"] = "holdout"
    test: TestShare = 0.2
    group: Group = None


class KFold(Options):
    """Test on each of several parts in turn, and score all those answers together."""

    method: Literal["kfold"] = "kfold"
    folds: int = Field(5, ge=2, le=100)
    group: Group = None


class ByTime(Options):
    """Train on earlier rows and test on later ones."""

    method: Literal["time"] = "time"
    column: str | None = Field(None, description="A date or number. By default, the file's order.")
    test: TestShare = 0.2
    folds: int = Field(1, ge=1, le=100, description="Cut the test rows into this many periods.")


class ByDataset(Options):
    """Score on other datasets, which are never fitted on."""

    method: Literal["dataset"] = "dataset"
    dataset: str
    test_dataset: str | None = None


class NoValidation(Options):
    """Score only the training rows."""

    method: Literal["none"] = "none"


Validation = Holdout | KFold | ByTime | ByDataset | NoValidation


class Recipe(Options):
    target: str | None = Field(None, description="The column to predict.")
    algorithm: AnyParams | None = Field(
        None, description="By default linear or logistic regression, as the target suggests."
    )
    features: list[str] | None = Field(
        None, min_length=1, description="By default, all but the target and row identifiers."
    )
    positive: Label | None = Field(
        None,
        description="The class that precision, recall and `threshold` speak of. "
        "By default true, 1 or yes, else the rarer class.",
    )
    weights: str | None = Field(None, description="A column saying how much each row counts.")
    prepare: PrepareSettings = PrepareSettings()
    validation: Annotated[Validation, Field(discriminator="method")] | None = Field(
        None,
        description="By default `holdout`; `time` for rows in date order; `kfold` under 1,000 "
        "rows; `none` under 20 rows or without a target.",
    )
    seed: int = Field(0, ge=0, lt=2**63, description="The same seed gives the same model.")

    @field_validator("algorithm", mode="before")
    @classmethod
    def _named_algorithm(cls, value: Any) -> Any:
        return {"name": value} if isinstance(value, str) else value

    @field_validator("validation", mode="before")
    @classmethod
    def _named_method(cls, value: Any) -> Any:
        return {"method": value} if isinstance(value, str) else value


def given(options: Options) -> dict[str, Any]:
    """Just what was set, as a request would say it."""
    name = {"name": options.name} if isinstance(options, Params) else {}
    return name | options.model_dump(mode="json", exclude_unset=True)


def changed(request: dict[str, Any], changes: Changes) -> dict[str, Any]:
    request = deepcopy(request)
    # A whole object is replaced before any of its fields is set.
    for path in sorted(changes, key=len):
        *parents, last = path.split(".")
        place = request
        for parent in parents:
            place = place.setdefault(parent, {})
            if not isinstance(place, dict):
                raise InvalidInput(f'"{path[:60]}" is not a setting: "{parent}" has no fields.')
        place[last] = deepcopy(changes[path])
    return request
