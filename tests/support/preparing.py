"""Plans fitted in process, on tables read as an upload is."""

import json
from functools import cached_property

import numpy as np

from app.arrays import dense
from app.ml.estimator import Needs
from app.ml.examples import Examples, Reading
from app.ml.prepare.plan import Plan, fit_plan
from app.ml.prepare.settings import PrepareSettings
from app.ml.run import Run
from app.ml.stored import load
from app.ml.views import View
from app.tables.combine import table_of
from app.tables.options import ReadOptions
from app.tables.read import read_table
from app.tables.rows import from_rows
from app.tables.table import Column
from tests.support.saving import dump


def table_with(types=None, **columns):
    lists = [np.asarray(values, object).tolist() for values in columns.values()]
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*lists, strict=True)]
    options = ReadOptions(types=types) if types else ReadOptions()
    return read_table(json.dumps(rows, default=lambda each: each.item()).encode(), options).table


def view_of(numbers):
    column = Column(name="numbers", type="number")
    return None if numbers is None else View.of(table_of([(column, np.asarray(numbers))]))


def examples_of(table, y=None, weights=None):
    return Examples.of(Reading(View.of(table), view_of(y), view_of(weights)))


class Prepared:
    """A plan that has been stored and loaded, its notes, and the matrix of its table."""

    def __init__(self, table, needs=None, rows=None, weights=None, **settings):
        run = Run()
        examples = examples_of(table, weights=weights)
        examples = examples if rows is None else examples.only(np.asarray(rows))
        plan = fit_plan(examples, PrepareSettings(**settings), needs or Needs(), run)
        self.plan = load(Plan, dump(plan))
        self.table, self.notes, self.names = table, " ".join(run.notes), plan.features.names

    @cached_property
    def X(self):
        return dense(self.plan.apply(self.table))

    def row(self, **values):
        """The features of a row as it would be sent for a prediction, by name."""
        X = dense(self.plan.apply(from_rows([values], self.table.schema)))
        return dict(zip(self.names, X[0].tolist(), strict=True))
