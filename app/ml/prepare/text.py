"""The step for text: a bag of words, by vocabulary or by hashing.

A tf-idf weight is count × (1 + ln((1 + texts) / (1 + texts with the word))), at unit length.
"""

import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, repeat
from typing import Literal

import numpy as np

from app.arrays import Array, Integers, Vector
from app.ml.estimator import Needs
from app.ml.kernel import kernel
from app.ml.legend import Features, Kind
from app.ml.prepare.encoder import NOWHERE, Lane, features_of
from app.ml.prepare.entries import Entries, SparseStep
from app.ml.prepare.fitting import Fitting
from app.ml.prepare.settings import MOST_WORDS, PrepareSettings
from app.ml.prepare.statistics import read_only
from app.ml.prepare.tokens import substrings, tokens, with_pairs
from app.tables.table import Column, Table

_MOST_DENSE_WORDS = 1000
_MOST_COUNTED_TEXTS = 200_000
_FEWEST_TEXTS_TO_PRUNE = 200
_PLACE_BITS = 32  # of a key that sorts terms by text, then by place


@dataclass(frozen=True, eq=False)
class Text(SparseStep):
    column: str
    pairs: bool
    substrings: int  # if not 0, runs of up to this many characters stand in for words
    vocabulary: list[str] | None  # None hashes
    binary: bool
    factors: Vector  # one for each feature: its inverse document frequency, or 1
    unit_length: bool
    kind: Literal["text"] = "text"

    def entries(self, table: Table, rows: Integers) -> Entries:
        terms = list(self.terms(table, rows))
        places = np.fromiter(self.places(chain.from_iterable(terms)), np.int64)
        counts = np.fromiter(map(len, terms), np.int64)
        keys = np.arange(0, len(rows) << _PLACE_BITS, 1 << _PLACE_BITS).repeat(counts) + places
        keys.sort()
        values, columns = np.empty(len(keys)), np.empty(len(keys), np.int32)
        entries = Entries(values, columns, np.empty_like(counts), counts, len(self.factors))
        _weigh(keys, read_only(self.factors), self.binary, self.unit_length, *entries[:4])
        return entries

    def terms(self, table: Table, rows: Integers) -> Iterator[list[str]]:
        texts = _texts(table, self.column, rows)
        if self.substrings:
            return map(substrings, texts, repeat(self.substrings))
        return map(with_pairs, map(tokens, texts)) if self.pairs else map(tokens, texts)

    def places(self, terms: Iterable[str]) -> Iterator[int]:
        if self.vocabulary is None:
            width = len(self.factors)
            return (zlib.crc32(term.encode()) % width for term in terms)
        return map(self._place_of.get, terms, repeat(NOWHERE))

    @cached_property
    def _place_of(self) -> dict[str, int]:
        return {term: place for place, term in enumerate(self.vocabulary or [])}


@kernel
def _weigh(
    keys: Integers,
    factors: Vector,
    binary: bool,
    unit_length: bool,
    values: Vector,
    columns: Array,
    starts: Integers,
    counts: Integers,
) -> None:
    """Merge each text's sorted terms into entries. `counts` goes from terms to entries."""
    first = end = 0
    for row in range(len(counts)):
        starts[row] = start = end
        for term in range(first, first + counts[row]):
            place = keys[term] - (row << _PLACE_BITS)
            if place == NOWHERE:
                continue
            if end == start or columns[end - 1] != place:
                values[end], columns[end] = factors[place], place
                end += 1
            elif not binary:
                values[end - 1] += factors[place]
        first, counts[row] = first + counts[row], end - start
        if unit_length:
            squares = 0.0
            for entry in range(start, end):
                squares += values[entry] ** 2
            for entry in range(start, end):
                values[entry] /= np.sqrt(squares)


def _texts(table: Table, column: str, rows: Integers) -> list[str]:
    if column in table.texts:
        return [text or "" for text in table.texts[column][rows].tolist()]
    labels = [*table.schema.by_name[column].levels, *table.unseen.get(column, []), ""]
    codes = np.fmin(table.values(column)[rows], len(labels) - 1).astype(np.int64)
    return [str(labels[code]) for code in codes.tolist()]


def most_words(column: str, settings: PrepareSettings, needs: Needs) -> int:
    text = settings.text_of(column)
    return (
        text.hash_buckets or text.max_words or (MOST_WORDS if needs.sparse else _MOST_DENSE_WORDS)
    )


def fit_text(column: Column, fitting: Fitting) -> tuple[Text, Features, float]:
    """The step, its features, and how many of them a text has on average."""
    needs, settings = fitting.needs, fitting.settings.text_of(column.name)
    counted = needs.word_counts or needs.substrings or needs.categories == "codes"
    weights = settings.weights or ("count" if counted else "tfidf")
    most = most_words(column.name, fitting.settings, needs)
    unit_length = weights == "tfidf" or needs.substrings > 0
    step = Text(
        column.name,
        settings.pairs,
        needs.substrings,
        None,
        weights == "binary",
        np.ones(most),
        unit_length,
    )
    table, rows = fitting.sample(_MOST_COUNTED_TEXTS, [column.name])
    texts_with = Counter(chain.from_iterable(map(set, step.terms(table, rows))))
    # The alphabet breaks ties, as the order of a set changes from one process to the next.
    ranked = sorted(sorted(texts_with), key=texts_with.__getitem__, reverse=True)
    if settings.hash_buckets:
        words, counts = _buckets(step, ranked, texts_with)
    else:
        prune = len(rows) >= _FEWEST_TEXTS_TO_PRUNE and not needs.substrings
        fewest = settings.min_count or (2 if prune else 1)
        words = sorted(word for word in ranked[:most] if texts_with[word] >= fewest)
        counts = np.array([texts_with[word] for word in words], np.float64)
        step = replace(step, vocabulary=words, factors=np.ones(len(words)))
    if weights == "tfidf":
        step = replace(step, factors=1 + np.log((1 + len(rows)) / (1 + counts)))
    if not words:
        fitting.run.note(f'Column "{column.name}" has no effect: none of its words is repeated.')
    lane = Lane(column.name, column.name, [f"{column.name}:{word}" for word in words], Kind.WORD)
    return step, features_of([lane]), float(counts.sum() / len(rows))


def _buckets(step: Text, ranked: list[str], texts_with: Counter[str]) -> tuple[list[str], Vector]:
    """Each bucket's commonest word, as its name, and the count of texts with that word."""
    places = list(step.places(ranked))
    commonest = dict(zip(reversed(places), reversed(ranked), strict=True))
    names = [commonest.get(place, f"#{place}") for place in range(len(step.factors))]
    counts = np.zeros(len(names))
    np.maximum.at(counts, np.array(places, np.int64), [texts_with[word] for word in ranked])
    return names, counts
