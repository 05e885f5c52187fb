"""All products of numbers up to a degree, ordered x1, x2, x1², x1·x2, x2², …"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement
from math import comb
from typing import Literal, Self

import numpy as np

from app.arrays import Integers, Matrix
from app.errors import InvalidInput
from app.ml.stored import Stored
from app.tables.table import Column, Table

MOST_TERMS = 10_000


def entry_names(column: Column) -> list[str]:
    return [f"{column.name}[{entry}]" for entry in range(column.width)]


def count_terms(inputs: int, degree: int) -> int:
    """How many terms there are beyond the inputs themselves."""
    terms = comb(inputs + degree, degree) - 1
    if degree > 1 and terms > MOST_TERMS:
        raise InvalidInput(
            f"Degree {degree} on {inputs:,} numbers makes more than the {MOST_TERMS:,} polynomial "
            "terms allowed. Lower prepare.polynomial_degree, list fewer features, or use an svm "
            "with the polynomial kernel."
        )
    return terms - inputs


@dataclass(frozen=True, eq=False)
class Products(Stored):
    """The entries of the vectors as columns of their own, then the terms of degree 2 and up."""

    names: list[str]
    numbers: list[str]
    vectors: list[str]
    degree: int
    # Per term, the powers to multiply, each as exponent * inputs + input. 0 stands for a one.
    factors: Integers
    kind: Literal["products"] = "products"

    @classmethod
    def of(cls, numbers: list[str], vectors: Sequence[Column], degree: int) -> Self:
        inputs = numbers + [name for vector in vectors for name in entry_names(vector)]
        count_terms(len(inputs), degree)
        terms = [
            Counter(term)
            for order in range(1, degree + 1)
            for term in combinations_with_replacement(range(len(inputs)), order)
        ][len(numbers) :]
        factors = np.zeros((len(terms), min(degree, len(inputs))), np.int64)
        for row, term in zip(factors, terms, strict=True):
            row[: len(term)] = [power * len(inputs) + index for index, power in term.items()]
        names = ["*".join(_power_name(inputs[i], term[i]) for i in term) for term in terms]
        return cls(names, numbers, [vector.name for vector in vectors], degree, factors)

    def compute(self, table: Table) -> Matrix:
        numbers = table.cells[[table.slots[name] for name in self.numbers]]
        inputs = np.concatenate([numbers, *(table.vectors[name].T for name in self.vectors)])
        with np.errstate(over="ignore", invalid="ignore"):
            # A power is rounded once, where repeated products would lose digits at each step.
            powers = np.concatenate([inputs**power for power in range(self.degree + 1)])
            terms: Matrix = powers[self.factors[:, 0]]
            for factor in self.factors.T[1:]:
                terms *= powers[factor]
        return terms


def _power_name(name: str, power: int) -> str:
    return name if power == 1 else f"{name}^{power}"
