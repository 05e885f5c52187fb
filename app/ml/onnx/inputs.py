"""A graph's input for each column, read as the service reads it into a table's cells."""

import re
from collections.abc import Iterator
from functools import reduce
from operator import or_
from unicodedata import normalize

import numpy as np
from onnx import numpy_helper

from app.ml.onnx.graph import ML, Graph, Value, where
from app.tables.convert import Markers
from app.tables.numbers import LARGEST_EXACT_INTEGER
from app.tables.rows import from_rows
from app.tables.table import Column, Schema
from app.tables.words import MISSING, TRUTHS

# onnxruntime limits the memory of one regular expression.
_LETTERS_PER_PATTERN = 20_000
_BLANKS = r"[\s\pZ]*"
_SIGNS = re.compile(r"[\\.+*?()|\[\]{}^$]")


def read(graph: Graph, column: Column) -> Value:
    """NaN is missing. A category gives its level's code, or the next one for an unseen value."""
    if column.type == "text":
        return graph.input(column.name, object, 1)
    if column.type == "category" and not all(map(_is_exact_number, column.levels)):
        return _codes_of_strings(graph.input(column.name, object, 1), column)
    given = graph.input(column.name, np.float64, column.width or 1)
    numbers = where(abs(given) < np.inf, given, np.nan)
    for marker in Markers.of(tuple(column.missing)).numbers:
        numbers = where(numbers == marker, np.nan, numbers)
    return _codes_of_numbers(numbers, column) if column.type == "category" else numbers


def _is_exact_number(level: object) -> bool:
    return isinstance(level, int | float) and abs(level) < LARGEST_EXACT_INTEGER


def _codes_of_numbers(numbers: Value, column: Column) -> Value:
    count = len(column.levels)
    codes = numbers.apply(
        "LabelEncoder",
        domain=ML,
        keys_tensor=numpy_helper.from_array(np.array(column.levels, np.float64)),
        values_tensor=numpy_helper.from_array(np.arange(count)),
        default_tensor=numpy_helper.from_array(np.array([count])),
    )
    return where(numbers.apply("IsNaN"), np.nan, codes.cast(np.float64))


def _codes_of_strings(strings: Value, column: Column) -> Value:
    """Each bit of a string's number is a match against all the spellings that have that bit.

    ONNX cannot trim a string, and can fold its case only through a locale that may be absent.
    """
    count, spellings = len(column.levels), _spellings(column)
    codes = from_rows([[each] for each in spellings], Schema(columns=[column])).values(column.name)
    # 0 is unseen, then come the levels, and last a missing value.
    numbers = np.where(np.isnan(codes), count + 1, (codes + 1) * (codes < count)).astype(np.int64)
    bits = []
    for bit in 1 << np.arange((count + 1).bit_length()):
        having = [spellings[index] for index in np.flatnonzero(numbers & bit)]
        patterns = _patterns(having, column.cased)
        if matches := [strings.apply("RegexFullMatch", pattern=each) for each in patterns]:
            bits.append(reduce(or_, matches).cast(np.float64) * bit)
    number: Value = reduce(np.add, bits)
    return number.cast(np.int64).look_up(np.array([count, *range(count), np.nan]))


def _spellings(column: Column) -> list[str]:
    """All that might mean a level or a missing value. The service's own reader settles which."""
    special = [*MISSING, *TRUTHS, *column.missing]
    found = {spell(word) for word in special for spell in (str, str.upper, str.title)}
    for level, key in zip(column.levels, column.codes, strict=False):
        found |= {key, f"{key}.", key.removesuffix(".")}
        found |= {normalize(form, str(level)) for form in ("NFC", "NFD")} | {str(level)}
        if key.isdecimal():
            found.add(f"{key}.0")
    return sorted(found)


def _patterns(spellings: list[str], cased: bool) -> Iterator[str]:
    group: list[str] = []
    letters = 0
    for number, spelling in enumerate(spellings, 1):
        group.append(_SIGNS.sub(r"\\\g<0>", spelling))
        letters += len(spelling) + 1
        if letters > _LETTERS_PER_PATTERN or number == len(spellings):
            yield f"{_BLANKS}(?{'' if cased else 'i'}:{'|'.join(group)}){_BLANKS}"
            group, letters = [], 0
