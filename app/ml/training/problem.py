"""A recipe applied to its tables: checked, with every default settled, and ready to fit."""

from collections import Counter
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from operator import add
from typing import Any, Self

import numpy as np

from app.arrays import Vector
from app.errors import InvalidInput, counted, quoted
from app.ml.compute import Compute
from app.ml.data import Data
from app.ml.estimator import Estimator, Params, Shape
from app.ml.examples import Examples, Stretch
from app.ml.legend import Target
from app.ml.model import FittedModel, flat_positions
from app.ml.prepare.choose import choose_features
from app.ml.prepare.data import prepared_data
from app.ml.prepare.derived import derived_inputs, with_derived
from app.ml.prepare.images import pixel_columns
from app.ml.prepare.plan import Plan, fit_plan, foresee
from app.ml.prepare.settings import PrepareSettings
from app.ml.registry import ALGORITHMS
from app.ml.room import Room
from app.ml.run import Run
from app.ml.totals import Totals
from app.ml.training.capacity import check_memory
from app.ml.training.examples import (
    Source,
    Sources,
    read_examples,
    usable_examples,
)
from app.ml.training.reach import spreads, streams
from app.ml.training.recipe import ByDataset, Changes, Recipe, changed, given
from app.ml.training.targets import TargetValues, choose_task, read_target
from app.ml.views import View
from app.tables.limits import usable_bytes
from app.tables.table import Column, Schema, Table

_DEFAULT_ALGORITHMS = {"regression": "linear_regression", "classification": "logistic_regression"}


@dataclass(frozen=True)
class Problem:
    recipe: Recipe
    source: Source
    validating: dict[str, Source]  # the datasets that the validation names
    params: Params
    prepare: PrepareSettings
    target: Target
    target_column: Column | None
    examples: Examples  # of just the features
    offered: Schema  # the features before any was left out
    side_tables: dict[str, Table]
    changes: Changes = field(default_factory=dict)  # how it differs from its recipe
    compute: Compute = field(default_factory=Compute)

    @classmethod
    def pose(cls, recipe: Recipe, source: Source, sources: Sources, run: Run) -> Self:
        """Quick enough to run when a job is submitted, and raises for all that it can foresee."""
        task = choose_task(source, recipe.target, recipe.algorithm, run)
        params = recipe.algorithm or ALGORITHMS[_DEFAULT_ALGORITHMS[task]].params.model_validate({})
        target, target_column, labels = (
            _target_values(recipe, source, sources, Target(task))
            if recipe.target
            else TargetValues(Target(task), None, None)
        )
        side_tables = {key: sources(name).table for key, name in params.side_datasets().items()}
        features, prepare = _features(recipe, source, params, side_tables)
        examples = usable_examples(source, features, labels, recipe.weights, run)
        method = recipe.validation
        named = (method.dataset, method.test_dataset) if isinstance(method, ByDataset) else ()
        problem = cls(
            recipe,
            source,
            {name: sources(name) for name in named if name},
            params,
            prepare,
            target,
            target_column,
            _with_ids_present(examples, params, run),
            features.schema,
            side_tables,
        )
        problem.check()
        return problem

    def on(self, compute: Compute) -> Self:
        """Its passes run there, as far as its algorithm allows."""
        usable = compute if spreads(self.params) else compute.local()
        if not streams(self.params):
            # Such a fit holds all rows anyway, so it would gain nothing by making them again.
            usable = Compute(Room(usable_bytes() / 2))
        return replace(self, compute=compute, examples=replace(self.examples, compute=usable))

    def own(self, examples: Examples) -> Examples:
        """Rows that may have been split off another variant, with this one's features."""
        if examples.schema is not self.examples.schema:
            examples = examples.with_features(examples.features.select(self.examples.schema.names))
        return replace(examples, compute=self.examples.compute)

    def shape(self) -> Shape:
        rows = self.examples.count * (1 + self.prepare.copies)
        matrix = foresee(self.examples.schema, rows, self.prepare, self.params.needs())
        return Shape(rows, *matrix, self.target.task, len(self.target.classes))

    @property
    def cells(self) -> float:
        shape = self.shape()
        return shape.rows * shape.cells_per_row

    def check(self) -> None:
        shape = self.shape()
        self.params.check(shape)
        check_memory(self.params, shape)

    def varied(self, changes: Changes) -> Self:
        """The same rows and target under other settings, or with fewer features."""
        own = {"algorithm": given(self.params), "prepare": given(self.prepare)}
        recipe = Recipe.model_validate(changed(own, changes))
        params = recipe.algorithm
        if not params or params.name not in ALGORITHMS or self.target.task not in params.tasks:
            raise InvalidInput(f"That algorithm does not do {self.target.task}. Choose another.")
        if params.side_datasets() not in ({}, self.params.side_datasets()):
            raise InvalidInput("A search cannot vary a dataset. Train once on each instead.")
        recipe.prepare.check(self.source.schema)
        examples = self._with_only(recipe.features) if recipe.features else self.examples
        variant = replace(
            self, params=params, prepare=recipe.prepare, examples=examples, changes=changes
        )
        variant.check()
        return variant.on(self.compute)

    def with_useful_features(self, run: Run, warn: bool = True) -> Self:
        """Leaves out identifiers and the like, which takes a pass over the table."""
        if self.params.needs().ids:
            return self
        schema, requested = self.examples.schema, self.recipe.features is not None
        needed = derived_inputs(schema, self.prepare) + pixel_columns(schema, self.prepare.augment)
        if self.params.needs().substrings:
            # To a string kernel, a column of all-different sequences is no identifier.
            needed += [each.name for each in schema.columns if each.type in ("text", "category")]
        features, labels, _ = self.examples.reading
        names = choose_features(features, requested, labels, self.target, run, needed, warn)
        if not names:
            raise InvalidInput(
                f'Every feature of dataset "{self.source.name}" is constant or empty, so there is '
                "nothing to learn from. Add rows or columns that differ."
            )
        return replace(self, examples=self._with_only(names))

    def _with_only(self, names: list[str]) -> Examples:
        return self.examples.with_features(self.examples.features.select(names))

    def examples_in(self, reference: str, run: Run) -> Examples:
        """Another dataset, read as the training one was."""
        source = self.validating[reference]
        weights = self.recipe.weights if self.recipe.weights in source.schema.slots else None
        return read_examples(source, self.examples.schema, self.target_column, weights, run)

    def threshold_examples(self, run: Run) -> Examples | None:
        """The validation dataset's rows, where an anomaly detector sets its threshold by them."""
        method = self.recipe.validation
        if self.target.task == "anomaly" and self.target.name and isinstance(method, ByDataset):
            return self.examples_in(method.dataset, run)
        return None

    def fit(self, examples: Examples, run: Run) -> FittedModel[Any]:
        plan, data = self.prepared(examples, run)
        return self.model_of(self.estimator(data, run), plan, self.typical(examples, data))

    def plan(self, examples: Examples, run: Run) -> Plan:
        return fit_plan(self.own(examples), self.prepare, self.params.needs(), run)

    def prepared(
        self, examples: Examples, run: Run, validation: Examples | None = None
    ) -> tuple[Plan, Data]:
        plan, target = self.plan(examples, run), self.target
        data = prepared_data(self.own(examples), plan, target, keep=True, seed=run.seed)
        labelled = None
        if validation:
            labelled = prepared_data(self.own(validation), plan, target, keep=False)
        return plan, replace(data, side_tables=self.side_tables, validation=labelled)

    def estimator(self, data: Data, run: Run) -> Estimator[Any]:
        return ALGORITHMS[self.params.name].estimator.fit(data, self.params, run)

    def model_of(self, estimator: Estimator[Any], plan: Plan, typical: Vector) -> FittedModel[Any]:
        schema = self.examples.schema
        offered = flat_positions(self.offered, schema)
        return FittedModel(
            schema, offered, self.target_column, self.target, typical, plan, estimator
        )

    def typical(self, examples: Examples, prepared: Data | None = None) -> Vector:
        """The mean target, or each class's share. A fit's data has often summed them already."""
        if examples.reading.labels is None:
            # They are all normal if this is anomaly detection, and otherwise there are no classes.
            shares = np.arange(len(self.target.classes)) != self.target.positive
            return shares.astype(np.float64) if self.target.classes else np.array([np.nan])
        if prepared and self.target.task != "anomaly":
            totals = prepared.totals
        else:
            step = partial(_totals, len(self.target.classes))
            totals = reduce(add, self.examples.compute.each(step, examples.runs()))
        sums = totals.class_weights if self.target.classes else np.array([totals.target])
        return sums / totals.weight


def _totals(classes: int, stretch: Stretch) -> Totals:
    return Totals.of(stretch.y(), stretch.weights(), classes)


def _target_values(
    recipe: Recipe, source: Source, sources: Sources, target: Target
) -> TargetValues:
    name = str(recipe.target)
    labelled_elsewhere = target.task == "anomaly" and name not in source.schema.by_name
    if labelled_elsewhere and isinstance(recipe.validation, ByDataset):
        labelled = sources(recipe.validation.dataset)
        return read_target(labelled, name, target.task, recipe.positive)._replace(labels=None)
    return read_target(source, name, target.task, recipe.positive)


def _features(
    recipe: Recipe, source: Source, params: Params, side_tables: dict[str, Table]
) -> tuple[View, PrepareSettings]:
    schema, ids = source.schema, params.needs().ids
    recipe.prepare.check(schema)
    if ids and recipe.features and set(recipe.features) != set(ids):
        raise InvalidInput(f'{params.name} learns from {quoted(ids)} alone. Remove "features".')
    roles = {recipe.target, recipe.weights, getattr(recipe.validation, "group", None)}
    names = list(ids or recipe.features or (name for name in schema.names if name not in roles))
    if not names:
        raise InvalidInput(f'Dataset "{source.name}" has no column to learn from but the target.')
    if recipe.target in names:
        raise InvalidInput(f'The target "{recipe.target}" cannot also be a feature. Remove it.')
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InvalidInput(f"The features {quoted(repeated)} are listed twice. List each once.")
    for name in names:
        if name not in recipe.prepare.derived:
            source.column(name)
    available = schema.select([name for name in schema.names if name != recipe.target])
    names, prepare = with_derived(names, available, recipe.prepare)
    if not ids:
        return source.view.select(names), prepare
    features = source.view.select(names).as_ids()
    if side_tables:
        features = View.of(params.complete(features.table, side_tables), features.file)
    return features, prepare


def _with_ids_present(examples: Examples, params: Params, run: Run) -> Examples:
    for name in params.needs().ids:
        present = examples.where(examples.features.present(name))
        if not present.count:
            raise InvalidInput(f'The column "{name}" is empty. Choose one that holds ids.')
        if absent := examples.count - present.count:
            run.note(f'Skipped {counted(absent, "row")} with no "{name}".')
        examples = present
    return examples
