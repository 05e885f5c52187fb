"""A recipe applied to its tables: checked, with every default settled, and ready to fit."""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from app.arrays import Vector
from app.errors import InvalidInput, counted, quoted
from app.ml.data import Data
from app.ml.estimator import Estimator, Params, Shape
from app.ml.legend import Target
from app.ml.model import FittedModel, flat_positions
from app.ml.prepare.choose import choose_features
from app.ml.prepare.data import prepared_data
from app.ml.prepare.derived import derived_inputs, with_derived
from app.ml.prepare.images import pixel_columns
from app.ml.prepare.plan import Plan, fit_plan, foresee
from app.ml.prepare.settings import PrepareSettings
from app.ml.registry import ALGORITHMS
from app.ml.run import Run
from app.ml.training.capacity import check_memory
from app.ml.training.examples import (
    Examples,
    Source,
    Sources,
    read_examples,
    scoring_data,
    usable_examples,
)
from app.ml.training.recipe import ByDataset, Changes, Recipe, changed, given
from app.ml.training.targets import TargetValues, choose_task, read_target
from app.tables.conform import as_category
from app.tables.table import Column, Schema, Table

_DEFAULT_ALGORITHMS = {"regression": "linear_regression", "classification": "logistic_regression"}


@dataclass(frozen=True)
class Problem:
    recipe: Recipe
    source: Source
    sources: Sources
    params: Params
    prepare: PrepareSettings
    target: Target
    target_column: Column | None
    examples: Examples  # its table holds just the features
    offered: Schema  # the features before any was left out
    side_tables: dict[str, Table]
    changes: Changes = field(default_factory=dict)  # how it differs from its recipe

    @classmethod
    def pose(cls, recipe: Recipe, source: Source, sources: Sources, run: Run) -> Self:
        """Quick enough to run when a job is submitted, and raises for all that it can foresee."""
        task = choose_task(source, recipe.target, recipe.algorithm, run)
        params = recipe.algorithm or ALGORITHMS[_DEFAULT_ALGORITHMS[task]].params.model_validate({})
        target, target_column, y = (
            _target_values(recipe, source, sources, Target(task))
            if recipe.target
            else TargetValues(Target(task), None, None)
        )
        side_tables = {key: sources(name).table for key, name in params.side_datasets().items()}
        table, prepare = _feature_table(recipe, source, params)
        table = params.complete(table, side_tables)
        examples = usable_examples(source, table, y, recipe.weights, run)
        problem = cls(
            recipe,
            source,
            sources,
            params,
            prepare,
            target,
            target_column,
            _with_ids_present(examples, params, run),
            table.schema,
            side_tables,
        )
        problem.check()
        return problem

    def shape(self) -> Shape:
        rows = len(self.examples.rows) * (1 + self.prepare.copies)
        matrix = foresee(self.examples.table.schema, rows, self.prepare, self.params.needs())
        return Shape(rows, *matrix, self.target.task, len(self.target.classes))

    def check(self) -> None:
        shape = self.shape()
        self.params.check(shape)
        check_memory(self.params, shape)

    def varied(self, changes: Changes) -> Self:
        """The same rows and target under other settings, or with fewer features."""
        own = {"algorithm": given(self.params), "prepare": given(self.prepare)}
        recipe = Recipe.model_validate(changed(own, changes))
        params, table = recipe.algorithm, self.examples.table
        if not params or params.name not in ALGORITHMS or self.target.task not in params.tasks:
            raise InvalidInput(f"That algorithm does not do {self.target.task}. Choose another.")
        recipe.prepare.check(self.source.table.schema)
        examples = replace(self.examples, table=table.select(recipe.features or table.schema.names))
        variant = replace(
            self, params=params, prepare=recipe.prepare, examples=examples, changes=changes
        )
        variant.check()
        return variant

    def with_useful_features(self, run: Run) -> Self:
        """Leaves out identifiers and the like, which takes a pass over the table."""
        if self.params.needs().ids:
            return self
        table, requested = self.examples.table, self.recipe.features is not None
        y = self.examples.y if self.target.name else None
        needed = derived_inputs(table.schema, self.prepare)
        needed += pixel_columns(table.schema, self.prepare.augment)
        if self.params.needs().substrings:
            # To a string kernel, a column of all-different sequences is no identifier.
            needed += [
                each.name for each in table.schema.columns if each.type in ("text", "category")
            ]
        names = choose_features(table, table.schema.names, requested, y, self.target, run, needed)
        if not names:
            raise InvalidInput(
                f'Every feature of dataset "{self.source.name}" is constant or empty, so there is '
                "nothing to learn from. Add rows or columns that differ."
            )
        return replace(self, examples=replace(self.examples, table=table.select(names)))

    def examples_in(self, reference: str, run: Run) -> Examples:
        """Another dataset, read as the training one was."""
        source = self.sources(reference)
        weights = self.recipe.weights if self.recipe.weights in source.table.slots else None
        return read_examples(source, self.examples.table.schema, self.target_column, weights, run)

    def threshold_examples(self, run: Run) -> Examples | None:
        """The validation dataset's rows, where an anomaly detector sets its threshold by them."""
        method = self.recipe.validation
        if self.target.task == "anomaly" and self.target.name and isinstance(method, ByDataset):
            return self.examples_in(method.dataset, run)
        return None

    def fit(
        self, examples: Examples, run: Run, validation: Examples | None = None
    ) -> FittedModel[Any]:
        plan, data = self.prepared(examples, run, validation)
        estimator = ALGORITHMS[self.params.name].estimator.fit(data, self.params, run)
        return self.model_of(estimator, plan, self.typical(examples))

    def plan(self, examples: Examples, run: Run) -> Plan:
        needs = self.params.needs()
        return fit_plan(examples.table, examples.rows, self.prepare, needs, run, examples.weights)

    def prepared(
        self, examples: Examples, run: Run, validation: Examples | None = None
    ) -> tuple[Plan, Data]:
        table, rows, target = examples.table, examples.rows, self.target
        plan = self.plan(examples, run)
        data = prepared_data(
            table, rows, plan, target, examples.y, examples.weights, training=True, seed=run.seed
        )
        labelled = scoring_data(validation, plan, target) if validation else None
        return plan, replace(data, side_tables=self.side_tables, validation=labelled)

    def model_of(self, estimator: Estimator[Any], plan: Plan, typical: Vector) -> FittedModel[Any]:
        schema = self.examples.table.schema
        offered = flat_positions(self.offered, schema)
        return FittedModel(
            schema, offered, self.target_column, self.target, typical, plan, estimator
        )

    def typical(self, examples: Examples) -> Vector:
        """The mean target, or each class's share."""
        y, weights = examples.y[examples.rows], examples.weights[examples.rows]
        if not self.target.classes:
            return np.array([np.average(y, weights=weights)])
        # Unlabelled rows are normal ones: they occur only in anomaly detection.
        codes = np.nan_to_num(y, nan=1 - self.target.positive).astype(np.int64)
        shares: Vector = np.bincount(codes, weights, len(self.target.classes)) / weights.sum()
        return shares


def _target_values(
    recipe: Recipe, source: Source, sources: Sources, target: Target
) -> TargetValues:
    name = str(recipe.target)
    labelled_elsewhere = target.task == "anomaly" and name not in source.table.schema.by_name
    if labelled_elsewhere and isinstance(recipe.validation, ByDataset):
        labelled = sources(recipe.validation.dataset)
        return read_target(labelled, name, target.task, recipe.positive)._replace(y=None)
    return read_target(source, name, target.task, recipe.positive)


def _feature_table(recipe: Recipe, source: Source, params: Params) -> tuple[Table, PrepareSettings]:
    table, ids = source.table, params.needs().ids
    recipe.prepare.check(table.schema)
    if ids and recipe.features and set(recipe.features) != set(ids):
        raise InvalidInput(f'{params.name} learns from {quoted(ids)} alone. Remove "features".')
    roles = {recipe.target, recipe.weights, getattr(recipe.validation, "group", None)}
    names = list(
        ids or recipe.features or (name for name in table.schema.names if name not in roles)
    )
    if not names:
        raise InvalidInput(f'Dataset "{source.name}" has no column to learn from but the target.')
    if recipe.target in names:
        raise InvalidInput(f'The target "{recipe.target}" cannot also be a feature. Remove it.')
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InvalidInput(f"The features {quoted(repeated)} are listed twice. List each once.")
    for name in names:
        if name not in recipe.prepare.derived:
            source.column(name)
    available = table.schema.select([name for name in table.schema.names if name != recipe.target])
    names, prepare = with_derived(names, available, recipe.prepare)
    table = table.select(names)
    for name in ids:
        table = as_category(table, name)
    return table, prepare


def _with_ids_present(examples: Examples, params: Params, run: Run) -> Examples:
    for name in params.needs().ids:
        absent = np.isnan(examples.table.values(name)[examples.rows])
        if absent.all():
            raise InvalidInput(f'The column "{name}" is empty. Choose one that holds ids.')
        if absent.any():
            run.note(f'Skipped {counted(int(absent.sum()), "row")} with no "{name}".')
            examples = examples.only(examples.rows[~absent])
    return examples
