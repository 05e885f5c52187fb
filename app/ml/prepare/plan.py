"""A table's way to a matrix: typed steps, fitted on training rows and stored with the model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from app.arrays import Design, Integers
from app.errors import InvalidInput
from app.ml.decomposition import DEFAULT_VARIANCE, Components, principal_components
from app.ml.estimator import Needs
from app.ml.examples import Examples
from app.ml.legend import Features, Target
from app.ml.prepare.categories import most_categories
from app.ml.prepare.data import prepared_data
from app.ml.prepare.dates import CYCLES
from app.ml.prepare.derived import derived_inputs
from app.ml.prepare.encoder import Lane, features_of
from app.ml.prepare.entries import side_by_side
from app.ml.prepare.expansions import distinct_names
from app.ml.prepare.fitting import Fitting
from app.ml.prepare.images import Images
from app.ml.prepare.polynomial import count_terms
from app.ml.prepare.scalars import Scalars, fit_scalars
from app.ml.prepare.settings import PcaSettings, PrepareSettings
from app.ml.prepare.text import Text, fit_text, most_words
from app.ml.prepare.vectors import (
    DenseVector,
    SparseVector,
    fit_dense_vector,
    fit_sparse_vector,
    most_entries,
)
from app.ml.run import Run
from app.ml.stored import Stored
from app.tables.table import Column, Label, Schema, Table

Step: TypeAlias = Scalars | DenseVector | SparseVector | Text

# CSR pays once most cells are zero and the matrix is wide or large.
_GREATEST_SPARSE_SHARE = 0.2
_WIDEST_DENSE = 256
_MOST_DENSE_CELLS = 2**24
# What a schema does not tell.
_GUESSED_ENTRIES_PER_ROW = 30
_GUESSED_COMPONENTS = 256


@dataclass(frozen=True, eq=False)
class Plan(Stored):
    steps: list[Step]  # their outputs lie side by side
    sparse_steps: bool
    cells_per_row: float  # that the steps store
    features: Features
    components: Components | None = None
    images: Images | None = None

    @property
    def sparse(self) -> bool:
        return self.sparse_steps and self.components is None

    def apply(self, table: Table, rows: Integers | None = None) -> Design:
        rows = np.arange(table.rows) if rows is None else rows
        if self.sparse_steps:
            X: Design = side_by_side([step.entries(table, rows) for step in self.steps])
        elif len(self.steps) == 1:
            X = self.steps[0].matrix(table, rows)
        else:
            X = np.concatenate([step.matrix(table, rows) for step in self.steps], axis=1)
        return X if self.components is None else self.components.project(X)


def fit_plan(examples: Examples, settings: PrepareSettings, needs: Needs, run: Run) -> Plan:
    fitting = Fitting(examples, settings, _needs_of_steps(settings, needs), run)
    columns = _used(examples.schema, settings, needs)
    fitted = [each for each in _fitted_steps(columns, fitting) if each[1].names]
    if not fitted:
        raise InvalidInput("No column is left to learn from. Give columns whose values vary.")
    steps, parts, cells = zip(*fitted, strict=True)
    features = _joined(parts)
    width = len(features.names)
    sparse = _is_sparse(columns, examples.count, width, sum(cells), fitting.needs)
    images = Images.of(Schema(columns=columns), settings.augment) if settings.augment else None
    plan = Plan(list(steps), sparse, sum(cells) if sparse else width, features, images=images)
    return _with_components(plan, settings.pca, fitting) if settings.pca else plan


def foresee(
    schema: Schema, rows: int, settings: PrepareSettings, needs: Needs
) -> tuple[int, float, bool]:
    """The width, stored cells per row and sparseness to expect, without reading any row."""
    columns = _used(schema, settings, needs)
    needs = _needs_of_steps(settings, needs)
    if settings.augment:
        Images.of(Schema(columns=columns), settings.augment)
    sizes = [_foreseen_size(column, rows, settings, needs) for column in columns]
    numbers = [each for each in columns if each.type in ("number", "vector") and not each.sparse]
    terms = count_terms(sum(each.width or 1 for each in numbers), settings.polynomial_degree)
    width, cells = (sum(size[part] for size in sizes) + terms for part in range(2))
    if settings.pca:
        width = min(width, rows, settings.pca.components or _GUESSED_COMPONENTS)
        return width, width, False
    sparse = _is_sparse(columns, rows, width, cells, needs)
    return width, cells if sparse else width, sparse


def _foreseen_size(
    column: Column, rows: int, settings: PrepareSettings, needs: Needs
) -> tuple[int, int]:
    overrides = settings.of(column.name)
    if _is_text(column, needs):
        width = min(most_words(column.name, settings, needs), rows * _GUESSED_ENTRIES_PER_ROW)
    elif column.sparse:
        width = min(column.width, most_entries(overrides, needs))
    elif column.type == "category" and needs.categories == "one_hot" and not needs.ids:
        return min(len(column.levels), most_categories(overrides, needs) + 1), 1
    else:
        width = 1 + len(CYCLES) if column.type == "datetime" else column.width or 1
        return width, width
    return width, min(width, _GUESSED_ENTRIES_PER_ROW)


def _needs_of_steps(settings: PrepareSettings, needs: Needs) -> Needs:
    """With PCA in between, the steps serve it rather than the algorithm."""
    return Needs() if settings.pca else needs


def _used(schema: Schema, settings: PrepareSettings, needs: Needs) -> list[Column]:
    if needs.ids:
        if settings.derived or settings.pca or settings.augment:
            raise InvalidInput("This algorithm learns from ids alone. Remove `prepare`.")
        return [schema.by_name[name] for name in needs.ids]
    derived_inputs(schema, settings)
    derived = [Column(name=name, type="number") for name in settings.derived]
    return [column for column in schema.columns + derived if settings.of(column.name).use]


def _is_text(column: Column, needs: Needs) -> bool:
    return column.type == "text" or (column.type == "category" and needs.substrings > 0)


def _fitted_steps(columns: list[Column], fitting: Fitting) -> list[tuple[Step, Features, float]]:
    fitted: list[tuple[Step, Features, float]] = []
    scalars = []
    for column in columns:
        if _is_text(column, fitting.needs):
            fitted.append(fit_text(column, fitting))
        elif column.sparse:
            fitted.append(fit_sparse_vector(column, fitting))
        elif column.type == "vector" and fitting.settings.polynomial_degree == 1:
            fitted.append(fit_dense_vector(column, fitting))
        else:
            scalars.append(column)
    return [fit_scalars(scalars, fitting), *fitted] if scalars else fitted


def _is_sparse(
    columns: Sequence[Column], rows: int, width: int, cells: float, needs: Needs
) -> bool:
    large = width > _WIDEST_DENSE or rows * width > _MOST_DENSE_CELLS
    pays = large and cells <= _GREATEST_SPARSE_SHARE * width
    return needs.sparse and (pays or any(column.sparse for column in columns))


def _with_components(plan: Plan, settings: PcaSettings, fitting: Fitting) -> Plan:
    components = principal_components(
        # Iteration passes over sparse rows many times, so those are worth keeping.
        prepared_data(fitting.examples, plan, Target("projection"), keep=plan.sparse),
        fitting.run.part(0, 0),
        settings.components,
        settings.variance or DEFAULT_VARIANCE,
    )
    names = [f"component_{number + 1}" for number in range(len(components.variances))]
    fitting.run.note(
        f"{len(names):,} principal components of {len(plan.features.names):,} features keep "
        f"{components.shares.sum():.1%} of the variance."
    )
    features = features_of([Lane(name, name, [name]) for name in names])
    return replace(plan, features=features, components=components)


def _joined(parts: Sequence[Features]) -> Features:
    names: list[str] = []
    sources: list[str] = []
    source_of = []
    levels: dict[int, list[Label]] = {}
    for part in parts:
        levels |= {len(names) + index: labels for index, labels in part.levels.items()}
        source_of.append(part.source_of + len(sources))
        names += part.names
        sources += part.sources
    return Features(
        names if len(set(names)) == len(names) else distinct_names(names),
        np.concatenate([part.kinds for part in parts]),
        np.concatenate([part.offset for part in parts]),
        np.concatenate([part.scale for part in parts]),
        sources,
        np.concatenate(source_of),
        levels,
    )
